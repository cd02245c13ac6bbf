import numpy as np
import pytest
from scipy.special import softmax

from insight_toolkit.explanation.analysis import decision
from insight_toolkit.explanation.text.decision import render_decision
from insight_toolkit.policy.notation import TEXT


def make_state(states, **values):
    row = dict.fromkeys(states.variables, 0.0) | {"has_ball": 1, "has_player": 1} | values
    return states.with_states(list(row.values()))


def test_contributions_sum_to_the_logit_margin(sample_states):
    states = sample_states(
        "t = max(0, dy_ball)\nlogit_NOOP = 0.1 + vx_ball\nlogit_UP = 2*t - x_ball*vy_ball\n"
        "logit_DOWN = logit_UP + (dx_ball - 0.1 if vx_ball > 0 else vy_ball)"
    )
    for step in range(30):
        second, first = np.sort(states.logits[step])[-2:]
        assert sum(
            contribution.amount for contribution in decision.compute_contributions(states, step)
        ) == pytest.approx(first - second)


def test_terms_that_both_top_logits_contain_cancel(sample_states):
    state = make_state(
        sample_states("logit_NOOP = 0\nlogit_UP = 5*has_ball\nlogit_DOWN = logit_UP + vy_ball"), vy_ball=0.1
    )
    assert [TEXT.write(contribution.term) for contribution in decision.compute_contributions(state, 0)] == [
        "vy_ball"
    ]


def test_only_the_conditions_on_the_path_taken_are_reported(sample_states):
    text = "leaf = (1 if y_ball > 0.5 else 2) if vx_ball > 0 else (0 if x_ball > 0.5 else 1)\n"
    state = make_state(
        sample_states(text + "logit_NOOP = leaf == 0\nlogit_UP = leaf == 1\nlogit_DOWN = leaf == 2"),
        vx_ball=1,
    )
    outcomes = {TEXT.write(test): outcome for test, outcome in decision.trace_conditions(state, 0).items()}
    assert outcomes == {"vx_ball > 0": True, "y_ball > 0.5": False}


def test_gradients_are_those_of_the_log_likelihood(follower):
    state = make_state(follower, dy_ball=0.1)
    _, up, down = softmax(state.logits[0])
    slope = 20 - 20 * (down - up)
    assert decision.compute_gradients(state) == pytest.approx({"dy_ball": slope, "vy_ball": 3 * slope})


def test_the_smallest_change_alters_the_action_and_a_smaller_one_does_not(follower):
    changes = decision.find_counterfactuals(make_state(follower, dy_ball=20 / 200, y_ball=20 / 200))
    actual = {change.variable: (round(change.value * 200, 6), change.action) for change in changes}
    assert actual == {"dy_ball": (10, "NOOP"), "vy_ball": (-3.5, "NOOP")}


def test_a_decision_is_described_in_pixels(follower, env_info):
    text = render_decision(make_state(follower, dy_ball=-20 / 200), env_info.actions)
    assert "The agent plays **UP** (moves up). The formula gives it 2, against 1.01 for NOOP" in text
    assert "It plays **NOOP** instead if the ball is 10 px above the player (`dy_ball` = -0.05)" in text


def test_an_absent_object_is_not_given_a_position(follower, env_info):
    text = render_decision(make_state(follower, has_ball=0), env_info.actions)
    assert "the ball is out of sight" in text
    assert "level with" not in text


def test_only_the_most_salient_visible_variables_are_shown(follower, sample_states, env_info):
    small = " + ".join(f"0.001*{name}" for name in follower.variables)
    states = sample_states(f"logit_NOOP = 0\nlogit_UP = 9*vy_player + 9*dx_ball + {small}\nlogit_DOWN = 0")
    text = render_decision(make_state(states, has_ball=0, dx_ball=-0.0), env_info.actions)
    rows = text.split("|---|---|--:|\n")[-1].split("\n\n")[0].splitlines()
    assert "`vy_player`" in rows[0]
    assert rows[-1].startswith("| 3 more")
    assert "= -0 " not in text


def test_a_counterfactual_keeps_the_object_on_the_screen(sample_states):
    states = sample_states("logit_NOOP = 0.3\nlogit_UP = dx_ball\nlogit_DOWN = 0")
    assert decision.find_counterfactuals(make_state(states, x_player=0.5, x_ball=0.5))
    assert decision.find_counterfactuals(make_state(states, x_player=0.8, x_ball=0.8)) == []


def test_the_constants_of_both_logits_are_one_contribution(sample_states):
    state = make_state(sample_states("logit_NOOP = 5\nlogit_UP = 4.5 + x_ball\nlogit_DOWN = 0"), x_ball=0.75)
    assert [(x.action, x.amount) for x in decision.compute_contributions(state, 0)] == [
        ("UP", 0.75),
        ("", -0.5),
    ]
