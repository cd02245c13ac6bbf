"""The rules of the `symbolic` interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from insight_toolkit import api, policy
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import seed_global_generators
from insight_toolkit.policy.records import Collection, RecordSchema
from insight_toolkit.testing import checks
from insight_toolkit.testing.checks import Factory, require, rule
from insight_toolkit.testing.fixtures import TASK, compute_expert_logits, sample_states

SIZES = (12, 25)


@dataclass(frozen=True)
class Problem:
    """A task, its random states, and two teachers: one of two terms, and one that no short formula fits."""

    task: api.Task
    sample_states: Callable[..., Tensor]
    simple_teacher: api.Actor
    complex_teacher: api.Actor


def _compute_nonlinear_logits(states: Tensor) -> Tensor:
    x, y, dx, vx = states[..., :4].unbind(-1)
    return 3 * torch.stack([(5 * x * y).sin(), (4 * dx + 30 * vx).cos() + y, (3 * x - 4 * dx * y).sin()], -1)


def _sample_relational_states(*shape: int) -> Tensor:
    """Path lengths for the four directions, and one instance that is always present."""
    paths, offsets = 60 * torch.rand(*shape, 4), 30 * torch.randn(*shape, 2)
    return torch.cat([paths, torch.ones(*shape, 1), offsets, torch.zeros(*shape, 2)], -1)


def _get_problem(create: Factory) -> Problem:
    if not create(TASK).relational:
        return Problem(TASK, sample_states, compute_expert_logits, _compute_nonlinear_logits)
    variables = tuple(
        api.Variable(f"path_ball_{name}", "path_ball", "ball", "the path to the ball", 30, direction=name)
        for name in api.DIRECTIONS
    )
    records = RecordSchema(
        {"path_ball": tuple(each.name for each in variables)}, {"balls": Collection("ball", 4, 1)}
    )
    return Problem(
        replace(TASK, variables=variables, records=records),
        _sample_relational_states,
        lambda batch: F.pad(8 * (-batch[..., [3, 2]] / 20).exp(), (1, 0)),
        lambda batch: _compute_nonlinear_logits(batch / 60),
    )


class StubCoach:
    """An `api.Coach` without an environment: states are random, and the reward is agreement with `actor`."""

    steps = 2000
    rounds_left = 0

    def __init__(self, problem: Problem, actor: api.Actor | None = None) -> None:
        self.teacher = actor or problem.simple_teacher
        self._task, self._sample_states = problem.task, problem.sample_states

    def visit(self, actor: api.Actor, steps: int) -> Tensor:
        variables = self._sample_states(max(steps, 1))
        with torch.no_grad():
            actor(variables)
        return variables

    def reinforce(self, student: nn.Module, steps: int, learning_rate: float) -> Tensor:
        if isinstance(student, api.AdvantageActor):
            for variables in self._sample_states(5, 128):
                actions = api.sample(student(variables))
                rewards = (actions == self.teacher(variables).argmax(1)).float()
                student.improve(variables, actions, (rewards - rewards.mean()) / (rewards.std() + 1e-8), 0.0)
            return self._sample_states(max(steps, 1))
        optimizer = torch.optim.Adam(student.parameters(), learning_rate)
        for variables in self._sample_states(5, 128):
            optimizer.zero_grad()
            F.cross_entropy(student(variables), self.teacher(variables).softmax(1)).backward()
            optimizer.step()
        return self._sample_states(max(steps, 1))

    def trial(
        self, policies: Sequence[str], steps: int, sticky: bool = False, starts: Sequence[int] | None = None
    ) -> list[list[float]]:
        variables = self._sample_states(100)
        return [[_compute_agreement(self._task.parse(text), self.teacher, variables)] for text in policies]

    def select(self, policies: Sequence[str], steps: int) -> int:
        returns = self.trial(policies, steps)
        return returns.index(max(returns))


def _compute_agreement(student: policy.Policy, teacher: api.Actor, variables: Tensor) -> float:
    return float((student.choose(variables.numpy()) == teacher(variables).argmax(1).numpy()).mean())


def _pretrain_learner(create: Factory, problem: Problem) -> api.SymbolicLearner:
    learner = create(problem.task)
    optimizer = torch.optim.Adam([{"params": list(learner.parameters())}], 0.01)
    for step, variables in enumerate(problem.sample_states(50, 128)):
        loss = learner.loss(variables, problem.simple_teacher(variables), step / 50)
        if loss.requires_grad:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return learner


def _run_rounds(create: Factory, problem: Problem, teacher: api.Actor) -> list[tuple[int, policy.Policy]]:
    learner = _pretrain_learner(create, problem)
    texts = [(terms, learner.refine(StubCoach(problem, teacher), terms)) for terms in learner.plan(SIZES)]
    try:
        return [(terms, problem.task.parse(text, "The result of `refine`")) for terms, text in texts]
    except UserError as error:
        raise checks.ConformanceError(str(error)) from None


@rule
def returns_a_finite_scalar_loss(create: Factory) -> None:
    problem = _get_problem(create)
    learner, variables = create(problem.task), problem.sample_states(16)
    for progress in (0, 1):
        for batch in (variables, torch.zeros_like(variables)):
            checks.require_finite_scalar(
                "`loss`", learner.loss(batch, problem.simple_teacher(batch), progress)
            )


@rule
def plans_a_round_that_fits_the_smallest_size(create: Factory) -> None:
    problem = _get_problem(create)
    plan = create(problem.task).plan(SIZES)
    require(all(isinstance(terms, int) and terms > 0 for terms in plan), f"{plan} must be positive integers.")
    require(any(terms <= min(SIZES) for terms in plan), f"No round of {plan} fits in {min(SIZES)} terms.")


@rule
def writes_policies_that_parse_and_fit_their_terms(create: Factory) -> None:
    problem = _get_problem(create)
    for terms, student in _run_rounds(create, problem, problem.complex_teacher):
        require(student.terms <= terms, f"`refine` returned {student.terms} terms for `terms={terms}`.")


@rule
def imitates_a_linear_teacher(create: Factory) -> None:
    problem = _get_problem(create)
    variables, rounds = problem.sample_states(500), _run_rounds(create, problem, problem.simple_teacher)
    best = max(_compute_agreement(student, problem.simple_teacher, variables) for _, student in rounds)
    require(best > 0.8, f"The best policy agrees with a teacher of two terms in {best:.0%} of states.")


@rule
def is_deterministic_given_a_seed(create: Factory) -> None:
    problem = _get_problem(create)

    def run_first_round() -> str:
        learner = _pretrain_learner(create, problem)
        return learner.refine(StubCoach(problem), learner.plan(SIZES)[0])

    checks.require_deterministic(run_first_round)


@rule
def is_restored_by_its_state_dict_between_rounds(create: Factory) -> None:
    """The second round's teacher is negated, so a copy that lost state diverges from the original.

    A copy may collect new states, so actions are compared, not text.
    """
    problem = _get_problem(create)
    original = _pretrain_learner(create, problem)
    plan = original.plan(SIZES)
    original.refine(StubCoach(problem), plan[0])
    variables, actions = problem.sample_states(500).numpy(), []
    for learner in (original, checks.copy_state_dict(original, create(problem.task))):
        seed_global_generators(2)
        text = learner.refine(StubCoach(problem, lambda batch: -problem.simple_teacher(batch)), plan[:2][-1])
        actions.append(problem.task.parse(text).choose(variables))
    agreement = (actions[0] == actions[1]).mean()
    require(agreement > 0.8, f"A restored copy agrees with the original in {agreement:.0%} of states.")
