"""Finds the symbols and the table that best imitate an actor within a term limit."""

import itertools
import math

import torch
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor

from insight_plugins.symbolic.dsl.export import NAMED_LEVELS, export_policy
from insight_plugins.symbolic.dsl.student import Student
from insight_plugins.symbolic.fisher import Loss, OptimalBrainSurgeon, minimize_loss
from insight_toolkit import api

SHAPE_COUNT = 3
RESTART_STEP_COUNT, RESTART_BATCH_SIZE = 150, 256
LBFGS_ITERATIONS, STEP_PENALTY = 15, 1e-3
MIN_SPREAD = 0.1
"""The smallest range of a usable variable, as a fraction of its scale."""
MIN_LOG_PROB = -6.0
"""Target log-probabilities are clamped to this, so that a few outliers do not dominate the fit."""


def propose_students(
    task: api.Task, states: Tensor, logits: Tensor, terms: int, max_symbol_count: int, restart_count: int
) -> list[Student]:
    """Return a student for each of the largest table shapes that `terms` allows, fitted to `logits`."""
    targets = logits.log_softmax(1).clamp(min=MIN_LOG_PROB)
    shapes = _list_shapes(max_symbol_count, terms)
    return [_fit_student(task, shape, states, targets, terms, restart_count) for shape in shapes]


def find_closest_student(students: list[Student], states: Tensor, targets: Tensor) -> Student:
    """Return the student whose greedy actions have the highest mean log-probability in `targets`."""
    return max(students, key=lambda each: targets.gather(1, each.select_actions(states)[:, None]).mean())


def prune_to_terms(student: Student, task: api.Task, states: Tensor, targets: Tensor, terms: int) -> None:
    """Prune weights, and then rules, until the policy text has at most `terms` terms."""

    def compute_loss(log_probs: Tensor) -> Tensor:
        # The reverse KL divergence is mode-seeking: a cell picks one action where the target is indifferent.
        return (log_probs.exp() * (0.5 * log_probs - targets)).sum(1).mean()

    while (excess := task.parse(export_policy(student, task, states)).terms - terms) > 0:
        if student.weight_count > len(student.sums):
            _prune_weights(student, states, compute_loss, student.weight_count - math.ceil(excess / 2))
        elif not _remove_rule(student, states):
            return


def _prune_weights(student: Student, states: Tensor, loss: Loss, weight_count: int) -> None:
    """Prune the sums to `weight_count` weights in all, or to one each, refitting after each quarter."""
    while (excess := student.weight_count - max(weight_count, len(student.sums))) > 0:
        surgeon, owners = OptimalBrainSurgeon(student, states), {each.weights: each for each in student.sums}
        parameters = student.get_trainable_parameters().values()
        entries = [(owners.get(each), column) for each in parameters for column in range(each.numel())]
        entries = list(itertools.compress(entries, student.get_weight_mask().tolist()))
        for _ in range(min(excess, max(1, student.weight_count // 4))):
            for index in surgeon.compute_saliencies().argsort().tolist():
                owner, column = entries[index]
                if owner is not None and owner.mask[column] and owner.mask.sum() > 1:
                    owner.mask[column] = False
                    surgeon.remove_weight(index)
                    break
        surgeon.commit()
        minimize_loss(student, states, loss, LBFGS_ITERATIONS, STEP_PENALTY)


def _remove_rule(student: Student, states: Tensor) -> bool:
    """Give the most frequent action to the least visited cell that has another. Return whether one had."""
    rules, symbols = student.model.rules, tuple(student.predict_symbols(states))
    visit_counts = torch.zeros_like(rules.table).index_put_(symbols, torch.tensor(1), True).flatten()
    action = student.select_actions(states).mode().values
    cells = (rules.table != action).flatten().nonzero()[:, 0]
    if len(cells):
        rules.weights.flatten(0, -2)[cells[visit_counts[cells].argmin()], action] = rules.weights.max() + 1
        student.freeze_rules()
    return bool(len(cells))


def _list_shapes(max_symbol_count: int, terms: int) -> list[tuple[int, ...]]:
    shapes = [
        shape
        for count in range(1, max_symbol_count + 1)
        for shape in itertools.combinations_with_replacement(sorted(NAMED_LEVELS, reverse=True), count)
        if _estimate_rule_terms(shape) + 2 * count <= terms
    ]
    return sorted(shapes, key=math.prod)[-SHAPE_COUNT:] or [(2,)]


def _estimate_rule_terms(shape: tuple[int, ...]) -> int:
    return sum(4 if level_count == 3 else 1 for level_count in shape) + math.prod(shape)


def _fit_student(
    task: api.Task, shape: tuple[int, ...], states: Tensor, targets: Tensor, terms: int, restart_count: int
) -> Student:
    probs = targets.softmax(1)

    def compute_loss(log_probs: Tensor) -> Tensor:
        return -(probs * log_probs).sum(1).mean()

    # Random sums tend to converge to diagonal splits that mix two distinctions, so every other restart
    # initializes each symbol on one variable, sampled by its importance in a small tree.
    tree = DecisionTreeClassifier(max_leaf_nodes=32, random_state=0)
    importances = torch.tensor(tree.fit(states.cpu(), targets.argmax(1).cpu()).feature_importances_) + 1e-3
    initial_columns = (
        [] if index % 2 else torch.multinomial(importances, min(len(shape), len(importances))).tolist()
        for index in range(restart_count)
    )
    restarts = (_fit_restart(task, shape, states, probs, columns) for columns in initial_columns)
    student = min(restarts, key=lambda restart: float(compute_loss(restart(states).detach())))
    for _ in range(2):
        minimize_loss(student, states, compute_loss, LBFGS_ITERATIONS, STEP_PENALTY)
    _prune_weights(student, states, compute_loss, terms - _estimate_rule_terms(shape) // 2)
    student.freeze_rules()
    prune_to_terms(student, task, states, targets, terms)
    return student


def _fit_restart(
    task: api.Task, shape: tuple[int, ...], states: Tensor, probs: Tensor, columns: list[int]
) -> Student:
    """Fit a dense student by Adam. Its symbols start on the variables `columns`, or else at random."""
    student = Student(task, shape)
    spread = (states.quantile(0.95, 0) - states.quantile(0.05, 0)) / student.sums[0].scales
    for each in student.sums:
        each.centres.copy_(states.mean(0))
        # A nearly constant variable would act as the threshold, with a huge weight on its noise.
        each.mask.copy_(spread >= min(MIN_SPREAD, float(spread.max())))
    for each, column in zip(student.sums, columns, strict=False):
        each.weights.detach().zero_()[column] = 3 * each.scales[column] / (states[:, column].std() + 1e-6)
    optimizer = torch.optim.Adam(student.parameters(), lr=0.1, fused=True)
    for rows in torch.randint(len(states), (RESTART_STEP_COUNT, RESTART_BATCH_SIZE), device=states.device):
        optimizer.zero_grad()
        (-(probs[rows] * student(states[rows])).sum(1).mean()).backward()
        optimizer.step()
    return student
