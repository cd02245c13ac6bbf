import itertools

import pytest
import torch
from torch import nn

from insight_toolkit.common.errors import UserError
from insight_toolkit.dsl import (
    Choice,
    Direct,
    Perception,
    Recurrent,
    Rules,
    choose,
    format_table,
    match_symbols,
)

XOR = torch.tensor([[0, 1], [1, 0]])


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_perception(symbols):
    """Return a perception that maps a one-hot input to its index."""
    perception = Perception(nn.Identity(), symbols, symbols)
    perception.head.load_state_dict({"weight": 9 * torch.eye(symbols), "bias": torch.zeros(symbols)})
    return perception


def test_epsilon_greedy_explores_at_its_rate_and_reports_the_chosen_probability():
    probabilities = torch.tensor([0.1, 0.6, 0.2, 0.1]).expand(20_000, 4)
    assert (choose(probabilities).symbol == 1).all()
    choice = choose(probabilities, epsilon=0.4)
    assert choice.symbol.bincount() / 20_000 == pytest.approx([0.1, 0.7, 0.1, 0.1], abs=0.015)
    assert torch.equal(choice.confidence, probabilities[0][choice.symbol])


def test_only_the_minimum_confidence_receives_a_gradient():
    model = Direct([make_perception(2), make_perception(2)], Rules.given(XOR))
    confidences = torch.tensor([[0.9], [0.6]], requires_grad=True)
    output = model.decide(
        [Choice(torch.tensor([0]), confidences[0]), Choice(torch.tensor([1]), confidences[1])]
    )
    output.confidence.sum().backward()
    assert (output.symbol.item(), output.confidence.item()) == (1, pytest.approx(0.6))
    assert confidences.grad.tolist() == [[0], [1]]


def test_learned_rules_explore_and_given_rules_do_not():
    learned = Rules((30, 30), 5)
    assert (learned.choose(1.0).symbol != learned.table).float().mean() == pytest.approx(0.8, abs=0.05)
    assert torch.equal(Rules.given(learned.table).choose(1.0).symbol, learned.table)


def test_a_recurrent_model_carries_its_state_over_any_length():
    model = Recurrent([make_perception(2)], Rules.given(XOR), start=1)
    bits = torch.randint(2, (7, 301))
    assert torch.equal(model([torch.eye(2)[bits]]), (bits.sum(1) + 1) % 2)


def test_emission_reads_the_state_from_before_the_step():
    model = Recurrent(
        [make_perception(2)], Rules.given(XOR), Rules.given(torch.tensor([[0, 1], [2, 3]])), start=0
    )
    assert model([torch.eye(2)[torch.tensor([[1, 0, 1, 0]])]]).tolist() == [[1, 2, 3, 0]]


@pytest.mark.parametrize("emits", [False, True])
def test_the_recurrent_likelihood_is_the_sum_over_every_path(emits):
    model = Recurrent([make_perception(3)], Rules((2, 3), 2), Rules((2, 3), 4) if emits else None)
    tables = [rules.probabilities().detach() for rules in model.tables]
    symbols = torch.randn(1, 2, 3).softmax(-1)
    total = 0
    for first, middle, last, a, b in itertools.product(range(2), range(2), range(2), range(3), range(3)):
        probability = tables[-1][first] * symbols[0, 0, a] * symbols[0, 1, b]
        probability *= tables[0][first, a, middle] * tables[0][middle, b, last]
        total += probability * (tables[1][first, a, 3] * tables[1][middle, b, 0] if emits else last == 1)
    targets = torch.tensor([[3, 0]] if emits else [1])
    assert model.compute_log_likelihood([symbols], tables, targets).exp().item() == pytest.approx(
        float(total), rel=1e-4
    )
    counts = model.compute_expected_counts([symbols], tables, targets)
    assert [counts[0].sum().item(), counts[-1].sum().item()] == pytest.approx([2, 1], rel=1e-4)


def test_a_saved_model_loads_with_the_symbols_that_it_ended_with(tmp_path):
    saved = Direct([make_perception(3)] * 2, Rules((3, 3), 4))
    saved.save(tmp_path / "model")
    loaded = Direct([Perception(nn.Identity(), 3, 8)] * 2, Rules((8, 8), 4))
    loaded.load(tmp_path / "model")
    inputs = [torch.randn(50, 3), torch.randn(50, 3)]
    assert torch.equal(loaded(inputs), saved(inputs))


def test_loading_rejects_a_corrupt_file_and_another_model(tmp_path):
    Direct([make_perception(3)], Rules((3,), 2)).save(tmp_path / "model")
    with pytest.raises(UserError, match="other networks"):
        Direct([make_perception(4)], Rules((4,), 2)).load(tmp_path / "model")
    (tmp_path / "model").write_bytes(b"invalid")
    with pytest.raises(UserError, match="Cannot read"):
        Direct([make_perception(3)], Rules((3,), 2)).load(tmp_path / "model")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: Direct([make_perception(3), make_perception(2)], Rules((3, 3), 2)),
            r"input shape \(3, 3\).*needs \(3, 2\)",
        ),
        (lambda: Recurrent([make_perception(3)], Rules((3,), 2)), r"needs \(2, 3\)"),
        (lambda: Recurrent([make_perception(2)], Rules((2, 2), 2), start=2), "from 0 to 1"),
        (lambda: Rules((1000, 1000, 1000), 10), "4,194,304"),
        (lambda: Rules.given(torch.tensor([0.5])), "integers"),
        (lambda: Perception(nn.Identity(), 5, 2)(torch.zeros(1, 4)), r"shape \(4,\)"),
    ],
)
def test_incompatible_shapes_and_values_are_rejected(build, message):
    with pytest.raises(UserError, match=message):
        build()


def test_matching_is_one_to_one_even_when_two_labels_share_a_symbol():
    matching = match_symbols(torch.tensor([2, 2, 2, 2, 2, 0]), torch.tensor([0, 0, 0, 1, 1, 1]), 3)
    assert matching.symbols == [2, 0]
    assert matching.accuracy == 4 / 6


def test_tables_print_as_labelled_blocks():
    text = format_table(torch.tensor([[[0, 10]], [[2, 3]]]), [["off", "on"], ["r"], ["a", "b"]])
    assert text.split("\n\n")[0] == "off:\n   |  a  b\n---+------\n r |  0 10"
