import pytest
import torch

from insight_toolkit.api import Action, Task
from insight_toolkit.explanation.analysis.claims import (
    CounterfactualClaim,
    EffectClaim,
    ImportanceClaim,
    LineClaim,
    RuleClaim,
    SteeringClaim,
    verify_claim,
)
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.text.phrases import describe_claim
from insight_toolkit.observations.features.previous_action import PreviousActionFeatures


def make_effect(variable, direction, action, when=""):
    return EffectClaim(variable=variable, direction=direction, action=action, when=when)


@pytest.mark.parametrize(
    "claim",
    [
        make_effect("dy_ball", "towards", "DOWN"),
        make_effect("vy_ball", "away", "UP"),
        make_effect("y_player", "towards", "UP"),
        make_effect("dy_ball", "towards", "NOOP", "gap < 0"),
        RuleClaim(when="dy_ball < -0.2", action="UP"),
        ImportanceClaim(variable="dy_ball"),
        ImportanceClaim(variable="y_ball", matters=False),
        make_effect("gap", "towards", "DOWN"),
        LineClaim(variable="vy_ball", direction="raises", line="gap"),
        LineClaim(variable="dy_ball", direction="lowers", line="logit_UP"),
        ImportanceClaim(variable="y_enemy", matters=False),
        CounterfactualClaim(variable="dy_ball", value=0.5, action="DOWN"),
    ],
)
def test_a_true_claim_holds(claim, follower):
    assert verify_claim(claim, follower).holds


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        (make_effect("dy_ball", "towards", "UP"), "in 0% of"),
        (make_effect("dy_ball", "towards", "NOOP"), "the effect has that direction in"),
        (make_effect("dy_enemy", "towards", "DOWN"), "0 cases"),
        (make_effect("spin_ball", "towards", "DOWN"), "no variable 'spin_ball'"),
        (make_effect("dy_ball", "towards", "JUMP"), "no action 'JUMP'"),
        (RuleClaim(when="dy_ball < -0.2", action="DOWN"), "in 0% of"),
        (RuleClaim(when="dx_enemy < -0.2", action="UP"), "it plays UP in"),
        (RuleClaim(when="dy_ball > 5", action="DOWN"), "0 cases"),
        (RuleClaim(when="spin > 0", action="UP"), "Unknown variable 'spin'"),
        (RuleClaim(when="logit_UP > 2", action="UP"), "Unknown variable 'logit_UP'"),
        (RuleClaim(when="__import__('os')", action="UP"), "Unknown function"),
        (RuleClaim(when="dy_ball < -0.2\nt = 1", action="UP"), "one formula"),
        (ImportanceClaim(variable="y_enemy"), "changes 0%"),
        (ImportanceClaim(variable="dy_ball", matters=False), "permuting it alone changes"),
        (make_effect("gap", "towards", "UP"), "in 0% of"),
        (LineClaim(variable="vy_ball", direction="lowers", line="gap"), "in 0% of"),
        (LineClaim(variable="vy_ball", direction="lowers", line="t9"), "no line 't9'"),
        (SteeringClaim(object="ball", direction="away"), "only on whole episodes"),
        (CounterfactualClaim(variable="dy_ball", value=0.5, action="UP"), "in 0% of"),
    ],
)
def test_a_false_claim_is_rejected(claim, evidence, follower):
    result = verify_claim(claim, follower)
    assert not result.holds
    assert evidence in result.evidence


def test_the_importance_of_a_position_excludes_that_of_the_offsets_from_it(sample_states):
    states = sample_states("logit_NOOP = 0\nlogit_UP = dy_ball + 1e-9*y_player*has_ball\nlogit_DOWN = 0")
    assert states.importances["y_player"] == 0 < 0.3 < states.importances["dy_ball"]


def test_a_claim_names_the_inputs_that_its_test_also_changes(follower):
    assert "raising `y_player` (and with it `dy_ball`) pushes" in describe_claim(
        make_effect("y_player", "towards", "UP"), follower
    )


def test_raising_one_press_releases_a_control_that_never_goes_with_it():
    actions, device = (
        tuple(Action(x, index, (x,)) for index, x in enumerate(("UP", "DOWN"))),
        torch.device("cpu"),
    )
    variables = PreviousActionFeatures(actions, device).variables
    policy = Task(variables, actions, device).parse("logit_UP = last_UP\nlogit_DOWN = last_DOWN")
    states = PolicyStates(policy, variables, [[1, 0], [0, 1]])
    assert states.intervene("last_UP", 1).tolist() == [[1, 0], [1, 0]]


def test_claims_about_one_step_are_tested_at_that_step(follower):
    state = follower.with_states(follower.array[follower.values["gap"].argmax()])
    assert verify_claim(make_effect("vy_ball", "towards", "DOWN"), state).holds
    assert verify_claim(RuleClaim(when="dy_ball > 0", action="DOWN"), state).holds
    assert not verify_claim(RuleClaim(when="dy_ball < 0", action="UP"), state).holds
