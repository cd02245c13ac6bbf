"""The natural actor on a contextual bandit, where RIGHT is correct if x > 0.3."""

import pytest
import torch

from insight_toolkit.api import Action, Task, Variable, sample
from insight_toolkit.api.trainable import TrainablePolicy
from insight_toolkit.training.tuning import EXPLORATION_RATES, NaturalGradientActor

TASK = Task(
    (Variable("x", "x", "", "", 1.0),),
    tuple(Action(name, index, (name,)) for index, name in enumerate(["LEFT", "RIGHT", "FIRE"])),
    torch.device("cpu"),
)
STATES = torch.linspace(-1, 1, 512)[:, None]


def make_actor(expression):
    text = f"logit_LEFT = 0\nlogit_RIGHT = {expression}\nlogit_FIRE = None"
    return NaturalGradientActor(TrainablePolicy(text, TASK))


@pytest.mark.parametrize(
    "expression",
    ["0*x + 0*x*x - 0.1", "-2*x + 0.5", "5000*x + 2000", "0.0001*x + 0.00002", "1 if x > -0.4 else -1"],
)
def test_the_actor_finds_the_decision_boundary_from_any_scale(expression):
    torch.manual_seed(0)
    actor, expected = make_actor(expression), (STATES[:, 0] > 0.3).long()
    actor.calibrate_temperature(STATES, 0)
    for index in range(40):
        actions = sample(actor(STATES).detach())
        rewards = (actions == expected).float() + 0.2 * torch.randn(len(STATES))
        actor.improve(STATES, actions, (rewards - rewards.mean()) / rewards.std(), index / 40)
    assert (TASK.parse(actor.formula.to_text()).choose(STATES) == expected.numpy()).mean() > 0.95


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_exploration_rate_does_not_depend_on_the_scale_of_the_logits(scale):
    actor = make_actor(f"{scale}*x")
    actor.calibrate_temperature(STATES, 0)
    probabilities = actor(STATES).detach().softmax(1)
    assert 1 - probabilities.amax(1).mean() == pytest.approx(EXPLORATION_RATES[0] / 2, abs=0.002)
    assert not probabilities[:, 2].any()
