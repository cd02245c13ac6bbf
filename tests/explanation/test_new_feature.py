"""A new feature extractor is explained with no change to any other module."""

from dataclasses import replace

import pytest

from insight_toolkit import load
from insight_toolkit.api import Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.report import charts
from insight_toolkit.observations import encoder
from insight_toolkit.observations.features import FeatureExtractor, build_feature_extractors
from insight_toolkit.observations.features.base import find_player_slot, format_range

BARE = Variable("lean_player", "lean", "player", "how far the player is from the middle", 0.25)
PHRASES = Phrases(
    "how far {noun} leans",
    ("{noun} leans more to port", "{noun} leans more to starboard"),
    describe_range=lambda low, high: f"leaning by {format_range(low, high)} degrees",
)


class LeanFeatures(FeatureExtractor):
    def __init__(self, scene, variable):
        self.variables, self._slot = (variable,), find_player_slot(scene)

    def forward(self, inputs):
        return inputs.position_history[:, -1, self._slot, 1:2] - 0.5


@pytest.mark.parametrize(
    ("variable", "expected_phrases", "axis_label"),
    [
        (
            replace(BARE, sources=("player",), unit=Unit("degrees", 90, 1), phrases=PHRASES),
            ["A1 when the player leans more to starboard", "player is leaning by"],
            "lean_player (degrees)",
        ),
        (
            BARE,
            ["A1 when the lean player is high", "instead if the lean player is"],
            "lean_player",
        ),
    ],
)
def test_a_new_quantity_is_explained(variable, expected_phrases, axis_label, run_copy, monkeypatch):
    def build_extractors(options, scene, actions):
        return [*build_feature_extractors(options, scene, actions), LeanFeatures(scene, variable)]

    monkeypatch.setattr(encoder, "build_feature_extractors", build_extractors)
    (run_copy / "policy.txt").write_text("logit_A0 = -9\nlogit_A1 = lean_player - 0.05\nlogit_A2 = 0")
    agent = load(run_copy)
    config = agent.directory.config
    agent.directory.config = config.model_copy(
        update={"explain": config.explain.model_copy(update={"steps": 60})}
    )
    explainer = Explainer(agent)
    text = explainer.explain_policy() + explainer.explain_step(3)
    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert f"<!-- {axis_label} -->" in charts.plot_action_map(explainer.test_sample.states)
