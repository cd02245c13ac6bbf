"""Functions, direction records, aggregates and actions without a formula."""

import math
import random
import re

import numpy as np
import pytest
import sympy

from insight_toolkit.common.errors import UserError
from insight_toolkit.policy import parse
from insight_toolkit.policy.algebra import to_sympy
from insight_toolkit.policy.evaluator import CheckedEvaluator, evaluate
from insight_toolkit.policy.export import to_latex, to_python
from insight_toolkit.policy.notation import TEXT
from insight_toolkit.policy.records import DIRECTIONS, INSTANCE_COLUMNS, Collection, RecordSchema

ATTRIBUTES = {name: tuple(f"{name}_{direction}" for direction in DIRECTIONS) for name in ("path", "blocked")}
VARIABLES = ["air", *ATTRIBUTES["path"], *ATTRIBUTES["blocked"]]
RECORDS = RecordSchema(
    ATTRIBUTES, {"sharks": Collection("shark", 9, 3), "divers": Collection("diver", 24, 1)}
)
PARTS = {"UP": ("UP",), "DOWN": ("DOWN",), "LEFT": ("LEFT",), "UPLEFT": ("UP", "LEFT")}
CALLS = "\nlogit_UP = score(up)\nlogit_DOWN = score(down)\nlogit_LEFT = score(left)\n"
OTHER_LINES = "\nlogit_DOWN = 0\nlogit_LEFT = 0\n"


def parse_policy(text):
    return parse(text, VARIABLES, list(PARTS), records=RECORDS, parts=PARTS)


def make_states(count):
    generator = np.random.default_rng(0)
    rows = generator.integers(-3, 4, (count, 4, len(INSTANCE_COLUMNS))).astype(np.float32)
    rows[..., 0] = generator.random((count, 4)) < 0.6
    rows[0] = 0
    variables = generator.integers(-2, 3, (count, len(VARIABLES))).astype(np.float32)
    return np.hstack([variables, (rows * rows[..., :1]).reshape(count, -1)])


STATES = make_states(8)
TEMPLATES = [
    *("({} + {})", "({} - {})", "({} * {})", "({} < {})", "({} and {})", "({} or {})", "(-{})", "(not {})"),
    *("({} if {} else {})", "abs({})", "max({}, {})", "exp(-abs({}))", "({})**2"),
]


def generate_policy(seed, max_depth=2, extra_templates=()):
    generator = random.Random(seed)

    def write(atoms, records, depth=max_depth, templates=("kernel({}, {})",)):
        if records and generator.random() < 0.35:
            inner = [*atoms, *["s.ahead", "s.aside", "s.closing", "s.dy", "threat(s)"] * 2]
            text = f"{write(inner, [], depth)} for s in {generator.choice(records)}."
            text += generator.choice(["sharks", "divers"]) + generator.choice(
                ["", f" if {write(inner, [], 1)}"]
            )
            default = write(atoms, [], 0)
            return generator.choice(
                [f"sum({text})", *(f"{f}(({text}), default={default})" for f in ("min", "max"))]
            )
        if depth == 0:
            return generator.choice([*atoms, "air", "0.25", "-1.5", "right.path"])
        template = generator.choice([*TEMPLATES, *extra_templates, *templates])
        return template.format(*(write(atoms, records, depth - 1, templates) for _ in range(3)))

    return parse_policy(
        f"def kernel(a, b):\n    return {write(['a', 'b'], [], 1, ())}\n"
        f"def threat(each):\n    c = each.ahead - each.vx\n    return {write(['c'], [], 1)}\n"
        f"def total(objects, a):\n    return sum({write(['a', 's.ahead'], [], 1)} for s in objects)\n"
        "def halve(objects):\n    return total(objects, 0.5)\n"
        f"t = {write([], ['left'], 1)}\n"
        f"def cost(move, weight):\n    return {write(['weight', 'move.path'], ['move'], 1)}\n"
        "def score(move):\n"
        f"    local = {write(['move.path', 't'], [])}\n"
        f"    extra = cost(move, local) + cost(down, 2) + total(move.sharks, local) - halve(up.divers)\n"
        f"    return extra + {write(['local', 'move.blocked'], ['move', 'move', 'up'])}\n"
        f"logit_UP = score(up)\nlogit_DOWN = score(down) - cost(left, t)\n"
        f"logit_LEFT = {write(['t'], ['left'])}"
    )


