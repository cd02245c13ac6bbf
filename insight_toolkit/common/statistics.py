"""Confidence intervals for scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 9999


def bootstrap_interval(values: ArrayLike) -> tuple[float, float]:
    """Return the percentile bootstrap interval for the mean of `values`. Equal inputs give equal results.

    For a paired comparison, pass the differences.
    """
    sample = np.asarray(values, dtype=np.float64)
    if sample.min() == sample.max():
        return float(sample[0]), float(sample[0])
    return bootstrap_strata([sample], np.mean)


def bootstrap_strata(strata: list[np.ndarray], statistic: Callable[..., Any]) -> tuple[float, float]:
    """Return the interval for `statistic(*strata, axis=...)`, resampling each of `strata` independently."""
    low, high = stats.bootstrap(
        strata,
        statistic,
        n_resamples=RESAMPLE_COUNT,
        batch=1000,
        confidence_level=CONFIDENCE_LEVEL,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)
