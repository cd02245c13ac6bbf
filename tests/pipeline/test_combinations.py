"""Every combination of built-ins learns, or is refused with the reason when the config is checked."""

import itertools

import pytest
from toy_games import CATCH_CARD

import insight_toolkit
from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs.artifacts import Evaluation

BUILT_INS = [
    each for each in registry.discover_components().components if each.distribution == "insight-toolkit"
]
KINDS = [kind for kind in registry.KINDS if kind not in ("llm", "teacher")]


def list_combinations(components):
    components = [each for each in components if "pixels" in each.observations]
    by_kind = [[each.name for each in components if each.kind == kind] for kind in KINDS]
    return [
        pytest.param(dict(zip(KINDS, names, strict=True)), id="-".join(names))
        for names in itertools.product(*by_kind)
    ]


@pytest.fixture(scope="module")
def get_perception_run(tmp_path_factory):
    """Return a function from a config to a run with its perception, trained once for each backbone."""
    directories = {}

    def get_run(config):
        key = repr([config[kind] for kind in ("segmenter", "tracker", "backbone")] + [config.get("label")])
        if key not in directories:
            directories[key] = insight_toolkit.run(
                config, tmp_path_factory.mktemp("perception"), until="pretrain"
            ).path
        return directories[key]

    return get_run


# Components that need weights have their own tests. They reach later stages only through the labels.
@pytest.mark.slow
@pytest.mark.parametrize("names", list_combinations([each for each in BUILT_INS if not each.requires]))
def test_built_ins_learn_together(tmp_path, tiny_config, get_perception_run, names):
    config = tiny_config | {
        "steps": 24_000,
        "evaluate": {"episodes": 16},
        "explain": {"games": 2, "steps": 60},
    }
    config |= {kind: name for kind, name in names.items() if name != config.get(kind, {}).get("name")}
    if names["algorithm"] == "pqn":
        config["algorithm"] = {
            "name": "pqn",
            "options": {"width": 32, "gamma": 0.9, "learning_rate": 4e-3, "minibatches": 4},
        }
        config["train"] |= {"horizon": 8}  # Q-learning needs more updates than 24 rollouts give.
    if names["symbolic"] == "relational":
        config |= {"variables": {"style": "relational"}, "label": {"card": str(CATCH_CARD)}}
    if names["backbone"] == "paper_cnn":
        config["backbone"] = {"name": "paper_cnn", "options": {"side": 16, "channels": 8, "hidden": 64}}
        config["pretrain"] = {"batches": 800, "learning_rate": 4e-3}
        config["record"] |= {"clips": 48}
        config["train"] |= {"perception_learning_rate": 0}
    directory = insight_toolkit.run(config, tmp_path, perception_from=get_perception_run(config))
    evaluation = Evaluation.read(directory)
    # Of five balls, a catch counts 1 and a miss -1. The baselines score about -2.
    assert evaluation.has_learned
    # In this few steps, dsl's selection and the relational critic see too few whole episodes to be reliable.
    assert evaluation.mean >= (0 if names["symbolic"] in ("dsl", "relational") else 1.5)
    assert evaluation.terms == insight_toolkit.load(tmp_path).policy.terms <= 25
    assert directory.has_file("report.html")


@pytest.mark.parametrize(
    ("symbolic", "style", "expected_message"),
    [
        ("relational", "motion", "'relational' needs direction records.*variables.style=relational"),
        ("relational", "frames", "'relational' needs direction records"),
        ("eql", "relational", "'eql' cannot read direction records.*variables.style=motion"),
    ],
)
def test_a_mismatch_of_variable_style_and_learner_is_refused(symbolic, style, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_run_config({"env": "Catch-v0", "symbolic": symbolic, "variables": {"style": style}})


def test_an_algorithm_without_support_for_records_is_refused(monkeypatch):
    config = load_run_config("Catch-v0", "relational")
    monkeypatch.setattr(registry.load_component("algorithm", config.algorithm.name), "relational", False)
    with pytest.raises(UserError, match="'ppo' cannot take direction records"):
        load_run_config("Catch-v0", "relational")


@pytest.mark.parametrize(
    "component", [each for each in BUILT_INS if each.requires], ids=lambda each: each.name
)
def test_a_built_in_without_its_extra_is_refused_with_the_extras_name(monkeypatch, component):
    monkeypatch.setattr("insight_toolkit.registry.components.find_spec", lambda _: None)
    with pytest.raises(UserError, match=rf"install insight-toolkit with its \[{component.extra}\] extra"):
        load_run_config({"env": "Catch-v0", component.kind: component.name})
