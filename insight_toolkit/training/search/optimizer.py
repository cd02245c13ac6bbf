"""Races several CMA-ES runs, prunes the winner, and selects among its sizes."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config.schema import SearchOptions
from insight_toolkit.rollouts.population import EpisodePool
from insight_toolkit.training.search.cma import Cma
from insight_toolkit.training.search.polynomial import PolynomialForm, get_line_actions, list_monomials

logger = logging.getLogger(__name__)

MAX_LINEAR_TERMS = 1000
MAX_NONLINEAR_TERMS = 48
"""Products are searched only up to this size: CMA-ES needs more episodes for each further coefficient."""
MIN_TERM_LIMIT = 12
RACE_FRACTION = 0.3
REFINE_FRACTION = 0.3
"""The fractions of the steps for the race and for its winner. Pruning gets the rest."""
PRUNE_ROUND_COUNT = 5
PRUNE_FACTOR = 0.75
MAX_PRUNE_LOSS = 0.1
"""Pruning stops once it has lost this fraction of the gain over the worst return seen."""
VALIDATION_EPISODES = 24
MIN_GENERATION_COUNT = 120
"""Where episodes are long, each policy plays fewer of them, so that the steps allow this many generations."""
SNAPSHOT_COUNT = 8
SNAPSHOT_FRACTION = 0.12
"""The steps that select among a phase's means, as a fraction of those that its generations took."""
SELECTION_FRACTION = 0.1
"""The final selection takes at most this fraction of the steps in addition, or `VALIDATION_EPISODES` each."""
CONVERGENCE_TOLERANCE = 1e-3
CONVERGED_GENERATION_COUNT = 4
"""A run has converged after this many generations whose best three quarters tie, within the tolerance."""


@dataclass
class Candidate:
    """A structure, and the search distribution of its coefficients."""

    form: PolynomialForm
    cma: Cma
    score: float | None = None
    """The mean return of `coefficients` in the validation episodes, if it is known."""

    @property
    def coefficients(self) -> np.ndarray:
        return self.form.round_coefficients(self.cma.mean)

    def prune(self, term_count: int) -> "Candidate":
        cma, kept = self.cma.prune(term_count)
        return Candidate(PolynomialForm(self.form.env_info, tuple(self.form.terms[i] for i in kept)), cma)


def list_forms(env_info: EnvInfo, columns: Sequence[int], max_nonlinear_terms: int) -> list[PolynomialForm]:
    """Return the linear form over the state `columns`, then the nonlinear one if it is small enough.

    Raises `UserError` if there is nothing to choose, or if the linear form is too large.
    """
    lines = range(len(get_line_actions(env_info.actions)))
    if not lines:
        raise UserError(f"{env_info.id} has only one action, so there is no policy to learn.")
    if (term_count := len(lines) * (len(columns) + 1)) > MAX_LINEAR_TERMS:
        raise UserError(
            f"A linear policy for {env_info.id} has {term_count:,} terms, and the limit is "
            f"{MAX_LINEAR_TERMS:,}. Remove variables with variables.exclude."
        )
    linear, nonlinear = (list_monomials(env_info, columns, is_nonlinear) for is_nonlinear in (False, True))
    has_nonlinear_form = len(linear) < len(nonlinear) <= max_nonlinear_terms / len(lines)
    return [
        PolynomialForm(env_info, tuple((line, monomial) for line in lines for monomial in monomials))
        for monomials in [linear, nonlinear][: 1 + has_nonlinear_form]
    ]


