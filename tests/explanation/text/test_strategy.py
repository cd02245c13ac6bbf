"""Openings of policies whose strategy is known, on the toy game and on synthetic episodes."""

from dataclasses import replace

import numpy as np
import pytest

from insight_toolkit import load
from insight_toolkit.explanation.analysis.episodes import record_episodes
from insight_toolkit.explanation.analysis.findings import Attraction, Dependence, Measurement, Omission
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.strategy import find_strategy
from insight_toolkit.explanation.text import policy as policy_text
from insight_toolkit.explanation.text import strategy as strategy_text
from insight_toolkit.explanation.text.strategy import render_evidence, render_opening, write_opening

RELATIONAL = """\
def score(move):
    return (
        2*exp(-move.path_pill/20)  # go towards pills
        - 9*sum(exp(-abs(each.ahead - 5)/3 - each.aside/3) for each in move.sharks)
    )
logit_NOOP = 0
logit_UP = score(up)
logit_DOWN = score(down)
logit_LEFT = score(left)
logit_RIGHT = score(right)
logit_FIRE = None
"""
FLAT = """\
logit_NOOP = 0
logit_UP = {}
logit_DOWN = -logit_UP
logit_LEFT = -1
logit_RIGHT = -1
logit_FIRE = {}
"""


def find_catch_strategy(run, template):
    agent = load(run)
    ball = agent.encoder.scene.kinds[1].name
    agent.policy = agent.encoder.task.parse(template.format(ball=ball))
    fit_sample = Sample(agent, record_episodes(agent, 60, 6))
    strategy = find_strategy(fit_sample, Sample(agent, record_episodes(agent, 60, 6, "test"), fit_sample))
    return render_opening(strategy).replace(ball.replace("_", " "), "ball")


@pytest.fixture
def find_text_strategy(make_sample):
    def find_text_strategy(text, **arguments):
        fit_sample = make_sample(text, **arguments)
        return find_strategy(fit_sample, make_sample(text, seed=1, reference=fit_sample, **arguments))

    return find_text_strategy


def test_a_follower_lines_up_with_the_ball_although_its_actions_have_no_names(trained_run):
    opening = find_catch_strategy(trained_run, "logit_A0 = 0.03\nlogit_A1 = -dx_{ball}\nlogit_A2 = dx_{ball}")
    assert opening.startswith("It moves left and right to line up with the ball.")
    assert "It scores when it touches the ball." in opening
    assert "loses" not in opening


def test_a_constant_policy_has_a_habit_and_a_region_and_ignores_the_ball(trained_run):
    opening = find_catch_strategy(trained_run, "logit_A0 = 0\nlogit_A1 = 0\nlogit_A2 = 1")
    for expected in (
        "near the right edge.",
        "In most steps it plays A2.",
        "never plays A0 or A1.",
        "It ignores the ball.",
    ):
        assert expected in opening
    assert "It loses points when the ball reaches the bottom." in opening


def test_paths_and_aggregates_give_what_it_goes_for_and_avoids(find_text_strategy):
    strategy = find_text_strategy(RELATIONAL)
    opening = render_opening(strategy)
    assert "It goes for pills. It avoids nearby sharks." in opening
    assert "It ignores the coin." in opening
    assert "FIRE" not in opening
    assert "| 3 | `2*exp(-move.path_pill/20)` (go towards pills) |" in policy_text.render_lines(
        strategy.test_sample
    )


def test_an_object_that_only_correlates_with_the_moves_is_not_credited(find_text_strategy):
    def copy_pill_to_coin(positions):
        positions[:, 6] = positions[:, 1]

    strategy = find_text_strategy(FLAT.format("-dy_pill_1 + 1e-6*dy_coin + 1e-4", -1), edit=copy_pill_to_coin)
    assert "to line up with pills." in render_opening(strategy)
    assert "It barely reacts to the coin." in render_opening(strategy)
    assert "| coin | 100% of the steps | 0% |" in policy_text.render_objects(strategy.test_sample)


def test_opposite_responses_on_two_sides_are_both_stated(find_text_strategy):
    opening = render_opening(find_text_strategy(FLAT.format("dy_coin*dx_coin", -1)))
    assert "to line up with the coin on its left, and to dodge the coin on its right." in opening


def test_a_policy_that_opposes_its_velocity_brakes(find_text_strategy):
    assert "It brakes against its own motion." in render_opening(
        find_text_strategy(FLAT.format("vy_player", -1))
    )


def test_a_class_whose_presence_presses_a_control_is_a_trigger(find_text_strategy):
    assert "Seeing sharks makes it press FIRE more." in render_opening(
        find_text_strategy(FLAT.format(0, "has_shark_1"))
    )


def test_rewards_at_contacts_are_attributed_to_the_touched_class(make_sample):
    def touch_pill(positions):
        positions[::160, 1] = positions[::160, 0]

    rewards = (np.arange(1600) % 160 == 0).astype(np.float32)
    sample = make_sample(FLAT.format(0, 0), edit=touch_pill, rewards=rewards, row_count=1600, size=200)
    assert "It scores when it touches pills." in render_opening(find_strategy(sample, sample))


def test_a_finding_that_fails_on_held_out_episodes_is_withdrawn(make_sample):
    fit_sample = make_sample(FLAT.format("-dy_coin", -1))
    strategy = find_strategy(fit_sample, make_sample(FLAT.format("dy_coin", -1), reference=fit_sample))
    assert Attraction("coin", (1,)) in strategy.measurements
    assert "line up" not in render_opening(strategy) + render_evidence(strategy)
    assert "withdrawn" in render_evidence(strategy)


def test_a_long_opening_loses_its_least_important_sentences_to_the_evidence(make_sample, monkeypatch):
    sample = make_sample(FLAT.format(0, 0))
    findings = [Attraction("pill", (0, 1)), Dependence("shark"), Omission("coin")]
    strategy = replace(
        find_strategy(sample, sample), measurements=dict.fromkeys(findings, Measurement(1, 0, 99))
    )
    monkeypatch.setattr(strategy_text, "MAX_OPENING_WORDS", 10)
    assert [each.text for each in write_opening(strategy)] == [
        "It goes for nearby pills.",
        "It ignores the coin.",
    ]
    assert "It reacts to sharks" in render_evidence(strategy)
