"""Every form of a policy gives the same logits."""

import re

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from insight_toolkit.common.errors import UserError
from insight_toolkit.policy import parse
from insight_toolkit.policy.algebra import format_sympy, to_sympy
from insight_toolkit.policy.export import to_latex, to_python
from insight_toolkit.policy.notation import TEXT

VARIABLES = ["x_ball", "y_ball"]
ACTIONS = ["UP", "DOWN"]
STATES = np.array([[0, 0], [0.5, -0.25], [-1, 0.75], [2, 2], [0, -1.5]])
TEMPLATES = [
    *(
        f"({{}} {symbol} {{}})"
        for symbol in ["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
    ),
    *("({} - {} + {})", "({} * {} * {})", "({} < {} <= {})", "({} if {} else {})"),
    *("(-{})", "(not {})", "abs({})", "max({}, {})", "min({}, {}, {})"),
    *("({})**2", "({})**-1", "({})**0.5", "({})**y_ball"),
]


def generate_formulas(*names, leaves=8):
    def combine(inner):
        return st.builds(str.format, st.sampled_from(TEMPLATES), inner, inner, inner)

    atoms = st.sampled_from([*VARIABLES, *names, *VARIABLES, "0", "2", "0.25", "-1.5"])
    return st.recursive(atoms, combine, max_leaves=leaves)


def try_parse(text):
    try:
        return parse(text, VARIABLES, ACTIONS)
    except UserError:
        return None


def generate_policies(leaves):
    lines = (
        generate_formulas(leaves=leaves),
        generate_formulas("t1", leaves=leaves),
        generate_formulas("logit_UP", leaves=leaves),
    )
    return st.builds("t1 = {}\nlogit_UP = {}\nlogit_DOWN = {}".format, *lines).map(try_parse).filter(bool)


def make_settings(example_count):
    return settings(max_examples=example_count, derandomize=True, deadline=None, database=None)


def run_python(source, state):
    scope = dict(zip(VARIABLES, state.tolist(), strict=True))
    exec(source, scope)
    return scope


def evaluate_sympy(expressions, state):
    values = dict(zip(sympy.symbols(VARIABLES, real=True), map(sympy.Rational, state), strict=True))
    return [float(expressions[action].xreplace(values)) for action in ACTIONS]


def parse_latex(latex):
    """Turn the LaTeX back into policy text, symbol by symbol."""
    text = re.sub(r"\\(begin|end)\{align\*\}|\\\\\n  &\\quad|\\\\(?=\n)", "", latex)
    text = re.sub(r"\\mathit\{(\w+)\}_\\mathrm\{(\d+)\}", r"\1\2", text)
    text = re.sub(r"\\mathit\{(\w+)\}_\\mathrm\{(\w+)\}", r"\1_\2", text)
    replacements = {
        r"\begin{cases}": "((",
        r"& \text{if }": ") if (",
        "\\\\": ") else (",
        r"& \text{otherwise} \end{cases}": "))",
        r"\left|": "abs(",
        r"\right|": ")",
        r"\left": "",
        r"\right": "",
        " = ": " == ",
        "&=": "=",
        r"\le": "<=",
        r"\ge": ">=",
        r"\ne": "!=",
        r"\land": "and",
        r"\lor": "or",
        r"\lnot": "not",
        r"\cdot": "*",
        r"\frac": "",
        r"\m": "m",
        "}{": ")/(",
        "^": "**",
        "{": "((",
        "}": "))",
    }
    for symbol, plain in replacements.items():
        text = text.replace(symbol, plain)
    return parse(text, VARIABLES, ACTIONS)


@make_settings(150)
@given(generate_policies(24))
def test_text_python_latex_and_single_states_agree_with_a_batch(policy):
    expected = policy.logits(STATES)
    rewritten = "\n".join(f"{name} = {TEXT.write(node)}" for name, node in policy.lines.items())
    assert (parse(rewritten, VARIABLES, ACTIONS).logits(STATES) == expected).all()
    assert parse_latex(to_latex(policy)).logits(STATES) == pytest.approx(expected)
    module = run_python(to_python(policy), STATES[0])
    for state, logits in zip(STATES, expected, strict=True):
        variables = dict(zip(VARIABLES, state.tolist(), strict=True))
        assert (policy.logits(state) == logits).all()
        assert list(module["logits"](**variables).values()) == pytest.approx(logits)
        assert module["act"](**variables) == ACTIONS[logits.argmax()]


@make_settings(150)
@given(generate_policies(24))
def test_logits_equal_python_evaluation_where_it_is_defined(policy):
    for state in STATES:
        try:
            scope = run_python(policy.text, state)
        except (ArithmeticError, TypeError):
            continue
        if "**0.5" not in policy.text and "**y_ball" not in policy.text:  # These may turn complex.
            assert policy.logits(state) == pytest.approx([float(scope[f"logit_{a}"]) for a in ACTIONS])


@make_settings(80)
@given(generate_policies(6))
def test_sympy_gives_the_same_logits(policy):
    expressions = to_sympy(policy)
    for state in STATES:
        assert evaluate_sympy(expressions, state) == pytest.approx(policy.logits(state))


@st.composite
def generate_overflowing_policies(draw):
    """Combine values that overflow in some states.

    No divisor underflows, and no partial product overflows: SymPy computes both exactly.
    """
    large = st.sampled_from(
        [
            "2**(9000*x_ball)",
            "(3*y_ball)**2001",
            "(-3)**(4002*x_ball)",
            "abs(1e200*1e200)",
            "(1e300/(1e-300*x_ball))",
            "y_ball**(1/3)",
            "x_ball",
            "t1",
        ]
    )
    templates = st.sampled_from(
        [
            "{}",
            "-{}",
            "0.5*{}",
            "{} + {}",
            "{}*{}",
            "{}/(1 + abs({}))",
            "max({}, {})",
            "{} if x_ball > 0 else {}",
        ]
    )
    lines = [draw(templates).format(draw(large), draw(large)) for _ in range(3)]
    text = "t1 = {}\nlogit_UP = {}\nlogit_DOWN = {}".format(lines[0].replace("t1", "y_ball"), *lines[1:])
    return parse(text, VARIABLES, ACTIONS)


@make_settings(60)
@given(generate_overflowing_policies())
def test_python_and_sympy_saturate_like_the_evaluator(policy):
    module, expressions = run_python(to_python(policy), STATES[0]), to_sympy(policy)
    for state, logits in zip(STATES, policy.logits(STATES), strict=True):
        variables = dict(zip(VARIABLES, state.tolist(), strict=True))
        assert (policy.logits(state) == logits).all()
        assert list(module["logits"](**variables).values()) == pytest.approx(logits)
        assert evaluate_sympy(expressions, state) == pytest.approx(logits)


def test_formulas_that_cannot_overflow_are_exported_without_saturation():
    policy = parse("logit_UP = 2*x_ball**2 - x_ball/y_ball\nlogit_DOWN = 0", VARIABLES, ACTIONS)
    assert "logit_UP = 2.0*_power(x_ball, 2.0) - _divide(x_ball, y_ball)\n" in to_python(policy)
    assert not to_sympy(policy)["UP"].has(sympy.Max)


def make_chain(template, line_count):
    lines = [f"t{index + 1} = {template.format(t=f't{index}')}" for index in range(line_count)]
    text = "\n".join(["t0 = x_ball", *lines, f"logit_UP = t{line_count}", "logit_DOWN = 0"])
    return parse(text, VARIABLES, ACTIONS)


@pytest.mark.parametrize(
    "template",
    [
        "max({t}, y_ball) - 0.5*abs({t})",
        "0.25*{t}*{t} + 0.125*{t}",
        "{t} + 1 if {t} < y_ball else y_ball",
        "{t}/(2 + {t}*y_ball)",
        "0.5*{t}**{t}",
    ],
)
def test_sympy_shares_the_subexpressions_of_lines_that_reuse_each_other(template):
    """Inlined, these 24 lines would have over 2**24 nodes."""
    policy = make_chain(template, 24)
    state = STATES[1]
    assert evaluate_sympy(to_sympy(policy), state) == pytest.approx(policy.logits(state))
    text = format_sympy(policy)
    assert len(text) < 50_000
    scope = dict(zip(VARIABLES, map(sympy.Float, state), strict=True))
    exec(text, vars(sympy).copy(), scope)
    assert float(scope["logit_UP"]) == pytest.approx(policy.logits(state)[0])


def test_a_shared_subexpression_can_be_expanded_compiled_and_differentiated(monkeypatch):
    policy = make_chain("{t}*({t} + y_ball)", 3)
    inlined = to_sympy(policy)["UP"]
    monkeypatch.setattr("insight_toolkit.policy.algebra.MAX_INLINE_NODES", 5)
    shared = to_sympy(policy)["UP"]
    x = sympy.Symbol("x_ball", real=True)
    assert "_shared" in str(shared)
    assert shared.doit() == inlined
    function = sympy.lambdify(sympy.symbols(VARIABLES, real=True), shared)
    assert function(*STATES.T) == pytest.approx(policy.logits(STATES)[:, 0])
    assert (shared.diff(x).doit() - inlined.diff(x)).expand() == 0


def test_sympy_does_not_expand_the_branches_of_a_condition():
    tests = [f"(x_ball > {index / 64})" for index in range(40)]
    text = f"logit_UP = 2*({' + '.join(tests)} > 3)\nlogit_DOWN = {' and '.join(tests)}"
    assert evaluate_sympy(to_sympy(parse(text, VARIABLES, ACTIONS)), STATES[1]) == [2, 0]


def test_sympy_text_has_one_inlined_line_per_action():
    policy = parse("t = x_ball*y_ball\nlogit_UP = 2*t\nlogit_DOWN = t", VARIABLES, ACTIONS)
    assert format_sympy(policy) == "logit_UP = 2*x_ball*y_ball\nlogit_DOWN = x_ball*y_ball"


def test_sympy_can_differentiate_through_the_lines():
    policy = parse("t = 3*x_ball*y_ball\nlogit_UP = 2*t\nlogit_DOWN = 0", VARIABLES, ACTIONS)
    x, y = sympy.symbols(VARIABLES, real=True)
    assert to_sympy(policy)["UP"].diff(x) == 6 * y


def test_long_sums_and_small_numbers_round_trip_through_latex():
    policy = parse(f"logit_UP = 1e-7{' - 2*x_ball' * 9}\nlogit_DOWN = 0", VARIABLES, ACTIONS)
    assert to_latex(policy).count(r"\quad") == 2
    assert parse_latex(to_latex(policy)).logits(STATES) == pytest.approx(policy.logits(STATES))
