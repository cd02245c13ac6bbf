"""Explanations of policies with direction records, aggregates and left-out actions."""

import numpy as np
import pytest
import torch

from insight_toolkit.api import Action, Kind, Scene, Task
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.config.schema import VariableOptions
from insight_toolkit.explanation.analysis import decision
from insight_toolkit.explanation.analysis.claims import EffectClaim, verify_claim
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.llm.templates import load_prompts, render_grounding
from insight_toolkit.explanation.text.decision import render_decision
from insight_toolkit.explanation.text.phrases import describe_value
from insight_toolkit.observations.features import build_feature_extractors
from insight_toolkit.observations.features.schema import build_record_schema

PARTS = [(), ("LEFT",), ("RIGHT",), ("FIRE",), ("LEFT", "FIRE")]
ACTIONS = tuple(Action("".join(parts) or "NOOP", index, parts) for index, parts in enumerate(PARTS))
ENV_INFO = EnvInfo(id="Maze-v0", height=64, width=64, actions=ACTIONS)
TEXT = """\
def score(move):
    return {}
logit_LEFT = score(left)
logit_RIGHT = score(right)
logit_NOOP = None
logit_FIRE = None
logit_LEFTFIRE = None
"""
PATH_SCORE, AGGREGATE_SCORE = "exp(-move.path_pill/50)", "sum(each.ahead for each in move.sharks)"


@pytest.fixture(scope="module")
def task():
    scene = Scene(64, 64, (Kind("player"), Kind("pill", 3), Kind("shark")), torch.device("cpu"))
    extractors = build_feature_extractors(VariableOptions(style="relational"), scene, ACTIONS)
    variables = tuple(variable for extractor in extractors for variable in extractor.variables)
    return Task(variables, ACTIONS, scene.device, records=build_record_schema(extractors))


def sample_states(task, text, count=1000):
    """Return states in which every object is visible, and the shark's offset agrees with its instance."""
    rng, array = np.random.default_rng(0), np.zeros((count, task.input_count))
    offsets = rng.choice([-30, -20, -10, 10, 20, 30], count)
    for column, variable in enumerate(task.variables):
        if variable.direction:
            array[:, column] = (
                rng.integers(2, size=count) if variable.binary else 4 * rng.integers(76, size=count)
            )
        elif variable.name == variable.presence:
            array[:, column] = 1
        elif variable.name == "dx_shark":
            array[:, column] = offsets / 64
    shark = task.records.collections["sharks"].get_rows(array)[:, 0]
    shark[:, 0], shark[:, 1] = 1, offsets
    return PolicyStates(task.parse(text), task.variables, array)


def test_a_decision_names_the_collections_that_it_holds_fixed(task):
    states = sample_states(task, TEXT.format(AGGREGATE_SCORE))
    text = render_decision(states.with_states(states.array[0]), ACTIONS)
    assert "| 1 shark | `sharks` |" in text
    assert "held fixed" in text


def test_a_left_out_action_is_not_the_runner_up_and_has_no_claims(task):
    states = sample_states(task, TEXT.format(PATH_SCORE).replace("score(right)", "None"), count=1)
    assert decision.get_top_actions(states, 0) == ["LEFT"]
    assert not verify_claim(
        EffectClaim(variable="path_pill_left", direction="towards", action="FIRE"), states
    ).holds
    grounding = render_grounding(load_prompts()["grounding"], states, ENV_INFO, None)
    assert "- LEFTFIRE" not in grounding
    assert "- path_pill_up" not in grounding
    assert "`move.blocked` is" in grounding


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("path_pill_up", 20, "the upward path to the nearest pill is 20 px long"),
        (
            "path_pill_up",
            300,
            "the upward path to the nearest pill is at least 300 px long (or there is none)",
        ),
        ("escape_pill_down", 8, "the downward escape route from the pills is 8 px long"),
        ("blocked_left", 1, "the way left is blocked"),
        ("reverse_up", 0, "going up would not be turning back"),
        ("count_pill", 2, "the number of pills on the screen is 2"),
    ],
)
def test_values_of_relational_variables_are_english(task, name, value, expected):
    variable = next(variable for variable in task.variables if variable.name == name)
    assert describe_value(variable, value) == expected
