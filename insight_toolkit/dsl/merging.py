"""Spare symbols: added before training, so that no two classes share a symbol, and merged afterwards."""

import itertools

import torch
from torch import Tensor
from torch.special import xlogy

from insight_toolkit.dsl.examples import Examples
from insight_toolkit.dsl.models import Model
from insight_toolkit.dsl.perception import Perception
from insight_toolkit.dsl.rules import Rules

COUNT_BATCH_SIZE, MAX_COUNT_BATCHES = 256, 40
PSEUDOCOUNT = 0.01
"""Additive smoothing of each cell's output counts, so that no output has probability 0."""


def add_spare_symbols(model: Model, perceptions: list[Perception], factor: int) -> None:
    """Multiply the symbol counts of `perceptions` by `factor`, and reinitialize the input tables."""
    sizes = [each.symbols * (factor if each in perceptions else 1) for each in model.perceptions]
    resized_tables = [
        Rules((*rules.inputs[: -len(sizes)], *sizes), rules.outputs) for rules in model.input_tables
    ]
    for rules, resized in zip(model.input_tables, resized_tables, strict=True):
        rules.replace(0.1 * resized.weights.detach())
    for perception in perceptions:
        perception.resize(perception.symbols * factor)


def merge_symbols(
    model: Model, examples: Examples, max_symbols: dict[Perception, int], tolerance: float
) -> None:
    """Merge symbols greedily down to `max_symbols`, then while the cost is below `tolerance` nats/example."""
    counts = _accumulate_counts(model, examples)
    total = float(counts[0].sum())
    for perception, limit in max_symbols.items():
        axes = model.get_axes(perception)
        # (remaining symbols, original symbols): the count of each original symbol in each merged one.
        groups = torch.diag(counts[0].movedim(axes[0], 0).flatten(1).sum(1) + PSEUDOCOUNT)
        while len(groups) > 1:
            costs = sum(
                (_compute_merge_costs(table, axis) for table in counts for axis in axes), torch.zeros(())
            )
            kept, removed = sorted(divmod(int(costs.argmin()), len(groups)))
            if len(groups) <= limit and costs[kept, removed].clamp(min=0) >= tolerance * total:
                break
            groups = _merge_entries(groups, 0, kept, removed)
            for axis in axes:
                counts = [_merge_entries(table, axis, kept, removed) for table in counts]
        perception.mix_symbols((groups / groups.sum(1, keepdim=True)).to(perception.head.weight))
    for rules, table in zip(model.input_tables, counts, strict=True):
        rules.replace((table + PSEUDOCOUNT).log())


def _accumulate_counts(model: Model, examples: Examples) -> list[Tensor]:
    tables = [rules.probabilities().detach() for rules in model.tables]
    totals = [torch.zeros(rules.weights.shape) for rules in model.input_tables]
    model.eval()
    for batch in itertools.islice(examples.iterate_batches(COUNT_BATCH_SIZE), MAX_COUNT_BATCHES):
        with torch.no_grad():
            symbols = model.perceive(batch.inputs)
        counts = model.compute_expected_counts(symbols, tables, batch.targets)
        totals = [total + count.cpu() for total, count in zip(totals, counts, strict=False)]
    model.train()
    return totals


def _compute_merge_costs(counts: Tensor, axis: int) -> Tensor:
    """Return the log-likelihood lost by merging each pair of entries along `axis`."""

    def compute_entropy(cells: Tensor) -> Tensor:
        totals = cells.sum(-1)
        return (xlogy(totals, totals) - xlogy(cells, cells).sum(-1)).sum(-1)

    rows = counts.movedim(axis, 0).reshape(counts.shape[axis], -1, counts.shape[-1])
    separate = compute_entropy(rows)
    merged = torch.stack([compute_entropy(rows + row) for row in rows])
    return (merged - separate - separate[:, None]).fill_diagonal_(torch.inf)


def _merge_entries(values: Tensor, axis: int, kept: int, removed: int) -> Tensor:
    rows = list(values.unbind(axis))
    rows[kept] = rows[kept] + rows.pop(removed)
    return torch.stack(rows, axis)
