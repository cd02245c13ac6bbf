"""Random restarts for recurrent rules such as parity, whose loss is flat except near the solution."""

import torch
from torch import Tensor, vmap

from insight_toolkit.dsl.examples import Examples
from insight_toolkit.dsl.merging import PSEUDOCOUNT
from insight_toolkit.dsl.models import Recurrent

MAX_RESTARTS, EM_ITERATIONS, EM_BATCH_SIZE = 48, 30, 512
MAX_ELEMENTS = 2**22
"""Bounds the largest tensor: large tables and long sequences get fewer restarts."""
STALL_LOSS_RATIO = 0.7
"""Training has stalled if the loss is above this fraction of the targets' entropy."""


def restart_if_stalled(model: Recurrent, examples: Examples) -> None:
    """If training has stalled, fit random tables by EM, and keep the best if it lowers the loss."""
    batch = next(examples.iterate_batches(EM_BATCH_SIZE))
    with torch.no_grad():
        symbols = model.perceive(batch.inputs)

    def compute_loss(tables: list[Tensor]) -> Tensor:
        return -model.compute_log_likelihood(symbols, tables, batch.targets).sum() / batch.targets.numel()

    def run_em_step(tables: list[Tensor]) -> list[Tensor]:
        counts = model.compute_expected_counts(symbols, tables, batch.targets)
        return [
            table if rules.is_frozen else (count + PSEUDOCOUNT) / (count + PSEUDOCOUNT).sum(-1, keepdim=True)
            for rules, table, count in zip(model.tables, tables, counts, strict=True)
        ]

    current_loss = compute_loss([rules.probabilities().detach() for rules in model.tables])
    target_entropy = torch.special.entr(batch.targets.flatten().bincount() / batch.targets.numel()).sum()
    if current_loss <= STALL_LOSS_RATIO * target_entropy:
        return
    element_count = symbols[0].shape[:2].numel() * model.transition.table.numel()
    restart_count = max(1, min(MAX_RESTARTS, MAX_ELEMENTS // element_count))
    weights = [rules.weights.detach().expand(restart_count, *rules.weights.shape) for rules in model.tables]
    tables = [
        (each if rules.is_frozen else 2 * torch.randn_like(each)).softmax(-1)
        for rules, each in zip(model.tables, weights, strict=True)
    ]
    for _ in range(EM_ITERATIONS):
        tables = vmap(run_em_step)(tables)
    best_loss, best_index = vmap(compute_loss)(tables).min(0)
    if best_loss < current_loss:
        for rules, table in zip(model.tables, tables, strict=True):
            if not rules.is_frozen:
                rules.weights.detach().copy_(table[best_index].log())
