import gzip
import struct

import pytest
import torch
from torch import nn

from insight_toolkit.common.errors import UserError
from insight_toolkit.dsl import Direct, Perception, Recurrent, Rules
from insight_toolkit.dsl.digits import evaluation
from insight_toolkit.dsl.digits.data import Digits, read_mnist
from insight_toolkit.dsl.digits.problems import ProblemSampler

IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
DIGIT = torch.arange(10)
DIGIT_LABELS = DIGIT.repeat(20)
DIGITS = Digits(torch.eye(10)[DIGIT_LABELS], DIGIT_LABELS)
PIXELS = (torch.arange(200 * 28 * 28) % 251).to(torch.uint8).view(200, 28, 28)


def encode_idx(values):
    return (
        struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape)
        + values.byte().numpy().tobytes()
    )


@pytest.fixture
def mnist(tmp_path):
    for split in ("train", "t10k"):
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(encode_idx(PIXELS))
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(encode_idx(DIGIT_LABELS))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        (IMAGES, bytes),
        (f"{IMAGES}.gz", gzip.compress),
        ("t10k-images.idx3-ubyte", bytes),
        (f"MNIST/raw/{IMAGES}", bytes),
        (f"{IMAGES}.gz", bytes),
        (IMAGES, gzip.compress),
        (f"mnist/{IMAGES}.gz", gzip.compress),
        (f"{IMAGES}/{IMAGES}", bytes),
        (f"archive/mnist/{IMAGES}", bytes),
    ],
)
def test_mnist_reads_the_same_however_it_was_unpacked(mnist, name, pack):
    (mnist / IMAGES).unlink()
    (mnist / name).parent.mkdir(parents=True, exist_ok=True)
    (mnist / name).write_bytes(pack(encode_idx(PIXELS)))
    test = read_mnist(mnist).test
    assert torch.equal(test.images, PIXELS)
    assert torch.equal(test.labels, DIGIT_LABELS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, None, "Found neither"),
        (IMAGES, b"", "ends within its header"),
        (IMAGES, encode_idx(PIXELS)[:-1], "length does not match"),
        (IMAGES, encode_idx(PIXELS) + b"\0", "length does not match"),
        (IMAGES, encode_idx(DIGIT_LABELS), "not an IDX file of 28 x 28 images"),
        (IMAGES, struct.pack(">4I", 0x803, 2**32 - 1, 28, 28), "outside the limit"),
        (f"{IMAGES}.gz", gzip.compress(encode_idx(PIXELS))[:-20], "corrupt"),
        (f"{IMAGES}.gz", gzip.compress(encode_idx(PIXELS))[:-8] + bytes(8), "CRC"),
        (f"{IMAGES}.gz", b"<html>Not found</html>", "not an IDX file"),
        (LABELS, encode_idx(DIGIT_LABELS[:150]), "200 images, but .* 150 labels"),
        (LABELS, encode_idx(DIGIT_LABELS + 1), "label 10"),
        (LABELS, encode_idx(DIGIT_LABELS.clamp(max=8)), "under 10 labels of 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_or_corrupt_file_is_named(mnist, name, content, message):
    (mnist / name.removesuffix(".gz")).unlink()
    if content is not None:
        (mnist / name).write_bytes(content)
    with pytest.raises(UserError, match=message) as error:
        read_mnist(mnist)
    assert name in str(error.value)


def test_two_datasets_below_the_directory_are_ambiguous(mnist):
    content = (mnist / IMAGES).read_bytes()
    (mnist / IMAGES).unlink()
    for name in ("digits", "fashion"):
        (mnist / name).mkdir()
        (mnist / name / IMAGES).write_bytes(content)
    with pytest.raises(UserError, match=r"both .*digits and .*fashion"):
        read_mnist(mnist)


def make_sampler(image_count=200):
    return ProblemSampler(DIGITS, image_count, torch.Generator().manual_seed(0))


def test_each_epoch_uses_every_image_once():
    assert (torch.cat(make_sampler(650).sample_sums().indices).bincount() == 3).all()


def test_minus_samples_each_pair_once():
    problems = make_sampler().sample_one_difference_per_pair()
    first, second = (DIGIT_LABELS[indices] for indices in problems.indices)
    assert (10 * first + second).tolist() == list(range(100))
    assert torch.equal(problems.targets - 9, first - second)


def test_long_sums_are_the_sums_of_their_numbers():
    problems = make_sampler().sample_multidigit_sums(5)
    powers = 10 ** torch.arange(6)
    first, second = (DIGIT_LABELS[indices] @ powers for indices in problems.indices)
    assert max(first.max(), second.max()) < 10**5
    assert torch.equal(problems.targets @ powers, first + second)


def make_permuted_perception(order):
    """Return an exact perception whose symbol s represents the digit `order[s]`."""
    perception = Perception(nn.Identity(), 10, 10)
    perception.head.load_state_dict({"weight": torch.eye(10)[order], "bias": torch.zeros(10)})
    return perception


def test_the_table_is_shown_in_digits_and_one_wrong_cell_counts():
    rows, columns = (DIGIT * 3) % 10, DIGIT.flip(0)
    table = rows[:, None] + columns
    table[1, 0] = 0
    result = evaluation.evaluate_sum(
        Direct([make_permuted_perception(rows), make_permuted_perception(columns)], Rules.given(table)),
        DIGITS,
    )
    assert (result.tables[0].cells != DIGIT[:, None] + DIGIT).nonzero().tolist() == [[3, 9]]
    assert result.accuracy == pytest.approx(0.99, abs=0.002)
    assert (result.symbol_accuracy, result.rules_correct) == (1, False)


def test_correct_rules_add_numbers_of_every_length():
    order = (DIGIT * 7) % 10
    sums = torch.arange(2)[:, None, None] + order[:, None] + order
    model = Recurrent(
        [make_permuted_perception(order)] * 2, Rules.given(sums // 10), Rules.given(sums % 10), start=0
    )
    result = evaluation.evaluate_multidigit(model, DIGITS)
    assert result.rules_correct
    assert list(result.details.values()) == [1, 1, 1, 1]
