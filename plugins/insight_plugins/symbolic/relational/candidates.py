"""Accumulates the evidence for each term that the policy does not have yet."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from insight_plugins.symbolic.relational.network import MAX_TERM_COUNT, RelationalNetwork
from insight_plugins.symbolic.relational.terms import DIRECTION_GROUPS, Shape

SHARED_PENALTY = 5
EVIDENCE_DECAY = 0.985
"""The weight of a rollout's evidence falls by this factor with each later rollout."""
MIN_NOVELTY = 0.02
"""A candidate is redundant unless this fraction of its variance is unexplained by the policy's terms."""
MIN_SQUARED_NORM = 0.1
"""A candidate is not added from a rollout in which it hardly ever applies."""


@dataclass(frozen=True)
class AddedTerm:
    row: int
    gradient: float
    """The sum of the mean gradients that it has missed."""


class CandidatePool(nn.Module):
    """A score test for every factor on every target, alone and times each factor that a term already has.

    A candidate's statistic is its policy gradient, less the part that the existing terms can follow, over
    that gradient's standard error. The buffers' rows are the targets, then both factors of each term.
    """

    gradients: Tensor
    variances: Tensor

    def __init__(self, network: RelationalNetwork, penalty: float, use_products: bool) -> None:
        super().__init__()
        shape = (len(network.targets) + 2 * MAX_TERM_COUNT, len(network.factors))
        self.register_buffer("gradients", torch.zeros(shape))
        self.register_buffer("variances", torch.zeros(shape))
        self._penalty, self._use_products = penalty, use_products

    def add_significant_term(
        self,
        network: RelationalNetwork,
        states: Tensor,
        logit_gradients: Tensor,
        basis: Tensor,
        advantages: Tensor,
    ) -> AddedTerm | None:
        """Add a rollout's evidence, and then the best candidate, if it outweighs its description length.

        The rows of `basis` (rank, states) are orthonormal, and span the existing terms' gradients.
        """
        target_count, rows = len(network.targets), network.rows
        terms, positions = ((network.factor_indices[rows] > 0) & self._use_products).nonzero().T
        parents = 2 * rows[terms] + positions
        pool_rows = torch.cat([torch.arange(target_count, device=rows.device), target_count + parents])

        by_target = network.outputs @ logit_gradients.T
        by_parent = (
            by_target[network.target_indices[rows[terms]]] * network.compute_factors(states)[terms, positions]
        )
        factors = network.evaluator.evaluate_library(states)
        scores = torch.einsum("pdn,fdn->npf", torch.cat([by_target, by_parent]), factors).flatten(1)
        projections = basis @ scores
        residuals = scores.addmm_(basis.T, projections, alpha=-1)
        squares = residuals.square()
        norms = squares.sum(0)
        is_novel = norms > MIN_NOVELTY * projections.square().sum(0) + MIN_SQUARED_NORM
        errors = (advantages - advantages @ basis.T @ basis) / len(states)
        gradients = EVIDENCE_DECAY * self.gradients[pool_rows].flatten() + errors @ residuals
        variances = EVIDENCE_DECAY**2 * self.variances[pool_rows].flatten() + errors.square() @ squares

        margins = gradients.square() / (variances + 1e-12) - self._get_penalties(network, parents).flatten()
        margin, best = margins.where(is_novel, -1).max(0)
        added = None
        if margin > 0 and len(rows) < MAX_TERM_COUNT:
            pool_row, factor_index = divmod(int(best), len(network.factors))
            parent = divmod(int(parents[pool_row - target_count]), 2) if pool_row >= target_count else None
            target_index = pool_row if parent is None else int(network.target_indices[parent[0]])
            added = AddedTerm(network.add_term(target_index, factor_index, parent), float(gradients[best]))
            # The new term accounts for the evidence of the candidates that resemble it.
            correlations = residuals[:, best] @ residuals / (norms * norms[best]).sqrt().clamp(min=1e-12)
            gradients = gradients * (1 - correlations.abs())
        self.gradients[pool_rows] = gradients.view(len(pool_rows), -1)
        self.variances[pool_rows] = variances.view(len(pool_rows), -1)
        unused = torch.cat([network.active.new_zeros(target_count), ~network.active.repeat_interleave(2)])
        self.gradients[unused] = self.variances[unused] = 0
        return added

    def _get_penalties(self, network: RelationalNetwork, parents: Tensor) -> Tensor:
        """Return the squared statistic that each candidate must exceed.

        A term of one factor that all directions share needs little. Any other must stand out among all its
        peers, so a term is split by direction only where play shows that the directions differ.
        """
        factor_count, shapes = len(network.factors), network.evaluator.shapes
        special = 2 * math.log(factor_count * len(network.targets))
        product = 2 * math.log(factor_count * (len(network.targets) + len(parents))) + 2
        bases = [
            special if target in DIRECTION_GROUPS and target else SHARED_PENALTY for target in network.targets
        ]
        firsts = torch.cat([parents.new_zeros(len(bases)), network.factor_indices.flatten()[parents]])
        penalties = torch.tensor(bases + [product] * len(parents), device=parents.device)
        penalties = (penalties + network.factor_sizes[firsts])[:, None] + network.factor_sizes
        indices = torch.arange(factor_count, device=parents.device)
        is_square = (firsts[:, None] == indices) & (indices > 0)
        has_two_fields = (shapes[firsts, None] == Shape.FIELD) & (shapes == Shape.FIELD)
        return (self._penalty * penalties).masked_fill(
            is_square | has_two_fields | ~network.allowed, math.inf
        )
