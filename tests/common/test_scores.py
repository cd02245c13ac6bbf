import numpy as np
import pytest

from insight_toolkit.common.statistics import bootstrap_interval
from insight_toolkit.common.text import format_score


def test_the_interval_covers_the_true_mean_about_as_often_as_it_states():
    samples = np.random.default_rng(0).normal(size=(100, 30))
    assert 88 <= sum(low < 0 < high for low, high in map(bootstrap_interval, samples)) <= 99


def test_equal_values_give_an_interval_of_one_point():
    assert bootstrap_interval([3, 3, 3]) == bootstrap_interval([3]) == (3, 3)


@pytest.mark.parametrize(
    ("mean", "interval", "expected"),
    [
        (13.866, (12.41, 15.2), "13.9 [12.4, 15.2]"),
        (11308.3, None, "11308"),
        (-0.02, None, "-0.0200"),
        (-0.001, (-2, 2), "0.00 [-2.00, 2.00]"),
        (-0.0, None, "0"),
    ],
)
def test_a_score_keeps_three_significant_digits_and_has_no_negative_zero(mean, interval, expected):
    assert format_score(mean, interval) == expected