def execute_text(text, state):
    scope = {"exp": math.exp, **RECORDS.build_namespace(VARIABLES, state)}
    exec(text, scope)
    up, down, left = (scope[f"logit_{action}"] for action in ("UP", "DOWN", "LEFT"))
    return [up, down, left, up + left]


def execute_export(policy, states):
    module = {}
    exec(to_python(policy), module)
    return [module["logits"](**RECORDS.build_namespace(VARIABLES, state)) for state in states]


@pytest.mark.parametrize("seed", range(40))
def test_the_text_and_its_inlined_lines_give_the_logits_in_python(seed):
    policy = generate_policy(seed)
    inlined = "\n".join(f"{name} = {TEXT.write(node)}" for name, node in policy.lines.items())
    assert (parse_policy(inlined).logits(STATES) == policy.logits(STATES)).all()
    for state, logits in zip(STATES, policy.logits(STATES), strict=True):
        assert execute_text(policy.text, state) == pytest.approx(logits)
        assert execute_text(inlined, state) == pytest.approx(logits)


@pytest.mark.parametrize("seed", range(40))
def test_all_evaluators_and_the_python_export_agree_even_on_undefined_values(seed):
    policy = generate_policy(seed, extra_templates=["({}/(air + {}))", "(air + {})**0.5"] * 2)
    expected, values = policy.logits(STATES), policy.trace(STATES)
    assert (policy.logits(STATES.reshape(4, 2, -1)).reshape(expected.shape) == expected).all()
    for name, node in policy.lines.items():
        assert np.all(evaluate(node, values) == values[name])
        assert np.all(CheckedEvaluator(values).evaluate(node) == values[name])
    for state, logits, exported in zip(STATES, expected, execute_export(policy, STATES), strict=True):
        assert (policy.logits(state) == logits).all()
        assert list(exported.values()) == pytest.approx(logits)


@pytest.mark.parametrize("seed", range(8))
def test_sympy_gives_the_same_logits(seed):
    policy = generate_policy(seed, max_depth=1)
    expressions = to_sympy(policy)
    rows = ["sharks_0", "sharks_1", "sharks_2", "divers_0"]
    names = [*VARIABLES, *(f"{row}_{column}" for row in rows for column in INSTANCE_COLUMNS)]
    for state in STATES[:3]:
        values = dict(zip(sympy.symbols(names, real=True), map(sympy.Rational, state.tolist()), strict=True))
        logits = [float(expression.xreplace(values)) for expression in expressions.values()]
        assert logits == pytest.approx(policy.logits(state))


def test_latex_has_the_functions_and_aggregates_of_the_text():
    policy = parse_policy(
        "def score(m):\n  n = sum(1 for s in m.sharks if s.ahead > 0)\n"
        "  return n + max((exp(s.dx) for s in m.divers), default=2)" + CALLS + "logit_UPLEFT = None"
    )
    rows = re.sub(
        r"\\(?:mathit|mathrm|text)\{([\w ]+)\}|\\left|\\right", r"\1", to_latex(policy)
    ).splitlines()
    assert [" ".join(row.split()) for row in (*rows[1:4], rows[-2])] == [
        r"score(m) &= n + \max((\exp(s.dx) for s \in m.divers), default 2) \\",
        r"where n &= \sum(1 for s \in m.sharks if s.ahead > 0) \\",
        r"logit_UP &= score(up) \\",
        "logit_UPLEFT &= None",
    ]


