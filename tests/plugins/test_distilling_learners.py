"""`tree` and `dsl`, against a coach whose teacher and reward are known."""

import copy

import numpy as np
import pytest
import torch
from insight_plugins.symbolic import tree
from insight_plugins.symbolic.dsl import Dsl, search
from insight_plugins.symbolic.dsl.export import export_policy
from insight_plugins.symbolic.dsl.student import Student

from insight_toolkit import api
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config

TASK = api.Task(
    tuple(api.Variable(f"{name}_ball", name, "ball", "", 0.2, 0.0) for name in ("dy", "vy", "vx", "x", "y")),
    tuple(api.Action(name, index, ()) for index, name in enumerate(("NOOP", "UP", "DOWN"))),
    torch.device("cpu"),
)
LEARNERS = {
    "tree": lambda: tree.Tree(tree.Tree.Options(iterations=2), TASK),
    "dsl": lambda: Dsl(Dsl.Options(symbols=2, starts=7, lessons=1), TASK),
}


@pytest.fixture(autouse=True)
def seed_and_shrink(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(tree, "BUFFER_CAPACITY", 4096)
    monkeypatch.setattr(search, "SHAPE_COUNT", 1)


def sample_states(count):
    return 0.2 * torch.randn(count, len(TASK.variables))


def follow_ball(states, lead=0.0, tolerance=0.1):
    """Follow the ball while it comes closer."""
    offset = states[:, 0] + lead * states[:, 1]
    is_idle = (states[:, 2] < 0) | (offset.abs() < tolerance)
    return torch.where(is_idle, 0, torch.where(offset < 0, 1, 2))


class StubCoach:
    steps = 4096

    def __init__(self, teacher_policy=follow_ball, optimal_policy=None):
        self.teacher_policy, self.optimal_policy, self.actors = teacher_policy, optimal_policy, []

    def teacher(self, variables):
        return 4 * torch.eye(3, device=variables.device)[self.teacher_policy(variables)]

    def visit(self, actor, steps):
        self.actors.append(actor)
        return sample_states(steps)

    def reinforce(self, student, steps, learning_rate):
        optimizer = torch.optim.Adam(student.parameters(), learning_rate)
        for _ in range(150 if self.optimal_policy else 0):
            states = sample_states(256)
            optimizer.zero_grad()
            (-student(states).softmax(1).gather(1, self.optimal_policy(states)[:, None]).mean()).backward()
            optimizer.step()
        return sample_states(steps)

    def select(self, policies, steps):
        return int(np.argmax([compute_agreement(text, self.teacher_policy) for text in policies]))


def compute_agreement(text, actor):
    states = sample_states(3000)
    return np.mean(TASK.parse(text).choose(states.numpy()) == actor(states).numpy())


@pytest.mark.parametrize("name", LEARNERS)
def test_the_text_acts_like_the_teacher_and_keeps_to_every_size(name):
    learner = LEARNERS[name]()
    text = learner.refine(StubCoach(), 16)
    assert compute_agreement(text, follow_ball) > 0.95
    assert set(TASK.parse(text).inputs) >= {"dy_ball", "vx_ball"}
    assert TASK.parse(text).terms <= 16
    for terms in (8, 1):
        assert TASK.parse(learner.refine(StubCoach(), terms)).terms <= terms


@pytest.mark.parametrize("name", LEARNERS)
def test_a_teacher_with_one_action_gives_a_constant_policy(name):
    def select_down(states):
        return torch.full((len(states),), 2)

    text = LEARNERS[name]().refine(StubCoach(select_down), 6)
    assert (compute_agreement(text, select_down), TASK.parse(text).terms) == (1, 1)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_resumes_from_its_state_dict(name):
    first, second = LEARNERS[name](), LEARNERS[name]()
    first.refine(StubCoach(), 9)
    second.load_state_dict(first.state_dict())
    texts = []
    for learner in (first, second):
        torch.manual_seed(1)
        texts.append(learner.refine(StubCoach(), 9))
    assert texts[0] == texts[1]


def test_dsl_keeps_the_student_that_the_coach_selects():
    class FixedChoiceCoach(StubCoach):
        def select(self, policies, steps):
            self.policies = policies
            return self.index

    learner, coach = LEARNERS["dsl"](), FixedChoiceCoach()
    learner.refine(coach, 9)
    for coach.index in (0, 1):
        text = copy.deepcopy(learner).refine(coach, 6)
        states = sample_states(1000).numpy()
        actual, expected = (TASK.parse(each).choose(states) for each in (text, coach.policies[coach.index]))
        assert np.mean(actual == expected) > 0.98


def test_the_tree_itself_collects_the_later_states():
    coach = StubCoach()
    LEARNERS["tree"]().refine(coach, 16)
    states = sample_states(1000)
    assert coach.actors[0] == coach.teacher != coach.actors[1]
    assert (
        coach.actors[1](states).softmax(1).gather(1, follow_ball(states)[:, None]) > 0.999
    ).float().mean() > 0.95


def test_the_tree_spends_its_one_split_where_the_action_matters():
    class PeakedCoach(StubCoach):
        def teacher(self, variables):
            is_critical = variables[:, 1] > 0.25
            return torch.eye(3)[torch.where(is_critical, 2, (variables[:, 0] > 0).long())] * (
                0.1 + 9 * is_critical[:, None]
            )

    assert list(TASK.parse(LEARNERS["tree"]().refine(PeakedCoach(), 6)).inputs) == ["vy_ball"]


def test_reward_moves_the_symbols_beyond_the_teacher():
    def select_optimal(states):
        return follow_ball(states, lead=0.5, tolerance=0.2)

    coach = StubCoach(lambda states: follow_ball(states, lead=0.8), select_optimal)
    learner = LEARNERS["dsl"]()
    *_, text = (learner.refine(coach, 16) for _ in range(3))
    assert compute_agreement(text, select_optimal) > 0.95 > compute_agreement(text, coach.teacher_policy)


@pytest.mark.parametrize("level_counts", [(2,), (3,), (3, 2), (3, 3, 2)])
def test_the_written_symbols_and_rules_choose_as_the_model_does(level_counts):
    student, states = Student(TASK, level_counts), sample_states(4000)
    for sparse_sum, perception in zip(student.sums, student.model.perceptions, strict=True):
        sparse_sum.centres.normal_(0, 0.05)
        sparse_sum.mask[3] = False
        perception.head.bias.detach().normal_(0, 0.5)
    assert compute_agreement(export_policy(student, TASK, states), student.select_actions) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    "symbolic",
    [
        {"name": "tree"},
        {"name": "dsl", "options": {"starts": 3, "repeats": 1, "lessons": 2, "symbols": 2}},
        {"name": "eql", "options": {"units": {"gate": 4}, "rounds": {25: 2}, "drafts": 2, "exchanges": 1}},
    ],
    ids=["tree", "dsl", "eql-restarts"],
)
def test_a_whole_run_with_the_learner_beats_every_constant_action(symbolic, tiny_config, tmp_path):
    directory = runner.run_pipeline(
        load_run_config({**tiny_config, "symbolic": symbolic}), tmp_path, until="evaluate"
    )
    scores = directory.read_json("evaluation.json")
    assert scores["terms"] <= 25
    assert scores["mean"] > scores["constant"]["mean"]
