"""A policy whose lines are polynomials of the state, as a function of its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, groupby

import numpy as np

from insight_toolkit.api import Action, PolicyBuilder
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.policy.program import ACTION, LOGIT

type Monomial = tuple[int, ...]
"""The state column of each factor. The empty product is the constant term."""

DIGITS = 3
MAX_DEGREE = 3
RIDGE = 0.01
"""Added to the second moments of the normalized terms, so that nearly collinear terms do not cancel."""


def get_line_actions(actions: Sequence[Action]) -> list[Action]:
    """Return the actions with a fitted line. The first logit is 0, and a compound action sums its parts."""
    return list(actions) if actions[0].bounds else [each for each in actions[1:] if len(each.parts) == 1]


def list_monomials(env_info: EnvInfo, columns: Sequence[int], is_nonlinear: bool) -> list[Monomial]:
    """Return the constant and `columns`, then, if `is_nonlinear`, their products in pairs and their cubes."""
    monomials: list[Monomial] = [(), *((column,) for column in columns)]
    if is_nonlinear:
        numeric = [column for column in columns if not env_info.state[column].is_binary]
        monomials += [*combinations_with_replacement(numeric, 2), *((each,) * MAX_DEGREE for each in numeric)]
    return monomials


@dataclass(frozen=True)
class PolynomialForm:
    """The structure of a policy. Each of `terms` is the index of a line and a monomial."""

    env_info: EnvInfo
    terms: tuple[tuple[int, Monomial], ...]

    @cached_property
    def line_actions(self) -> list[Action]:
        return get_line_actions(self.env_info.actions)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, lines): the lower and upper bounds of continuous actions."""
        return np.array([action.bounds or (-np.inf, np.inf) for action in self.line_actions]).T

    @cached_property
    def line_scales(self) -> np.ndarray:
        """(lines,): half of each action's range, or 1 if it is unbounded or discrete."""
        half_ranges = (self.bounds[1] - self.bounds[0]) / 2
        return np.where((half_ranges > 0) & (half_ranges < 1e30), half_ranges, 1)

    @cached_property
    def line_centers(self) -> np.ndarray:
        """(lines,): the middle of each action's range, or a value near 0 if it is unbounded."""
        return np.clip(0, self.bounds[0] + self.line_scales, self.bounds[1] - self.line_scales)

    @cached_property
    def _line_indices(self) -> np.ndarray:
        return np.array([line for line, _ in self.terms])

    @cached_property
    def output_matrix(self) -> np.ndarray:
        """(terms, actions): 1 where a term contributes to an action's value or logit."""
        parts = [action.parts[0] for action in self.line_actions]
        matrix = [[part in action.parts for action in self.env_info.actions] for part in parts]
        return np.array(matrix, dtype=float)[self._line_indices]

    @cached_property
    def _factor_columns(self) -> np.ndarray:
        """(degree, terms), padded with the index of an appended column of ones."""
        degree = max(1, *(len(monomial) for _, monomial in self.terms))
        return np.array([(*monomial, *[-1] * (degree - len(monomial))) for _, monomial in self.terms]).T

    def compute_features(self, states: np.ndarray) -> np.ndarray:
        """Return the monomial of each term, (states, terms)."""
        padded = np.ones((len(states), states.shape[1] + 1))
        padded[:, :-1] = states
        features = padded[:, self._factor_columns[0]]
        for columns in self._factor_columns[1:]:
            features *= padded[:, columns]
        return features

    def select_actions(self, coefficients: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return action indices or clipped values. `coefficients` is (terms,) or (states, terms)."""
        outputs = (self.compute_features(states) * coefficients) @ self.output_matrix
        if self.env_info.is_continuous:
            return np.minimum(np.maximum(outputs, self.bounds[0]), self.bounds[1])
        return outputs.argmax(1)

    def compute_prior(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mean and a covariance of the coefficients under which each line has about unit scale.

        The covariance whitens the terms on `states`, so that the search is independent of the state's units.
        """
        features, lines = self.compute_features(states), self._line_indices
        norms = np.sqrt((features**2).mean(0))
        norms[norms == 0] = 1
        moments = (features / norms).T @ (features / norms) / len(states) * (lines[:, None] == lines)
        scales = self.line_scales[lines] / norms / np.sqrt(np.bincount(lines)[lines])
        covariance = np.linalg.inv(moments + RIDGE * np.eye(len(lines))) * np.outer(scales, scales)
        mean = np.array(
            [0 if monomial else self.line_centers[line] for line, monomial in self.terms], dtype=float
        )
        return mean, (covariance + covariance.T) / 2

    def round_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the printed values. Logits are first divided by the median coefficient, which is neutral."""
        if not self.env_info.is_continuous:
            coefficients = coefficients / (np.sort(abs(coefficients))[len(coefficients) // 2] or 1)
        return np.array([float(PolicyBuilder(DIGITS).format_number(value)) for value in coefficients])

    def format_policy(self, coefficients: np.ndarray) -> str:
        builder, is_continuous = PolicyBuilder(DIGITS), self.env_info.is_continuous
        for action in self.env_info.actions:
            if len(action.parts) <= 1:
                summands = [
                    (coefficient, self._format_monomial(monomial))
                    for coefficient, (line, monomial) in zip(coefficients, self.terms, strict=True)
                    if coefficient and self.line_actions[line] == action
                ]
                summands.sort(key=lambda summand: not summand[1])
                name = (ACTION if is_continuous else LOGIT) + action.name
                if comment := " ".join(action.description.split()):
                    builder.add_comment(f"{action.name} {comment}")
                builder.add_line(name, builder.format_sum(summands))
        return builder.text

    def _format_monomial(self, monomial: Monomial) -> str:
        powers = [(self.env_info.state[column].name, len(list(group))) for column, group in groupby(monomial)]
        return "*".join(name if power == 1 else f"{name}**{power}" for name, power in powers)
