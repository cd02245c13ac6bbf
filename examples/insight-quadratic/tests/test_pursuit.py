import torch
from insight_quadratic.symbolic import Formula


def test_a_product_of_two_variables_is_found_as_one_term():
    states = torch.randn(500, 4, generator=torch.Generator().manual_seed(0))
    logits = torch.stack([torch.zeros(500), 3 * states[:, 0] * states[:, 2]], 1)
    formula = Formula(states, logits, terms=1)
    assert formula.pairs.T.tolist() == [[1, 3]]
    assert torch.allclose(formula(states), logits, atol=0.05)
