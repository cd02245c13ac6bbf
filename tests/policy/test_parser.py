import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insight_toolkit.common.errors import UserError
from insight_toolkit.policy import parse
from insight_toolkit.policy.parser import MAX_CHARACTERS, MAX_DEPTH, MAX_OPERANDS

VARIABLES = ["x_ball", "dy_ball", "vy_ball"]
ACTIONS = ["NOOP", "UP", "DOWN"]
EXAMPLE = """\
t1 = max(0, 3.1*dy_ball + 0.8*vy_ball)
logit_NOOP = 0.4
logit_UP = -2.2*dy_ball - 1.5*t1
logit_DOWN = 2.2*dy_ball + 1.5*t1
"""


def parse_policy(text):
    return parse(text, VARIABLES, ACTIONS)


def get_parse_error(text):
    with pytest.raises(UserError) as caught:
        parse_policy(text)
    return str(caught.value)


def test_the_example_has_its_logits_terms_and_inputs():
    policy = parse_policy(EXAMPLE)
    assert policy.logits([0.9, 1.0, 0.5]) == pytest.approx([0.4, -7.45, 7.45])
    assert (policy.terms, policy.inputs, policy.text) == (7, ("dy_ball", "vy_ball"), EXAMPLE)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + EXAMPLE.replace("\n", "\r\n"),
        EXAMPLE.replace("\n", "\r"),
        EXAMPLE.rstrip(),
        EXAMPLE.replace("logit_UP", "\t  logit_UP"),
        EXAMPLE.replace("\n", ";  # it's a \x1b comment (\n\n"),
        EXAMPLE.replace(" ", "\u00a0"),
        EXAMPLE.replace("-", "\u2212").replace("*", "\u00d7"),
        EXAMPLE.replace(" + 0.8", "\n    + .8").replace(" - 1.5", " \\ \n  - 15e-1"),
        EXAMPLE.replace(", ", ","),
    ],
)
def test_whitespace_line_endings_and_typography_do_not_change_the_tree(text):
    assert parse_policy(text).lines == parse_policy(EXAMPLE).lines


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("t2 = 1 + dy_bal", 10, "Unknown variable 'dy_bal'. Did you mean 'dy_ball'?"),
        ("   t\u00e9 = later", 9, "the lines above it"),
        ("t2 = (1 + 2", 6, "never closed"),
        ("t2 = 2 x_ball", 8, "Write products with *"),
        ("t2 = x_ball^2", 6, "Write powers with **"),
        ("t2 = 3,1*x_ball", 6, "decimals with a point"),
        ("t2 = max(0, 3,1*x_ball)", 15, "decimals with a point"),
        ("t2 = sin(x_ball)", 6, "Unknown function 'sin'"),
        ("t2 = abs(1, 2)", 6, "one argument"),
        ("t2 = max(1)", 6, "two arguments"),
        ("t2 = x_ball/(1 - 1)", 14, "divides by zero"),
        ("t2 = 9**9**9", 6, "too large"),
        ("t2 = (-1)**0.5", 6, "no real value"),
        ("t2 = 1e999", 6, "too large"),
        ("t2 = 1\x00", 7, "not allowed"),
        ("t2 = x_ball.real", 6, "not allowed"),
        ("t2 = 'text'", 6, "not allowed"),
        ("t2 = x_ball in t1", 6, "not allowed"),
        ("import os", 1, "name = formula"),
        ("t1 += 1", 1, "name = formula"),
        ("  + 2*x_ball", 3, "in ( )"),
        ("t1 = 1", 1, "defined twice"),
        ("x_ball = 1", 1, "reserved"),
        ("logit_up = 1", 1, "names no action. Did you mean 'logit_UP'?"),
    ],
)
def test_an_invalid_line_reports_its_position_and_cause(line, column, message):
    error = get_parse_error(EXAMPLE + line)
    assert error.startswith(f"policy.txt, line 5, column {column}: ")
    assert message in error


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("if dy_ball < 0:\n    t2 = 1\nelse:\n    t2 = 0", "'logit_UP = 1 if dy_ball < 0 else 0'"),
        ("if dy_ball < 0: t2 = 1", "conditional expression"),
        ("if abs(dy_ball) < 1\n    t2 = 1", "conditional expression"),
        ("if (dy_ball < 0) {\n    t2 = 1\n}", "conditional expression"),
        ("for i in range(3):\n    t2 = i", "no loops"),
        ("class Agent:\n    pass", "Define a function"),
        ("try:\n    t2 = 1/x_ball\nexcept ZeroDivisionError:\n    t2 = 0", "gives 0"),
        ("t2 = lambda x: x", "Define a function"),
        ("import math", "Delete the import"),
        ("return logit_UP", "Delete the return"),
        ("logit_UP += 1", "add the term to the line"),
        ("t2: float = 1", "no colon or type annotation"),
        ("t2 = t3 = 1", "a line of its own"),
        ("t2, t3 = 1, 2", "a line of its own"),
        ("logit['UP'] = 1", "as in logit_UP"),
        ("t2 == 1", "Assign with ="),
        ('"""My policy."""', "starts with #"),
        ("// My policy", "starts with #"),
        ("t2 = 1 +\n  x_ball", "in ( )"),
        ("t2 = 1 if t1", "both values"),
        ("t2 = 1 if t1 = 0 else 2", "Compare with =="),
        ("t2 = t1 =< 1", "<=, >, >="),
        ("t2 = t1 > 0 ? 1 : 0", "'a if c else b'"),
        ("t2 = t1 && x_ball", "and, or and not"),
        ("t2 = !t1", "and, or and not"),
        ("t2 = (t1 > 0) & (x_ball > 0)", "and, or and not"),
        ("t2 = t1 // 2", "Divide with /"),
        ("t2 = t1\u00b2 + (t1)\u00b2", "powers with **"),
        ("t2 = t1 in (1, 2)", "'a == 1 or a == 2'"),
        ("t2 = sqrt(t1)", "a**0.5"),
        ("t2 = math.exp(t1)", "exp(a)"),
        ("t2 = np.maximum(t1, 0)", "max(a, b)"),
        ("t2 = max([t1, 0])", "max(a, b)"),
        ("t2 = max(t1, 0, key=abs)", "max(a, b)"),
        ("t2 = float(t1 > 0)", "already 1 or 0"),
        ("t2 = math.pi", "3.14159"),
        ("t2 = true", "such as 1"),
        ("t2 = ball.x", "such as x_ball"),
        ("t2 = t3\nt3 = 1", "before its definition on line 6"),
    ],
)
def test_unsupported_python_gets_its_equivalent(text, remedy):
    error = get_parse_error(EXAMPLE + text)
    assert error.startswith("policy.txt, line 5, ")
    assert remedy in error


