import numpy as np
import pytest

from insight_toolkit.api import PolicyBuilder
from insight_toolkit.policy import parse


def parse_policy(text):
    return parse(text, ["x"], ["A", "B"], "policy.txt")


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([], "0"),
        ([(-1.001, "x"), (0.01234, "y"), (-1, "")], "-x + 0.012*y - 1"),
        ([(1234, "x"), (1, "y")], "1200*x + y"),
    ],
)
def test_a_sum_is_rounded_and_omits_unit_coefficients(terms, expected):
    assert PolicyBuilder(2).format_sum(terms) == expected


@pytest.mark.parametrize(("spread", "expected"), [(10, "0.12"), (0.1, "0.123"), (0.001, "0.1234")])
def test_rounding_keeps_the_fewest_digits_that_preserve_the_actions(spread, expected):
    def add_lines(builder):
        builder.add_line("logit_A", "x")
        builder.add_line("logit_B", builder.format_number(0.12341))

    states = 0.12341 + spread * np.linspace(-1, 1, 1000)[:, None]
    text = PolicyBuilder.build_rounded(add_lines, parse_policy, states)
    assert text == f"logit_A = x\nlogit_B = {expected}\n"


def test_a_long_sum_wraps_and_keeps_its_value():
    builder = PolicyBuilder()
    builder.add_line("logit_A", builder.format_sum([(1.125, "x"), (-0.125, "x")] * 20), "a comment")
    builder.add_line("logit_B", "0")
    assert max(map(len, builder.text.splitlines())) <= 100
    assert parse_policy(builder.text).logits([1.0]).tolist() == [20, 0]


@pytest.mark.parametrize(("values", "expected"), [([0.1, 0.4], "0.3"), ([0.25, 0.3], "0.26")])
def test_a_rounded_threshold_splits_the_values_as_before(values, expected):
    assert PolicyBuilder().format_threshold(0.2637, np.array(values)) == expected