@pytest.mark.parametrize(
    ("formula", "terms", "number_count"),
    [
        ("4.9*exp(-m.path/18) + 8.3*exp(-m.path/66) - 3.3*exp(-m.path/50) - 1.9*m.blocked", 7, 7),
        ("2*max((exp(-s.ahead/13 - s.aside/70) for s in m.sharks if s.ahead > 0), default=0)", 5, 3),
        ("exp(air)", 2, 0),
        ("exp(air)*exp(m.path)", 4, 0),
        ("3*m.path**2", 1, 1),
        ("scale(m, 18)", 1, 1),
    ],
)
def test_a_function_counts_once_and_a_direction_is_free(formula, terms, number_count):
    policy = parse_policy(f"def scale(m, a): return 0*m.path\ndef score(m):\n  return {formula}{CALLS}")
    assert (policy.terms, policy.number_count) == (terms, number_count)


@pytest.mark.parametrize(
    ("body", "argument", "message"),
    [
        ("sum(1 for s in a)", "3", "takes a collection"),
        ("sum(1 for s in a)", "up", "takes a collection"),
        ("sum(1 for s in a)", "up.shark", "Unknown collection 'shark'.*sharks"),
        ("sum(1 for s in a) + a", "up.sharks", "'a' is a collection here"),
        ("sum(1 for s in a) + a.path", "up.sharks", "'a' is a collection here"),
        ("2*a", "up.sharks", "'a' is a collection here"),
    ],
)
def test_a_collection_is_passed_only_to_be_aggregated(body, argument, message):
    with pytest.raises(UserError, match=message):
        parse_policy(f"def count(a):\n  return {body}\nlogit_UP = count({argument}){OTHER_LINES}")


def test_lines_are_inlined_and_name_the_variables_and_collections():
    policy = parse_policy("def score(m):\n\treturn (\n2*m.path\n) + sum(s.dx for s in m.divers)" + CALLS)
    assert TEXT.write(policy.lines["logit_DOWN"]) == "2*path_down + sum(s.dx for s in down.divers)"
    assert TEXT.write(policy.lines["logit_UPLEFT"]) == "logit_UP + logit_LEFT"
    assert (policy.inputs, policy.collections) == (("path_up", "path_down", "path_left"), ("divers",))
    assert set(policy.trace(STATES)) == {*policy.inputs, "divers[]", *policy.lines}
    assert policy.logits(STATES[:0]).shape == (0, 4)


def test_only_selected_instances_are_counted_as_undefined():
    policy = parse_policy(
        "logit_UP = sum(1/s.ahead for s in up.sharks if s.ahead)\n"
        "logit_DOWN = sum(1/s.dx for s in up.divers)\nlogit_LEFT = 0"
    )
    policy.logits(make_states(50))
    expected_count = sum(state[24] == 1 and state[25] == 0 for state in make_states(50))
    assert policy.undefined_counts == {"logit_DOWN": expected_count}


@pytest.mark.parametrize("formula", ["exp(999*air)", "-2*sum(exp(999*s.dx) for s in up.sharks)"])
def test_an_overflowing_exp_saturates_in_the_export_too(formula):
    policy = parse_policy(f"logit_UP = {formula}{OTHER_LINES}")
    logits = policy.logits(STATES)[:, 0]
    assert abs(logits).max() == np.finfo(float).max
    assert policy.overflow_counts["logit_UP"]
    assert [each["UP"] for each in execute_export(policy, STATES)] == pytest.approx(logits)


@pytest.mark.parametrize("formula", ["-1", "-1e12", "-1e200*1e200"])
def test_an_omitted_action_is_never_played(formula):
    policy = parse_policy(f"logit_UP = None\nlogit_DOWN = {formula}\nlogit_LEFT = None\nlogit_UPLEFT = None")
    assert np.isfinite(policy.logits(STATES)).all()
    assert (policy.choose(STATES) == 1).all()
    assert (policy.choose(STATES[0]), policy.played_actions) == (1, ("DOWN",))
    assert list(to_sympy(policy)) == list(execute_export(policy, STATES)[0]) == ["DOWN"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f"logit_{action} = None\n" for action in PARTS), "leaves out every action"),
        ("logit_UP = None" + OTHER_LINES, "no line for logit_UPLEFT"),
    ],
)
def test_a_policy_without_enough_formulas_is_rejected(text, message):
    with pytest.raises(UserError, match=message):
        parse_policy(text)


