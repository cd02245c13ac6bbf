"""Edits to the numbers and lines of policy text."""

import pytest

from insight_toolkit.policy import parse
from insight_toolkit.policy.source import PolicySource

RELATIONAL = """\
def score(move):
    risk = 2*move.path
    return (
        4.9*exp(-move.path/18)  # go towards pills
        - 3*risk                # keep away from ghosts
        - (risk + 1)
    )

logit_UP = score(up)
logit_LEFT = score(left) + 0.5
logit_NOOP = 0
logit_FIRE = None
logit_UPLEFT = logit_UP + logit_LEFT
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x - 2*x", "x + 0.5*x"),
        ("x + 2*x", "x - 0.5*x"),
        ("-2*x", "0.5*x"),
        ("2*x", "-0.5*x"),
        ("x*2", "x*-0.5"),
        ("x - (2 + x)", "x - (-0.5 + x)"),
        ("x - 2**x", "x - (-0.5)**x"),
        ("x \N{MINUS SIGN} 2e0*x", "x + 0.5*x"),
        ("(x -  # 7 - \n 2)", "(x +  # 7 - \n 0.5)"),
        ("x < -2", "x < 0.5"),
    ],
)
def test_a_negative_value_flips_the_preceding_sign(expression, expected):
    assert PolicySource(f"a = {expression}").replace_numbers({0: -0.5}, 4) == f"a = {expected}"


def test_integer_exponents_and_zeros_that_are_not_factors_are_not_numbers():
    source = PolicySource("a = max(0, 0*x + x**2 + x**-1 + x**0.5 + x/4 + True)  # 9")
    assert [(each.value, each.is_divisor) for each in source.numbers] == [(0, False), (0.5, False), (4, True)]


def test_offsets_allow_for_all_formatting_that_the_parser_accepts():
    text = "\ufeff\t\u03b1 = 2*x\r\n  def f(\r\n a):  # c:\r\n\t\t\t\treturn 3*a\r\nlogit_A = \\\r\n f(4)"
    assert parse(text, ["x"], ["A"]).number_count == 3
    expected = text.replace("2", "20").replace("3", "30").replace("4", "40")
    assert PolicySource(text).replace_numbers({0: 20, 1: 30, 2: 40}, 4) == expected


def test_aligned_comments_stay_aligned():
    rows = PolicySource(RELATIONAL).replace_numbers({2: 18.25, 3: -3}, 4).splitlines()
    assert rows[3:5] == [
        "        4.9*exp(-move.path/18.25)  # go towards pills",
        "        + 3*risk                   # keep away from ghosts",
    ]


def test_lines_are_the_assignments_of_formulas_and_the_returned_summands():
    source = PolicySource(RELATIONAL)
    assert [(line.line_number, line.name, line.code) for line in source.lines] == [
        (2, "risk", "2*move.path"),
        (4, "score", "4.9*exp(-move.path/18)"),
        (5, "score", "-3*risk"),
        (6, "score", "-(risk + 1)"),
        (10, "logit_LEFT", "score(left) + 0.5"),
    ]
    assert source.remove_line(source.lines[2]) == RELATIONAL.replace("3*risk", "0")
