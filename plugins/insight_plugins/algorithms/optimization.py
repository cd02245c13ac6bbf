"""The optimizer and the minibatch order that the algorithms share."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from insight_toolkit import api


class AnnealedAdam(torch.optim.Adam):
    """Adam over pairs of a module and its initial learning rate, which falls linearly by `decay_fraction`.

    `max_gradient_norm` clips the gradient of the first module only.
    """

    def __init__(
        self,
        modules: Sequence[tuple[nn.Module, float]],
        decay_fraction: float,
        max_gradient_norm: float,
        eps: float = 1e-5,
    ) -> None:
        groups = [{"params": list(module.parameters()), "initial_lr": rate} for module, rate in modules]
        super().__init__(groups, eps=eps, fused=True)
        self._decay_fraction, self._max_gradient_norm = decay_fraction, max_gradient_norm

    def minimize_loss(self, loss: Tensor, progress: float) -> None:
        """Take one gradient step on `loss`, with the learning rates for `progress` from 0 to 1."""
        self.zero_grad()
        loss.backward()
        for group in self.param_groups:
            group["lr"] = group["initial_lr"] * (1 - self._decay_fraction * progress)
        nn.utils.clip_grad_norm_(self.param_groups[0]["params"], self._max_gradient_norm, foreach=True)
        self.step()


def iterate_minibatches(
    rollout: api.Rollout, epoch_count: int, minibatch_count: int
) -> Iterator[tuple[Tensor, bool]]:
    """Yield the row indices of each minibatch, and whether it is in the last epoch."""
    for epoch in range(1, epoch_count + 1):
        order = torch.randperm(rollout.actions.numel(), device=rollout.actions.device)
        yield from ((rows, epoch == epoch_count) for rows in order.chunk(minibatch_count))
