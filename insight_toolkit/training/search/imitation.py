"""Starting points from a teacher, by DAgger (Ross, Gordon and Bagnell, 2011, arXiv:1011.0686)."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import log_softmax

from insight_toolkit.api import Teacher
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.common.text import format_score
from insight_toolkit.rollouts.population import EpisodePool
from insight_toolkit.rollouts.teaching import collect_demonstrations
from insight_toolkit.training.search.cma import Cma
from insight_toolkit.training.search.optimizer import Candidate
from insight_toolkit.training.search.polynomial import PolynomialForm

logger = logging.getLogger(__name__)

MAX_IMITATION_TERMS = 300
"""Products are fitted only up to this size, before pruning."""
ROUND_COUNT = 6
EPISODES_PER_ROUND = 8
STATES_PER_ROUND = 2000
NEWTON_STEPS = 12
RIDGE = 1e-4
"""Relative to the prior's precision. It bounds the logits where the teacher's actions are separable."""
PRUNE_FACTOR = 0.7
INITIAL_SIGMA = 0.3
"""Tuning starts with perturbations of this Mahalanobis length in the Fisher metric of the imitation loss."""


def distill_teacher(
    pool: EpisodePool, teacher: Teacher, forms: Sequence[PolynomialForm], term_limit: int, seed: int
) -> list[Candidate]:
    """Return a student of at most `term_limit` terms for each of `forms`: that of its best round.

    Students are ranked by return, then by agreement, and the best is first.
    """
    seeds = derive_seeds(seed, "imitate", ROUND_COUNT * EPISODES_PER_ROUND).reshape(ROUND_COUNT, -1)
    first = collect_demonstrations(pool, teacher, seeds[0]).subsample(STATES_PER_ROUND)
    datasets = [first]
    best_students: dict[int, tuple[tuple[float, float], Candidate]] = {}
    for round_seeds in seeds[1:]:
        _, states, outputs = map(np.concatenate, zip(*datasets, strict=True))
        for index, form in enumerate(forms):
            student = fit_student(form, states, outputs, term_limit)
            select_actions = partial(student.form.select_actions, student.coefficients)
            visited = collect_demonstrations(pool, teacher, round_seeds, select_actions)
            datasets.append(visited.subsample(STATES_PER_ROUND // len(forms)))
            errors = abs(select_actions(visited.states) - visited.outputs)
            error = (errors / form.line_scales if form.env_info.is_continuous else errors > 0).mean()
            score = float(visited.returns.mean()), -float(error)
            if index not in best_students or score >= best_students[index][0]:
                best_students[index] = score, student
    ranked = sorted(best_students.values(), key=lambda pair: pair[0], reverse=True)
    student_score, teacher_score = format_score(ranked[0][0][0]), format_score(first.returns.mean())
    logger.info("Before tuning, the student scores %s and the teacher %s.", student_score, teacher_score)
    return [student for _, student in ranked]


def fit_student(form: PolynomialForm, states: np.ndarray, outputs: np.ndarray, term_limit: int) -> Candidate:
    """Fit `form` to the teacher's `outputs` in `states`, and prune it to `term_limit` terms with refits."""
    candidate = _fit_coefficients(form, states, outputs, np.zeros(len(form.terms)))
    while len(candidate.form.terms) > term_limit:
        candidate = candidate.prune(max(term_limit, int(PRUNE_FACTOR * len(candidate.form.terms))))
        candidate = _fit_coefficients(candidate.form, states, outputs, candidate.cma.mean)
    return candidate


def _fit_coefficients(
    form: PolynomialForm, states: np.ndarray, outputs: np.ndarray, coefficients: np.ndarray
) -> Candidate:
    """Minimize the imitation loss from `coefficients`, by Newton's method with backtracking."""
    features = form.compute_features(states)
    precision = RIDGE * np.linalg.inv(form.compute_prior(states)[1]) / len(form.terms)
    compute_loss = _compute_squared_error if form.env_info.is_continuous else _compute_cross_entropy

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = compute_loss(form, features, outputs, point)
        return loss + point @ precision @ point / 2, gradient + precision @ point, hessian + precision

    loss, gradient, hessian = evaluate(coefficients)
    step_size = 1.0
    for _ in range(NEWTON_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-4 * loss:
            break
        if (result := evaluate(coefficients - step_size * step))[0] < loss:
            coefficients, (loss, gradient, hessian) = coefficients - step_size * step, result
            step_size = min(1, 2 * step_size)
        else:
            step_size /= 4
    covariance = np.linalg.inv(hessian) / len(form.terms)
    return Candidate(form, Cma(coefficients, (covariance + covariance.T) / 2, INITIAL_SIGMA))


def _compute_cross_entropy(
    form: PolynomialForm, features: np.ndarray, actions: np.ndarray, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the mean cross-entropy of the teacher's `actions`, with its gradient and its Hessian."""
    matrix, count = form.output_matrix, len(features)
    log_probabilities = log_softmax((features * coefficients) @ matrix, axis=1)
    # The probability that the sampled action contains each term's part.
    part_probabilities = np.exp(log_probabilities) @ matrix.T
    gradient = (features * (part_probabilities - matrix.T[actions])).mean(0)
    expected = features * part_probabilities
    hessian = -expected.T @ expected
    for probabilities, mask in zip(np.exp(log_probabilities).T, matrix.T > 0, strict=True):
        hessian[np.ix_(mask, mask)] += (features[:, mask].T * probabilities) @ features[:, mask]
    return -float(log_probabilities[np.arange(count), actions].mean()), gradient, hessian / count


def _compute_squared_error(
    form: PolynomialForm, features: np.ndarray, values: np.ndarray, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Like `_compute_cross_entropy`, in half ranges. An output beyond a bound matches a target on it."""
    matrix, count = form.output_matrix, len(features)
    errors = (features * coefficients) @ matrix - values
    is_clipped = ((values <= form.bounds[0]) & (errors < 0)) | ((values >= form.bounds[1]) & (errors > 0))
    weights = ~is_clipped / form.line_scales**2
    gradient = (features * ((weights * errors) @ matrix.T)).mean(0)
    hessian = (features * (weights @ matrix.T)).T @ features * (matrix @ matrix.T)
    return float((weights * errors**2).sum() / count / 2), gradient, hessian / count