class PolicySearch:
    """Steps `pool` up to about `total_steps`, and passes each generation's mean return to `report_score`."""

    def __init__(
        self,
        pool: EpisodePool,
        options: SearchOptions,
        total_steps: int,
        seed: int,
        report_score: Callable[..., None],
    ) -> None:
        self._pool, self._options, self._total_steps, self._seed = pool, options, total_steps, seed
        self._report_score, self._worst_return = report_score, np.inf
        self._mean_episode_steps, self._first_step = 1.0, pool.step_count
        self._rng = np.random.default_rng(derive_seeds(seed, "search", 1))

    def find_policies(self, starts: Sequence[Candidate], term_limit: int) -> list[Candidate]:
        """Return policies of at most `term_limit` terms from the best of `starts`, the smallest first."""
        for start in starts:
            self._validate(start)
        candidate = self._race(list(starts))
        if len(candidate.form.terms) > term_limit:
            self._optimize(candidate, REFINE_FRACTION / 2, 1)
            candidate = candidate.prune(term_limit)
        self._optimize(candidate, RACE_FRACTION + REFINE_FRACTION - self._get_spent_fraction(), 2)
        candidates, scores = [candidate], [self._validate(candidate)]
        round_fraction = (1 - RACE_FRACTION - REFINE_FRACTION) / PRUNE_ROUND_COUNT
        while len(candidate.form.terms) > 1 and self._get_spent_fraction() < 1:
            candidate = candidate.prune(int(PRUNE_FACTOR * len(candidate.form.terms)))
            self._optimize(candidate, round_fraction, 2)
            candidates.append(candidate)
            scores.append(self._validate(candidate))
            if max(scores) - scores[-1] > MAX_PRUNE_LOSS * (max(scores) - self._worst_return):
                break
        self._optimize(candidates[int(np.argmax(scores))], 1 - self._get_spent_fraction(), 2)
        return candidates[::-1]

    def select_policy(self, candidates: Sequence[Candidate]) -> tuple[int, list[float]]:
        """Return the index of the first candidate within a standard error of the best, and all scores."""
        affordable = round(
            SELECTION_FRACTION * self._total_steps / self._mean_episode_steps / len(candidates)
        )
        episode_count = min(max(affordable, VALIDATION_EPISODES), self._options.selection_episodes)
        seeds = derive_seeds(self._seed, "select", episode_count)
        returns = np.array([self._play(each.form, each.coefficients[None], seeds)[0] for each in candidates])
        best_returns = returns[returns.mean(1).argmax()]
        deficits = best_returns - returns
        # A candidate's own failures must not widen its margin beyond what the best one's variance explains.
        margins = np.minimum(deficits.std(1), best_returns.std()) / math.sqrt(len(seeds))
        return int(np.argmax(deficits.mean(1) <= margins)), returns.mean(1).tolist()

    def _race(self, candidates: list[Candidate]) -> Candidate:
        """Successive halving: independent runs end in different local optima."""
        round_count = math.ceil(math.log2(len(candidates)))
        while len(candidates) > 1:
            for candidate in candidates:
                self._optimize(candidate, RACE_FRACTION / round_count / len(candidates), 1)
            candidates = sorted(candidates, key=self._validate, reverse=True)[: (len(candidates) + 1) // 2]
        return candidates[0]

    def _get_spent_fraction(self) -> float:
        """Return the fraction that is spent of the steps that were left when the search began."""
        if self._first_step >= self._total_steps:
            return 1.0
        return (self._pool.step_count - self._first_step) / (self._total_steps - self._first_step)

    def _optimize(self, candidate: Candidate, step_fraction: float, episode_factor: int) -> None:
        end, converged_count = self._get_spent_fraction() + step_fraction / (1 + SNAPSHOT_FRACTION), 0
        means, first_step = [candidate.cma.mean], self._pool.step_count
        while self._get_spent_fraction() < min(end, 1) and converged_count < CONVERGED_GENERATION_COUNT:
            # The population shares its seeds, so that its ranking does not depend on the initial states.
            seeds = self._rng.integers(2**31, size=self._count_episodes(episode_factor))
            population = candidate.cma.sample(self._rng, self._options.population)
            fitness = self._play(candidate.form, population, seeds).mean(1)
            self._worst_return = min(self._worst_return, fitness.min())
            spread, gain = fitness.max() - np.quantile(fitness, 0.25), fitness.max() - self._worst_return
            converged_count = converged_count + 1 if spread < CONVERGENCE_TOLERANCE * gain else 0
            if np.ptp(fitness):
                candidate.cma.update(fitness)
                means.append(candidate.cma.mean)
            self._report_score(float(fitness.mean()), terms=len(candidate.form.terms))
        if len(means) > 1:
            step_budget = SNAPSHOT_FRACTION * (self._pool.step_count - first_step)
            candidate.cma.mean = self._select_mean(candidate.form, means, step_budget)
            # Ranks on few episodes ignore rare failures, so a phase can end with a worse policy.
            previous_score, candidate.score = candidate.score, None
            if previous_score is not None and self._validate(candidate) < previous_score:
                candidate.cma.mean, candidate.score = means[0], previous_score

    def _count_episodes(self, episode_factor: int) -> int:
        """Return the number of episodes for each policy of the next generation."""
        affordable = self._total_steps / MIN_GENERATION_COUNT / self._options.population
        limit = episode_factor * self._options.episodes
        return min(max(round(affordable / self._mean_episode_steps), 1), limit)

    def _select_mean(self, form: PolynomialForm, means: list[np.ndarray], step_budget: float) -> np.ndarray:
        """Return the best of the last `means`, their average and the first, by successive halving.

        A generation sees few initial states, so the last mean is often worse than an earlier one.
        """
        recent = means[:0:-1][: SNAPSHOT_COUNT - 2]
        snapshots = np.array([np.mean(recent, axis=0), *recent, means[0]])
        totals, round_budget = np.zeros(len(snapshots)), step_budget / math.log2(SNAPSHOT_COUNT)
        while len(snapshots) > 1:
            episode_count = math.ceil(round_budget / self._mean_episode_steps / len(snapshots))
            seeds = self._rng.integers(2**31, size=episode_count)
            rounded = np.array([form.round_coefficients(each) for each in snapshots])
            totals += self._play(form, rounded, seeds).sum(1)
            kept = np.argsort(-totals, kind="stable")[: len(snapshots) // 2]
            snapshots, totals = snapshots[kept], totals[kept]
        return snapshots[0]

    def _validate(self, candidate: Candidate) -> float:
        if candidate.score is not None:
            return candidate.score
        seeds = derive_seeds(self._seed, "validate", VALIDATION_EPISODES)
        score = candidate.score = float(
            self._play(candidate.form, candidate.coefficients[None], seeds).mean()
        )
        logger.debug(
            "%d terms score %g after %d steps", len(candidate.form.terms), score, self._pool.step_count
        )
        return score

    def _play(self, form: PolynomialForm, population: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return (population, seeds): the return of each row of coefficients in each episode."""
        coefficients, first_step = population.repeat(len(seeds), axis=0), self._pool.step_count

        def select_actions(indices: np.ndarray, states: np.ndarray, _: Any) -> np.ndarray:
            return form.select_actions(coefficients[indices], states)

        returns = self._pool.run_episodes(select_actions, np.tile(seeds, len(population)))
        self._mean_episode_steps = (self._pool.step_count - first_step) / len(returns)
        return returns.reshape(len(population), -1)