def test_a_wrapped_conditional_expression_is_not_a_block():
    policy = parse_policy(EXAMPLE + "t2 = (1\n  if t1 > 0  # note: t1\n  else 2)")
    assert policy.trace([0, 0, 0])["t2"] == 2


def test_an_action_without_a_line_is_named():
    assert "no line for logit_NOOP, logit_DOWN" in get_parse_error("logit_UP = 1")


def test_text_is_never_executed(tmp_path):
    get_parse_error(f"logit_UP = open({str(tmp_path / 'made')!r}, 'w')")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula",
    [
        "abs(" * (MAX_DEPTH + 1) + "1" + ")" * (MAX_DEPTH + 1),
        "(" * 5000 + "1" + ")" * 5000,
        "-" * 50_000 + "1",
        "1 if t1 else " * 5000 + "1",
        "+".join(["t1"] * (MAX_OPERANDS + 1)),
        "+".join(["t1"] * 50_000),
    ],
    ids=["calls", "brackets", "signs", "choices", "sum", "huge sum"],
)
def test_a_line_past_the_limits_is_rejected(formula):
    error = get_parse_error(f"{EXAMPLE}t2 = {formula}")
    assert "line 5" in error
    assert "Split it" in error
    assert len(error) < 400


def test_a_policy_at_the_limits_is_read():
    deep = "abs(" * MAX_DEPTH + "t1" + ")" * MAX_DEPTH
    assert (
        parse_policy(f"{EXAMPLE}t2 = {deep}\nt3 = {'+'.join(['t1'] * MAX_OPERANDS)}").terms
        == 8 + MAX_OPERANDS
    )


def test_a_file_past_the_limit_is_rejected():
    assert "The limit is" in get_parse_error(EXAMPLE + "#" * MAX_CHARACTERS)


TOKENS = [*"()+-*/,=<>#\n\\ .;:'^[", "**", " if ", " else ", " and ", "not ", "max(", "t1", "0", "9e99"]
EDITS = st.tuples(
    st.integers(0, len(EXAMPLE)), st.integers(0, 4), st.sampled_from(TOKENS) | st.text(max_size=3)
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(EDITS, min_size=1, max_size=5))
def test_corrupt_text_is_rejected_or_gives_finite_logits(edits):
    text = EXAMPLE
    for start, length, token in edits:
        text = text[:start] + token + text[start + length :]
    with contextlib.suppress(UserError):
        assert np.isfinite(parse_policy(text).logits([[0, 0, 0], [0.5, -1, 1]])).all()
