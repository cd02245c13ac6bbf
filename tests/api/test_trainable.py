"""Policy text as a torch module, against the NumPy evaluator."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from insight_toolkit.api import Action, Task, UserError, Variable
from insight_toolkit.api.trainable import TrainablePolicy

RELATIONAL = runpy.run_path(str(Path(__file__).parents[1] / "policy/test_relational.py"))
TASK = Task(
    tuple(Variable(name, name, "", "", 1.0) for name in RELATIONAL["VARIABLES"]),
    tuple(Action(name, index, parts) for index, (name, parts) in enumerate(RELATIONAL["PARTS"].items())),
    torch.device("cpu"),
    records=RELATIONAL["RECORDS"],
)
STATES = torch.from_numpy(RELATIONAL["make_states"](32))
TEXT = """\
# A comment with the number 3.
def score(move):
    return (
        4.90*exp(-move.path/18)                                    # go towards pills
        - 3e-1*sum(s.ahead**2 for s in move.sharks if s.aside < 2)  # avoid sharks
    )

logit_UP = score(up) + 0*air
logit_DOWN = None
logit_LEFT = max(0, score(left) - 0.5)
"""


def make_formula(expression):
    return TrainablePolicy(f"logit_UP = {expression}\nlogit_DOWN = 0\nlogit_LEFT = 0", TASK)


def compute_gradient(formula):
    return torch.autograd.grad(formula(STATES)[:, 0].sum(), formula.offsets)[0]


@pytest.mark.parametrize("seed", range(25))
def test_random_policies_match_the_evaluator_before_and_after_their_numbers_change(seed):
    policy = RELATIONAL["generate_policy"](seed, extra_templates=("({} / (air + {}))", "(air*{})**0.5"))
    formula, states = TrainablePolicy(policy.text, TASK), STATES.double()
    assert formula.to_text() == policy.text
    np.testing.assert_allclose(formula(states).detach(), policy.logits(states), 1e-9, 1e-9)
    formula.offsets.data = 2 * torch.randn(
        len(formula.offsets), generator=torch.Generator().manual_seed(seed)
    )
    expected = TASK.parse(formula.to_text(17)).logits(states)
    np.testing.assert_allclose(formula(states).detach(), expected, 1e-9, 1e-9)
    assert compute_gradient(formula).isfinite().all()
    for line in formula.source.lines:
        assert TASK.parse(formula.source.remove_line(line)).statements.keys() == policy.statements.keys()


def test_to_text_changes_only_the_numbers_that_changed():
    formula = TrainablePolicy(TEXT, TASK)
    assert formula.compute_numbers().tolist() == [4.9, 18, 0.3, 2, 0, 0.5]
    formula.offsets.data = torch.tensor([0, -5, 0, 0, -1.25, 1])
    assert formula.to_text(3) == TEXT.replace("18", "0.121").replace("+ 0*", "- 1.25*").replace("0.5", "1")


def test_leading_axes_and_trailing_features_are_accepted():
    formula = TrainablePolicy(TEXT, TASK)
    extended = torch.cat([STATES, torch.ones(len(STATES), 3)], 1).unflatten(0, (4, 8))
    assert torch.equal(formula(extended).flatten(0, 1), formula(STATES))


def test_offsets_for_each_state_give_the_gradient_of_each_state():
    formula = make_formula("2*air + 3*exp(air/4)")
    offsets = torch.zeros(len(STATES), 3, requires_grad=True)
    formula(STATES, offsets)[:, 0].sum().backward()
    air = STATES[:, 0]
    kernel = 3 * (air / 4).exp()
    torch.testing.assert_close(offsets.grad, torch.stack([2 * air, kernel, -kernel * air / 4], 1))


@pytest.mark.parametrize(
    ("expression", "expected_sign"),
    [
        ("air < 0.9", 1),
        ("1 if air > 0.9 else 0", -1),
        ("1 if not (air > 0.9 or path_up == 7) else 0", 1),
        ("sum(1 for s in up.sharks if s.aside <= 0.9)", 1),
        ("air == 0.9", 0),
    ],
)
def test_a_threshold_has_the_gradient_of_a_sigmoid(expression, expected_sign):
    formula = make_formula(f"({expression}) + 0*air")
    assert compute_gradient(formula)[formula.compute_numbers() == 0.9].sign().item() == expected_sign


def test_adam_fits_a_coefficient_and_a_range():
    formula, target = (
        make_formula("-1*exp(-abs(air)/10)"),
        make_formula("2*exp(-abs(air)/3)")(STATES).detach(),
    )
    optimizer = torch.optim.Adam(formula.parameters(), 0.1)
    for _ in range(300):
        optimizer.zero_grad()
        (formula(STATES) - target).square().mean().backward()
        optimizer.step()
    assert formula.to_text(2).startswith("logit_UP = 2*exp(-abs(air)/3)\n")


def test_invalid_text_raises_the_error_of_the_parser():
    with pytest.raises(UserError, match="line 1, column 14"):
        make_formula("2*aire")
