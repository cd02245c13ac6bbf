"""Evaluates a trained model on the test images, and formats the result as text, JSON and a plot."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from insight_toolkit.dsl import Matching, Model, format_table, match_symbols
from insight_toolkit.dsl.digits.data import Digits
from insight_toolkit.dsl.digits.problems import MINUS_OFFSET, Problems, ProblemSampler

TEST_IMAGE_COUNT = 100_000
"""Ten epochs of MNIST's test set, because one contains only 333 sums of 15 digits."""
TEST_LENGTHS = (2, 4, 15, 1000)

DIGITS = torch.arange(10)
BITS = torch.arange(2)
COLUMN_SUMS = BITS[:, None, None] + DIGITS[:, None] + DIGITS


@dataclass(frozen=True)
class Table:
    """A learned rule table whose symbol axes are sorted by their matched digits."""

    title: str
    cells: Tensor
    labels: list[list[Any]]
    correct: bool

    def __str__(self) -> str:
        return f"{self.title}\n{format_table(self.cells, self.labels)}"


@dataclass(frozen=True)
class Result:
    accuracy: float
    matchings: list[Matching]
    """One for each distinct perception."""
    tables: list[Table]
    details: dict[str, float]
    """Additional accuracies, by name."""

    @property
    def symbol_accuracy(self) -> float:
        return sum(matching.accuracy for matching in self.matchings) / len(self.matchings)

    @property
    def rules_correct(self) -> bool:
        return all(table.correct for table in self.tables)


class Evaluator:
    """Classifies each test image once, and solves every problem from the cached symbols."""

    def __init__(self, model: Model, digits: Digits) -> None:
        self.model, self.digits = model, digits
        self.symbols = {each: each.read(digits.images) for each in model.distinct_perceptions}
        self.matchings = {
            each: match_symbols(symbols, digits.labels, each.symbols)
            for each, symbols in self.symbols.items()
        }

    def make_sampler(self) -> ProblemSampler:
        """Return a sampler with a fixed seed, so that every model is tested on the same problems."""
        return ProblemSampler(self.digits, TEST_IMAGE_COUNT, torch.Generator().manual_seed(0))

    def compute_correct_mask(self, problems: Problems) -> Tensor:
        pairs = zip(self.model.perceptions, problems.indices, strict=True)
        outputs = self.model.reason([self.symbols[each][indices] for each, indices in pairs])
        return outputs.cpu() == problems.targets

    def make_table(self, title: str, cells: Tensor, *expected: Tensor, state_name: str = "") -> Table:
        """`state_name` labels a recurrent table's first axis. `cells` is correct if it is in `expected`."""
        cells = cells.cpu()
        labels = [[f"{state_name} {state}" for state in range(len(cells))]] if state_name else []
        matchings = [self.matchings[perception] for perception in self.model.perceptions]
        for axis, matching in enumerate(matchings, len(labels)):
            cells = cells.index_select(axis, torch.tensor(matching.symbols))
        correct = any(torch.equal(cells, table) for table in expected)
        return Table(title, cells, [*labels, *(matching.labels for matching in matchings)], correct)

    def make_result(self, problems: Problems, table: Table) -> Result:
        accuracy = _compute_accuracy(self.compute_correct_mask(problems))
        return Result(accuracy, list(self.matchings.values()), [table], {})


def _compute_accuracy(correct_mask: Tensor) -> float:
    return int(correct_mask.sum()) / correct_mask.numel()


def evaluate_sum(model: Model, test: Digits) -> Result:
    evaluator = Evaluator(model, test)
    table = evaluator.make_table("row + column", model.tables[0].table, DIGITS[:, None] + DIGITS)
    return evaluator.make_result(evaluator.make_sampler().sample_sums(), table)


