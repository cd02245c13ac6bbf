import shutil

import numpy as np
import pytest
from fake_plugins import installed, manifest, write_plugin
from state_games import Unrewarded, select_by_product
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit import UserError
from insight_toolkit.cli import app
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import Evaluation

CONFIG = {"env": Unrewarded, "steps": 1, "search": {"selection_episodes": 2}, "evaluate": {"episodes": 10}}


@pytest.fixture(scope="module")
def distilled_run(tmp_path_factory):
    return insight_toolkit.run(
        CONFIG, tmp_path_factory.mktemp("run"), teacher=select_by_product, until="evaluate"
    )


def test_the_formula_imitates_a_nonlinear_teacher(distilled_run):
    evaluation = Evaluation.read(distilled_run)
    assert "obs_0*obs_1" in evaluation.policy
    assert evaluation.teacher.agreement > 0.95
    assert len(evaluation.teacher.returns) == 10
    assert "The teacher scores 0" in " ".join(evaluation.summarize())


@pytest.mark.parametrize(
    ("kind", "teacher"),
    [
        ("box", lambda x: [2 * x[0], 0.5 - 0.4 * x[2]]),  # The first entry is mostly beyond its bounds.
        ("multi", lambda x: [np.digitize(x[0], [-0.3, 0.3]), x[1] > 0]),
    ],
)
def test_a_lambda_teaches_other_action_spaces(tmp_path, kind, teacher):
    config = CONFIG | {"env_kwargs": {"kind": kind}}
    directory = insight_toolkit.run(config, tmp_path, teacher=teacher, until="evaluate")
    assert Evaluation.read(directory).teacher.agreement > (0.99 if kind == "box" else 0.9)


def test_a_finished_run_is_reused_only_for_the_same_lambda(tmp_path):
    for _ in range(2):
        insight_toolkit.run(CONFIG, tmp_path, teacher=lambda x: int(x[0] > 0), until="search")
    assert not (tmp_path / "backups").exists()
    with pytest.raises(UserError, match=r"another config:\n.*teacher\.options\.target"):
        insight_toolkit.run(CONFIG, tmp_path, teacher=lambda x: int(x[1] > 0))


def test_the_agreement_follows_an_edit_of_the_policy(distilled_run, tmp_path):
    path = shutil.copytree(distilled_run.path, tmp_path / "run")
    (path / "policy.txt").write_text("logit_A0 = obs_0*obs_1\nlogit_A1 = 0\n")
    directory = insight_toolkit.run(path / "config.yaml", path, teacher=select_by_product, until="evaluate")
    assert Evaluation.read(directory).teacher.agreement == 0


@pytest.mark.parametrize(
    ("teacher", "expected_message"),
    [
        (lambda x: 2, "invalid action.*2 is not in the action space"),
        (lambda x: (1, None), "must return only the argument of env.step"),
        (lambda x: x["angle"], "The teacher failed on an observation: IndexError"),
        ("model.zip", "must be a function"),
    ],
)
def test_an_invalid_teacher_is_refused_before_the_directory_is_created(tmp_path, teacher, expected_message):
    with pytest.raises(UserError, match=expected_message):
        insight_toolkit.run(CONFIG, tmp_path / "run", teacher=teacher)
    assert not (tmp_path / "run").exists()


def test_a_run_directory_cannot_name_a_teacher(distilled_run):
    path = distilled_run.path
    assert RunDirectory.open(path).config.teacher is None
    arguments = ["config", "check", str(path / "config.yaml")]
    assert "a run directory cannot name one" in CliRunner().invoke(app, arguments).output
    # Naming the component does not confirm the stored options.
    arguments += ["--set", "teacher=function"]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, "target" in result.output) == (2, True)
    arguments += ["--set", "teacher.options.target=state_games:select_by_product"]
    assert "teacher function" in CliRunner().invoke(app, arguments).stdout


def test_a_teacher_is_refused_from_pixels(tmp_path):
    with pytest.raises(UserError, match="the teacher 'function' needs observation=state"):
        insight_toolkit.run("Catch-v0", tmp_path, teacher=select_by_product)


def test_a_component_is_refused_by_name_for_actions_that_it_does_not_declare(tmp_path):
    parts = "from insight_toolkit.cli.scaffolding.components.teacher import Template"
    entry = manifest("teacher", "mine", "mine.parts:Template", actions=["Discrete"])
    write_plugin(tmp_path, "mine", entry, parts=parts)
    with installed(tmp_path):
        assert CliRunner().invoke(app, "config check CartPole-v1 --set teacher=mine").exit_code == 0
        result = CliRunner().invoke(app, "config check Pendulum-v1 --set teacher=mine")
    assert "Box actions of Pendulum-v1 are not supported by the teacher 'mine' (Discrete)" in result.output
    result = CliRunner().invoke(app, "config check Pendulum-v1 --set observation=pixels")
    assert (
        "the symbolic 'eql' (Discrete, MultiDiscrete, MultiBinary) and the algorithm 'ppo'" in result.output
    )
