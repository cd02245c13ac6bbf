from functools import partial
from itertools import islice

import pytest
import torch
from insight_plugins.symbolic.eql import Eql, pruning
from insight_plugins.symbolic.eql.network import EqlNetwork
from insight_plugins.symbolic.eql.search import generate_restarts

from insight_toolkit.api import Action, Task, Variable

TASK = Task(
    tuple(
        Variable(f"{quantity}_{name}", quantity, name, "", 1.0)
        for name in ("cloud", "ball", "player")
        for quantity in ("vx", "vy")
    ),
    tuple(Action(name, index, ()) for index, name in enumerate(("NOOP", "RIGHT", "LEFT"))),
    torch.device("cpu"),
)


@pytest.fixture
def states():
    torch.manual_seed(0)
    return torch.randn(1000, 6)


def teacher(states):
    offset = 3 * (states[:, 2] - states[:, 4]) + 0.5 * states[:, 0]
    return torch.stack([0 * offset, offset, -offset], 1)


class RecordingCoach:
    """Selects the policy `index`, and records the steps that each method is asked for."""

    steps, rounds_left, teacher = 2000, 0, staticmethod(teacher)

    def __init__(self, index):
        self.index, self.policies, self.step_counts = index, [], []

    def visit(self, actor, steps):
        self.step_counts.append(steps)
        return torch.randn(steps, 6)

    def reinforce(self, student, steps, learning_rate):
        return self.visit(student, steps)

    def select(self, policies, steps):
        self.step_counts.append(steps)
        self.policies = policies
        return self.index


def test_variable_pruning_keeps_the_variables_that_the_targets_depend_on(states):
    network = EqlNetwork(TASK, {"gate": 2})
    pruning.fit_weights(network, states, teacher(states), iterations=60)
    pruning.prune_variables(network, states, teacher(states), 2)
    assert network.get_used_variables() == [2, 4]


def test_some_restarts_omit_the_least_important_objects(states):
    make_network, usable = partial(EqlNetwork, TASK, {"gate": 1}), torch.ones(6, dtype=torch.bool)
    first, second = islice(generate_restarts(TASK, make_network, lambda: states, teacher, usable, 8, 0), 2)
    assert max(first.term_count, second.term_count) <= 8
    assert {2, 4} <= set(first.get_used_variables()) <= {2, 3, 4, 5}
    assert 0 in second.get_used_variables()


@pytest.mark.parametrize("index", [0, 1])
def test_the_learner_keeps_the_candidate_that_the_coach_selects(states, index):
    learner = Eql(Eql.Options(units={"gate": 1}, rounds={8: 2}, drafts=1, exchanges=0), TASK)
    coach = RecordingCoach(index)
    inputs = TASK.parse(learner.refine(coach, 8)).inputs
    assert [TASK.parse(text).inputs == inputs for text in coach.policies] == [index == 0, index == 1]


def test_each_round_spends_its_budget_and_later_rounds_only_train_on_reward(states):
    learner = Eql(Eql.Options(units={"gate": 1}, rounds={8: 2}, drafts=1, exchanges=0), TASK)
    first, second = RecordingCoach(0), RecordingCoach(0)
    learner.refine(first, 8)
    learner.refine(second, 8)
    assert (sum(first.step_counts), second.step_counts) == (2000, [2000])
    assert min(first.step_counts) > 0
