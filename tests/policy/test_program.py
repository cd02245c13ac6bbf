import numpy as np
import pytest

from insight_toolkit.policy import parse

MAX_FLOAT = np.finfo(float).max


def parse_formula(formula):
    return parse(f"logit_A = {formula}\nlogit_B = 0", ["x", "y"], ["A", "B"])


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("0", 0),
        ("0*x + 0.0", 0),
        ("-0.56*x**2 - 0.38*x*y + 1.1", 3),
        ("x/2", 1),
        ("x/y", 2),
        ("x**0.5", 2),
        ("2*(x + y)", 3),
        ("(x + 1)*(y - 1)", 4),
        ("-(x + y)**2", 2),
        ("max(0, x - y)", 2),
        ("1 if x > 0.3 and not y else 0", 4),
    ],
)
def test_terms_are_numbers_variables_and_their_products(formula, terms):
    assert parse_formula(formula).terms == terms


@pytest.mark.parametrize("formula", ["1/x", "x/x", "x**-1", "y**0.5", "y**(1/3)", "1/x + y**0.5"])
def test_an_undefined_value_is_zero_and_is_counted_once_per_step(formula):
    policy = parse_formula(formula)
    assert policy.logits([0, -1]).tolist() == [0, 0]
    assert policy.logits([[0, -1], [1, 1], [0, -1]])[:, 0].astype(bool).tolist() == [False, True, False]
    assert (policy.undefined_counts, policy.overflow_counts, policy.step_count) == ({"logit_A": 3}, {}, 4)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("2**(-9000*y)", MAX_FLOAT),
        ("0.5*2**(-9000*y)", MAX_FLOAT / 2),
        ("(2*y)**9001", -MAX_FLOAT),
        ("1e200*1e200", MAX_FLOAT),
        ("1e300*y*1e300", -MAX_FLOAT),
        ("1e300/(1e-300*y)", -MAX_FLOAT),
        ("1e300*1e8 + 1e300*1e8", MAX_FLOAT),
        ("3 + 1e200*1e200*x", 3),
        ("3 + x*2**(-9000*y)", 3),
    ],
)
def test_overflow_saturates_and_is_counted(formula, expected):
    policy = parse_formula(formula)
    assert policy.logits([0, -1])[0] == expected
    assert policy.choose([[0, -1]] * 2).tolist() == [int(expected < 0)] * 2
    assert (policy.undefined_counts, policy.overflow_counts) == ({}, {"logit_A": 3})


@pytest.mark.parametrize(
    "formula", ["1/x if x else 0", "0 if x == 0 else 1/x", "x and 1/x", "not x or 1/x", "0 < x < 1/x"]
)
def test_a_branch_that_is_not_taken_is_not_counted(formula):
    policy = parse_formula(formula)
    policy.logits([[0, 0], [2, 0]])
    assert policy.describe_undefined_values() == []


def test_a_nonfinite_variable_is_counted_on_the_line_that_reads_it():
    policy = parse_formula("max(x, 1)")
    assert policy.logits([[np.nan, 0], [np.inf, 0], [2, np.nan]])[:, 0].tolist() == [1, MAX_FLOAT, 2]
    assert policy.undefined_counts == policy.overflow_counts == {"logit_A": 1}


def test_warnings_name_the_line_and_the_count_until_reset():
    text = "# comment\nt = x**0.5\nlogit_A = t\n\nlogit_B = 2**(9000*x)"
    policy = parse(text, ["x"], ["A", "B"], "run/policy.txt")
    policy.trace([-1])
    policy.choose([[-1], [-1], [0], [1]])
    undefined, overflow = policy.describe_undefined_values()
    assert undefined.startswith("run/policy.txt, line 2: 't' had an undefined value")
    assert "in 2 of 4 steps" in undefined
    assert overflow.startswith("run/policy.txt, line 5: 'logit_B' had an overflow in 1 of 4 steps")
    policy.reset_counts()
    assert policy.describe_undefined_values() == []


def test_division_by_zero_does_not_affect_other_summands():
    assert parse_formula("2 + y/x").logits([0, 1])[0] == 2


def test_comparisons_add_up_as_numbers():
    assert parse_formula("(x < 1) + (y < 1)").logits(np.zeros((2, 2)))[:, 0].tolist() == [2, 2]


@pytest.mark.parametrize("shape", [(), (0,), (1,), (1, 1), (4, 3)])
def test_leading_axes_are_kept(shape):
    values = np.random.default_rng(0).random((*shape, 2), dtype=np.float32)
    logits = parse_formula("x - y").logits(values)
    assert logits.shape == (*shape, 2)
    assert (logits[..., 0] == values[..., 0].astype(float) - values[..., 1]).all()


def test_a_tie_goes_to_the_first_action():
    assert parse_formula("x").choose([[0, 0], [-1, 0]]).tolist() == [0, 1]


def test_the_wrong_number_of_variables_is_an_error():
    with pytest.raises(ValueError, match="Expected 2 variables"):
        parse_formula("x").logits([1, 2, 3])
