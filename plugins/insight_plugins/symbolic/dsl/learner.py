"""The `dsl` symbolic learner."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from insight_plugins.symbolic.dsl.export import export_policy
from insight_plugins.symbolic.dsl.search import find_closest_student, propose_students, prune_to_terms
from insight_plugins.symbolic.dsl.student import Student
from insight_plugins.symbolic.fisher import FisherReparameterization
from insight_plugins.symbolic.state_buffer import StateBuffer, resize_state_buffer
from insight_toolkit import api

STATE_COUNT = 4096
INVERSE_TEMPERATURE = 1.5
"""Scales the teacher's logits, whose entropy served exploration."""
MAX_NON_GREEDY_FRACTION = 0.1
SELECTION_FRACTION = 0.4
"""The fraction of a size's first round that selects among the proposed students."""


class Dsl(api.SymbolicLearner):
    """Finds symbols and a table of actions by imitation, then fine-tunes the symbols on reward."""

    class Options(api.Options):
        symbols: int = Field(3, ge=1, le=4)
        """The maximum number of symbols. Each is a sum of variables, quantized to two or three levels."""
        max_terms: int = Field(50, ge=1)
        """Larger sizes are skipped, since so few symbols cannot use them."""
        starts: int = Field(12, ge=1, le=100)
        """Random restarts for each table shape."""
        lessons: int = Field(3, ge=1, le=100)
        """DAgger iterations: each search adds the states that the previous result visited."""
        repeats: int = Field(4, ge=1, le=100)
        """The number of rounds on reward at each size."""
        step_size: float = Field(0.03, gt=0)
        """The length of an optimizer step on reward, in the Fisher metric."""

    size: Tensor
    """The term limit of the previous round, or 0 before the first."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self._options, self._task = options, task
        self.student, self.buffer = Student(task, [2]), StateBuffer(task, STATE_COUNT)
        self.register_buffer("size", torch.tensor(0))
        self.register_load_state_dict_pre_hook(_resize_student)
        self.register_load_state_dict_pre_hook(resize_state_buffer)

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        limits = sorted({min(size, self._options.max_terms) for size in sizes}, reverse=True)
        return [size for size in limits for _ in range(self._options.repeats)]

    def refine(self, coach: api.Coach, terms: int) -> str:
        steps, buffer = coach.steps, self.buffer
        if not self.size:
            dagger_steps = min(steps // (2 * self._options.lessons), 4 * STATE_COUNT)
            students = self._run_dagger(coach, terms, dagger_steps)
            steps -= dagger_steps * self._options.lessons + self._select_student(coach, students)
        elif terms < self.size:
            steps -= self._select_student(coach, self._propose_smaller_students(coach, terms))
        self.size.fill_(terms)
        self.student.sharpen_symbols(buffer.states, MAX_NON_GREEDY_FRACTION)
        model = FisherReparameterization(self.student, buffer.states)
        buffer.add_states(coach.reinforce(model, steps, self._options.step_size / len(model.step) ** 0.5))
        model.commit()
        # The new states may reach cells that were don't-cares, which lengthens the rules.
        prune_to_terms(self.student, self._task, buffer.states, self.student(buffer.states).detach(), terms)
        return export_policy(self.student, self._task, buffer.states)

    def _run_dagger(self, coach: api.Coach, terms: int, steps: int) -> list[Student]:
        """Return the students of all iterations. On the teacher's states alone, symbols ignore the player."""
        options, visited, students = self._options, self.buffer.states[:0], list[Student]()
        actor: api.Actor = coach.teacher
        for _ in range(options.lessons):
            visited = torch.cat([visited, coach.visit(actor, steps)])
            states = _sample_by_probability_variance(visited, coach.teacher)
            logits = INVERSE_TEMPERATURE * coach.teacher(states)
            students += propose_students(self._task, states, logits, terms, options.symbols, options.starts)
            actor = find_closest_student(students, states, logits)
        self.buffer.add_states(visited)
        return students

    def _propose_smaller_students(self, coach: api.Coach, terms: int) -> list[Student]:
        """Imitate the current student, which has learned from reward, by pruning it and with new tables."""
        options, states = self._options, _sample_by_probability_variance(self.buffer.states, coach.teacher)
        logits = self.student(states).detach()
        prune_to_terms(self.student, self._task, states, logits, terms)
        students = propose_students(self._task, states, logits, terms, options.symbols, options.starts)
        return [self.student, *students]

    def _select_student(self, coach: api.Coach, students: list[Student]) -> int:
        """Keep the one of `students` that plays best, and return the step count."""
        steps = round(SELECTION_FRACTION * coach.steps) if len(students) > 1 else 0
        texts = [export_policy(student, self._task, self.buffer.states) for student in students]
        self.student = students[coach.select(texts, steps) if steps else 0]
        return steps


def _sample_by_probability_variance(states: Tensor, teacher: api.Actor) -> Tensor:
    weights = teacher(states).softmax(1).var(1, correction=0) ** 2
    return states[torch.multinomial(weights + weights.mean() / 10 + 1e-12, STATE_COUNT, replacement=True)]


def _resize_student(learner: Dsl, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if (table := state_dict.get(f"{prefix}student.model.table.0.weights")) is not None:
        learner.student = Student(learner._task, table.shape[:-1])
        learner.student.freeze_rules()
