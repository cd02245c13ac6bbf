import copy
import re
from pathlib import Path

import pytest
import torch
from torch import nn

from insight_toolkit.common.errors import UserError
from insight_toolkit.dsl import Direct, Exact, Perception, Published, Recurrent, Rules, fit, match_symbols

SHORT_TRAINING = Exact(search_steps=150, steps=60, perception_rate=0.01)
VALUES = torch.arange(4)
SUMS = VALUES[:, None] + VALUES


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_noisy_inputs(values):
    return torch.eye(6)[values] + 0.1 * torch.randn(*values.shape, 6)


def make_perception(symbols):
    return Perception(nn.Sequential(nn.Linear(6, 24), nn.BatchNorm1d(24), nn.ReLU()), 24, symbols)


def learn_sums(model, method):
    a, b = torch.randint(4, (2, 2000))
    fit(model, [make_noisy_inputs(a), make_noisy_inputs(b)], a + b, method)
    return model


def get_matched_symbols(perception):
    values = VALUES.repeat(50)
    matching = match_symbols(perception.read(make_noisy_inputs(values)), values, perception.symbols)
    assert matching.accuracy > 0.99
    return matching.symbols


def get_sorted_table(model):
    rows, columns = map(get_matched_symbols, model.perceptions)
    return model.rules.table.cpu()[rows][:, columns]


@pytest.mark.parametrize(
    "method", [SHORT_TRAINING, Published(epochs=40, perception_rate=0.01)], ids=["exact", "published"]
)
def test_symbols_and_rules_are_learned_from_targets_only(method):
    model = learn_sums(Direct([make_perception(4)] * 2, Rules((4, 4), 7)), method)
    assert torch.equal(get_sorted_table(model), SUMS)


def test_a_tolerance_finds_how_many_symbols_there_are():
    model = Direct([make_perception(7), make_perception(7)], Rules((7, 7), 7))
    learn_sums(model, SHORT_TRAINING.model_copy(update={"tolerance": 0.05}))
    assert model.rules.inputs == (4, 4)
    assert torch.equal(get_sorted_table(model), SUMS)


def test_given_rules_are_frozen_and_determine_the_symbols():
    model = learn_sums(
        Direct([make_perception(4)] * 2, Rules.given(SUMS)), Exact(steps=150, perception_rate=0.01)
    )
    assert torch.equal(model.rules.table, SUMS)
    assert get_matched_symbols(model.perceptions[0]) == [0, 1, 2, 3]


@pytest.mark.parametrize("frozen", [True, False])
def test_a_transferred_perception_learns_new_rules_from_one_example_per_cell(frozen):
    transferred = learn_sums(Direct([make_perception(4)] * 2, Rules((4, 4), 7)), SHORT_TRAINING).perceptions[
        0
    ]
    symbols, before = get_matched_symbols(transferred), copy.deepcopy(transferred.state_dict())
    a, b = torch.cartesian_prod(VALUES, VALUES).T
    model = Direct([transferred.requires_grad_(not frozen)] * 2, Rules((4, 4), 10))
    fit(model, [make_noisy_inputs(a), make_noisy_inputs(b)], a * b, Exact(steps=150))
    assert torch.equal(get_sorted_table(model), VALUES[:, None] * VALUES)
    assert get_matched_symbols(transferred) == symbols
    assert all(torch.equal(value, transferred.state_dict()[name]) for name, value in before.items()) == frozen


def measure_parity_accuracy(device):
    bits = torch.randint(2, (2000, 4))
    model = Recurrent([make_perception(2)], Rules((2, 2), 2)).to(device)
    fit(
        model,
        [make_noisy_inputs(bits)],
        bits.sum(1) % 2,
        Exact(search_steps=320, steps=30, perception_rate=0.01),
    )
    bits = torch.randint(2, (200, 20))
    return (model([make_noisy_inputs(bits)]).cpu() == bits.sum(1) % 2).float().mean()


def test_parity_learned_on_short_sequences_holds_on_long_ones():
    assert measure_parity_accuracy("cpu") > 0.98


def test_training_is_reproducible_from_a_seed():
    def train_weights():
        torch.manual_seed(3)
        return learn_sums(
            Direct([make_perception(4)] * 2, Rules((4, 4), 7)), Exact(search_steps=5, steps=5)
        ).rules.weights

    assert torch.equal(train_weights(), train_weights())


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (torch.zeros(2, 6), torch.tensor([0, 1]), "a list of 2 tensors"),
        ([torch.zeros(2, 6), torch.zeros(3, 6)], torch.tensor([0, 1]), "equal numbers"),
        ([torch.zeros(0, 6)] * 2, torch.tensor([]), "at least one"),
        ([torch.zeros(2, 6)] * 2, torch.tensor([[0], [1]]), r"shape \(2,\)"),
        ([torch.zeros(2, 6)] * 2, torch.tensor([0, 7]), "from 0 to 6, not from 0 to 7"),
        ([torch.zeros(2, 6)] * 2, torch.tensor([0.0, 1.0]), "integers"),
        ([torch.full((2, 6), torch.nan)] * 2, torch.tensor([0, 1]), "NaN"),
    ],
)
def test_bad_examples_are_rejected_before_training(inputs, targets, message):
    with pytest.raises(UserError, match=message):
        fit(Direct([make_perception(4)] * 2, Rules((4, 4), 7)), inputs, targets)


@pytest.mark.slow
def test_the_example_in_the_docs_prints_what_the_docs_show(capsys):
    page = (Path(__file__).parents[2] / "docs" / "dsl.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert re.search(r"```text\n(.*?)```", page, re.S)[1] in capsys.readouterr().out


@pytest.mark.cuda
def test_both_forms_and_both_algorithms_learn_on_a_gpu(tmp_path):
    model = learn_sums(Direct([make_perception(4)] * 2, Rules((4, 4), 7)).cuda(), SHORT_TRAINING)
    assert all(value.is_cuda for value in model.state_dict().values())
    assert torch.equal(get_sorted_table(model), SUMS)
    model.save(tmp_path / "model")
    on_cpu = Direct([make_perception(4)] * 2, Rules((4, 4), 7))
    on_cpu.load(tmp_path / "model")
    assert torch.equal(get_sorted_table(on_cpu), SUMS)

    relearned = Direct([model.perceptions[0]] * 2, Rules((4, 4), 7)).cuda()
    assert torch.equal(get_sorted_table(learn_sums(relearned, Published(epochs=20))), SUMS)
    assert measure_parity_accuracy("cuda") > 0.98