@pytest.mark.parametrize(
    ("text", "position", "message"),
    [
        ("def f(m):\n    return m.pth\nt = f(up)", (2, 12), "Did you mean 'path'?"),
        ("def f(m):\n    return 1 + * 2", (2, 16), "cannot be read"),
        ("def f(a):\n    return f(a)", (2, 12), "Recursion"),
        ("def f(a):\n    return g(a)\ndef g(a): return a", (2, 12), "before its definition on line 3"),
        ("def f(a):\n    b = a", (2, 5), "ends with one 'return"),
        ("def f(a):\n    return a\n    b = a", (2, 5), "ends with one 'return"),
        ("def f(a):\nreturn a", (2, 1), "indent its body"),
        ("def f(a):\n    def g(b): return b", (2, 5), "outside any other function"),
        ("def f(a=1): return a", (1, 1), "defaults"),
        ("def f(air): return air", (1, 7), "reserved"),
        ("def f(a, a): return a", (1, 10), "defined twice"),
        ("def f(a): return a\nt = f(1, 2)", (2, 5), "f(a)"),
        ("def f(a): return a\nt = f", (2, 5), "Call it"),
        ("def f(a): return a\nt = f(up)", (1, 18), "not a number"),
        ("def f(m): return m.path\nt = f(air)", (2, 7), "takes a direction"),
        ("def f(m): return sum(1 for s in m.sharks)\nt = sum(f(up) for s in up.sharks)", (1, 18), "inside"),
        ("def f(a): return sum(a for s in up.sharks)\nt = f(sum(1 for s in up.divers))", (1, 18), "inside"),
        ("t = up", (1, 5), "not a number"),
        ("up = 1", (1, 1), "reserved"),
        ("exp = 1\nt = exp(1)", (1, 1), "reserved"),
        ("t = air.path", (1, 5), "not a direction"),
        ("t = up.sharks", (1, 5), "is a collection"),
        ("t = sum(1 for s in up.shark)", (1, 5), "Did you mean 'sharks'?"),
        ("t = sum(s.path for s in up.sharks)", (1, 9), "Unknown instance attribute"),
        ("t = sum(s for s in up.sharks)", (1, 9), "not a number"),
        ("t = sum(1 for s in sharks)", (1, 8), "move.sharks"),
        ("t = max(s.dx for s in up.sharks)", (1, 5), "default=0"),
        ("t = min(s.dx for s in up.sharks, default=0)", (1, 9), "min((s.ahead"),
        ("t = None", (1, 5), "leaves an action out"),
        ("logit_UP = None\nt = logit_UP", (2, 5), "is None"),
    ],
)
def test_an_error_reports_its_position_and_cause(text, position, message):
    with pytest.raises(UserError, match="line {}, column {}: .*{}".format(*position, re.escape(message))):
        parse_policy(text)


@pytest.mark.parametrize(
    ("body", "count"),
    [("{f}(a) + {f}(a)", 40), ("{f}(a + a)", 40), ("{f}(a)", 2000), ("abs({f}(abs(a)))", 40)],
)
def test_inlining_is_limited(body, count):
    functions = [f"def f{index + 1}(a): return {body.format(f=f'f{index}')}" for index in range(count)]
    with pytest.raises(UserError, match=f"line {count + 2}, .* inlined"):
        parse_policy("\n".join(["def f0(a): return a", *functions, f"t = f{count}(air)"]))


def test_a_task_without_records_keeps_their_names_and_names_the_option():
    assert parse("up = 1\nexp = 2\nsum = 3\nlogit_A = up + exp + sum", [], ["A"]).logits([])[0] == 6
    with pytest.raises(UserError, match="relational"):
        parse("logit_A = up.path", [], ["A"])