def evaluate_minus(model: Model, test: Digits) -> Result:
    evaluator = Evaluator(model, test)
    table = evaluator.make_table(
        "row - column", model.tables[0].table - MINUS_OFFSET, DIGITS[:, None] - DIGITS
    )
    return evaluator.make_result(evaluator.make_sampler().sample_differences(), table)


def evaluate_parity(model: Model, test: Digits) -> Result:
    """At even lengths, zeros and ones have equal parity, so rules that count either are correct."""
    evaluator = Evaluator(model, test.filter_below(2))
    ones = BITS[:, None] ^ BITS
    title = "The next state, by state and digit (at even lengths, it may count either the ones or the zeros)"
    table = evaluator.make_table(title, model.tables[0].table, ones, 1 - ones, state_name="state")
    return evaluator.make_result(evaluator.make_sampler().sample_parities(20), table)


def evaluate_multidigit(model: Model, test: Digits) -> Result:
    evaluator = Evaluator(model, test)
    masks = {
        length: evaluator.compute_correct_mask(evaluator.make_sampler().sample_multidigit_sums(length))
        for length in TEST_LENGTHS
    }
    *short, longest = TEST_LENGTHS
    details = {f"whole sums of {length} digits": _compute_accuracy(masks[length].all(1)) for length in short}
    details[f"each digit at {longest} digits"] = _compute_accuracy(masks[longest])
    tables = [
        evaluator.make_table("Output digit", model.tables[1].table, COLUMN_SUMS % 10, state_name="carry"),
        evaluator.make_table("Next carry", model.tables[0].table, COLUMN_SUMS // 10, state_name="carry"),
    ]
    return Result(
        _compute_accuracy(masks[short[0]].all(1)), list(evaluator.matchings.values()), tables, details
    )


def format_result(result: Result) -> str:
    counts = " and ".join(str(matching.confusion.shape[1]) for matching in result.matchings)
    fields = {
        "Accuracy": f"{result.accuracy:.2%}",
        **{f"  {name}": f"{value:.2%}" for name, value in result.details.items()},
        "Symbol accuracy": f"{result.symbol_accuracy:.2%}, matching {counts} symbols one to one with digits",
        "Rules": "correct in every cell" if result.rules_correct else "incorrect in at least one cell",
    }
    width = max(map(len, fields))
    lines = "\n".join(f"{name:<{width}}  {value}" for name, value in fields.items())
    return "\n\n".join([*map(str, result.tables), lines])


def serialize_result(result: Result) -> dict[str, Any]:
    return {
        "accuracy": result.accuracy,
        "details": result.details,
        "symbol_accuracy": result.symbol_accuracy,
        "symbols": [matching.confusion.shape[1] for matching in result.matchings],
        "rules_right": result.rules_correct,
        "tables": [
            {"title": table.title, "axes": table.labels, "cells": table.cells.tolist()}
            for table in result.tables
        ],
    }


def plot_confusion(result: Result) -> bytes:
    """Return a PNG with a panel for each perception. Matched symbols come first, in their digits' order."""
    figure = Figure(figsize=(5.5 * len(result.matchings), 5), layout="constrained")
    panels = figure.subplots(1, len(result.matchings), squeeze=False)[0]
    for axes, matching in zip(panels, result.matchings, strict=True):
        digits, symbols = matching.confusion.shape
        order = matching.symbols + [symbol for symbol in range(symbols) if symbol not in matching.symbols]
        counts = matching.confusion[:, order]
        axes.imshow(counts.numpy(), cmap="Blues", vmin=0)
        for digit, column in counts.nonzero().tolist():
            count = int(counts[digit, column])
            color = "white" if count > counts.max() / 2 else "black"
            axes.text(column, digit, str(count), ha="center", va="center", size=7, color=color)
        axes.set_xticks(range(symbols), map(str, order))
        axes.set_yticks(range(digits))
        axes.set(xlabel="Learned symbol", ylabel="Digit", title=f"Test images: {matching.accuracy:.2%} match")
    image = BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return image.getvalue()
