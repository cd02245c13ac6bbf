"""Estimates with bootstrap intervals, human-normalized scores, and the interquartile mean over games."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from insight_toolkit.common.statistics import bootstrap_interval, bootstrap_strata
from insight_toolkit.common.text import format_score

MIN_RELIABLE_SAMPLE_SIZE = 10
"""Below this, the coverage of a 95% percentile bootstrap interval is under 90% even for normal samples."""


@dataclass(frozen=True)
class Estimate:
    """A statistic and its 95% bootstrap interval, if it has one."""

    mean: float
    interval: tuple[float, float] | None = None

    @classmethod
    def from_sample(cls, values: ArrayLike) -> Self:
        """Estimate the mean of `values`, (samples,). A single value gives no interval."""
        sample = np.asarray(values, dtype=np.float64)
        return cls(float(sample.mean()), bootstrap_interval(sample) if len(sample) > 1 else None)

    def __str__(self) -> str:
        return format_score(self.mean, self.interval)


@dataclass(frozen=True)
class Aggregate:
    """The interquartile mean `iqm` over the `run_count` runs of `games`."""

    iqm: Estimate
    is_normalized: bool
    games: list[str]
    run_count: int
    resampled: Literal["runs", "episodes"] | None
    notes: list[str]
    """What a reader must know to interpret it, as sentences."""

    @property
    def label(self) -> str:
        return "IQM, human-normalized" if self.is_normalized else "IQM"


@cache
def read_reference_scores() -> dict[str, tuple[float, float]]:
    """Return the published (random, human) scores of the 57 Atari games, by environment id."""
    lines = Path(__file__).with_name("atari_scores.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {row["env"]: (float(row["random"]), float(row["human"])) for row in rows}


def normalize_scores(env_id: str, scores: ArrayLike) -> np.ndarray | None:
    """Return (`scores` - random) / (human - random), or None if `env_id` has no published scores."""
    if env_id not in read_reference_scores():
        return None
    random, human = read_reference_scores()[env_id]
    return (np.asarray(scores, dtype=np.float64) - random) / (human - random)


def describe_small_sample(sample_size: int, unit: str) -> list[str]:
    """Return a note if `sample_size` of `unit`, such as "seed", are too few for a reliable interval."""
    if sample_size == 1:
        return [f"One {unit} gives no interval."]
    note = f"An interval from {sample_size} {unit}s is too narrow: use {MIN_RELIABLE_SAMPLE_SIZE} or more."
    return [note] if sample_size < MIN_RELIABLE_SAMPLE_SIZE else []


def aggregate_games(returns: Mapping[str, Sequence[Sequence[float]]]) -> Aggregate | None:
    """Return the runs' interquartile mean, with a stratified bootstrap interval (Agarwal et al., 2021).

    `returns` maps each environment id to its runs' episode returns. Runs are resampled within each game; if a
    game has only one run, episodes are resampled within each run instead. Scores are human-normalized, which
    leaves out games without published scores, unless there is only one game. Returns None if none remains.
    """
    games = [env_id for env_id in returns if env_id in read_reference_scores()]
    is_normalized = bool(games)
    if not is_normalized and len(returns) != 1:
        return None
    games = games or list(returns)
    runs = [
        [np.asarray(normalize_scores(env_id, run) if is_normalized else run) for run in returns[env_id]]
        for env_id in games
    ]
    run_means = [np.array([run.mean() for run in game]) for game in runs]
    episodes, run_counts = [run for game in runs for run in game], [len(game) for game in runs]

    notes = []
    if excluded := [env_id for env_id in returns if env_id not in games]:
        notes.append(f"The IQM leaves out {', '.join(excluded)}: no human score is published.")
    if len(set(run_counts)) > 1:
        notes.append("The games have unequal numbers of runs, and the IQM weights each run equally.")
    interval: tuple[float, float] | None = None
    resampled: Literal["runs", "episodes"] | None = None
    if min(run_counts) == 1 and min(map(len, episodes)) > 1:
        interval, resampled = bootstrap_strata(episodes, _compute_iqm_of_means), "episodes"
        notes.append("A game has one run, so the IQM's interval resamples episodes and omits seed variance.")
    else:
        notes += describe_small_sample(min(run_counts), "seed")
        if min(run_counts) > 1:
            interval, resampled = bootstrap_strata(run_means, _compute_pooled_iqm), "runs"
    iqm = Estimate(float(_compute_pooled_iqm(*run_means)), interval)
    return Aggregate(iqm, is_normalized, games, len(episodes), resampled, notes)


def _compute_pooled_iqm(*strata: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(np.concatenate(strata, axis), 0.25, axis=axis)


def _compute_iqm_of_means(*strata: np.ndarray, axis: int = -1) -> np.ndarray:
    return _compute_pooled_iqm(*(stratum.mean(axis, keepdims=True) for stratum in strata), axis=axis)
