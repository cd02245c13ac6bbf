"""Perception functions: from raw inputs to symbols."""

from typing import Self

import torch
from torch import Tensor, nn

from insight_toolkit.common.errors import UserError

INFERENCE_BATCH_SIZE = 500


class Perception(nn.Module):
    """An `encoder` with output (inputs, `features`), followed by a linear classifier over `symbols`.

    It can be transferred to another model. `requires_grad_(False)` freezes it.
    """

    trained: Tensor
    """Whether `fit` has trained it. Further training then preserves its symbols."""

    def __init__(self, encoder: nn.Module, features: int, symbols: int) -> None:
        super().__init__()
        if features < 1 or symbols < 1:
            raise UserError(f"`features` and `symbols` must be at least 1, not {features} and {symbols}.")
        self.encoder = encoder
        self.head = nn.Linear(features, symbols)
        self.register_buffer("trained", torch.tensor(False))

    @property
    def symbols(self) -> int:
        return self.head.out_features

    @property
    def is_frozen(self) -> bool:
        return not any(parameter.requires_grad for parameter in self.parameters())

    def train(self, mode: bool = True) -> Self:
        # Batch statistics would otherwise drift in a perception that is frozen.
        return super().train(mode and not self.is_frozen)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return each symbol's probability, (inputs, symbols)."""
        features = self.encoder(inputs)
        if features.shape[1:] != (self.head.in_features,):
            raise UserError(
                f"The encoder returns features of shape {tuple(features.shape[1:])} for each input, "
                f"but `features` is {self.head.in_features}."
            )
        return self.head(features).softmax(-1)

    @torch.no_grad()
    def read(self, inputs: Tensor) -> Tensor:
        """Return the most probable symbol of each of `inputs`, (inputs,), on the perception's device."""
        was_training = self.training
        self.eval()
        symbols = [
            self(batch.to(self.trained.device)).argmax(-1) for batch in inputs.split(INFERENCE_BATCH_SIZE)
        ]
        self.train(was_training)
        return torch.cat(symbols)

    def resize(self, symbols: int) -> None:
        """Reinitialize the classifier with `symbols` outputs, keeping the encoder."""
        head = nn.Linear(self.head.in_features, symbols).to(self.head.weight)
        self.head = head.requires_grad_(self.head.weight.requires_grad)

    @torch.no_grad()
    def mix_symbols(self, mixture: Tensor) -> None:
        """Replace the classifier's rows by their weighted means. `mixture` is (new symbols, old symbols)."""
        weight, bias = mixture @ self.head.weight, mixture @ self.head.bias
        self.resize(len(mixture))
        self.head.weight.copy_(weight)
        self.head.bias.copy_(bias)
