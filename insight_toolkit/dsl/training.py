"""The two training algorithms, and `fit`, which runs either."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from madgrad import MADGRAD
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.options import Options
from insight_toolkit.dsl.examples import Examples, StepCallback
from insight_toolkit.dsl.merging import add_spare_symbols, merge_symbols
from insight_toolkit.dsl.models import PROBABILITY_FLOOR, Model, Recurrent
from insight_toolkit.dsl.perception import Perception
from insight_toolkit.dsl.restarts import restart_if_stalled
from insight_toolkit.dsl.rules import choose

STALL_CHECK_STEPS = (100, 200, 300, 400)
CONFIDENCE_MARGIN = 1e-4


class Exact(Options):
    """Maximizes the exact marginal likelihood of the targets, starting with spare symbols."""

    search_steps: int = Field(500, ge=1)
    """Batches with spare symbols. They are skipped when the rules are given or the perception is trained."""
    steps: int = Field(2500, ge=1)
    """Batches after the merge, over which the learning rates decay to zero."""
    batch: int = Field(64, ge=1)
    perception_rate: float = Field(2e-3, gt=0)
    rule_rate: float = Field(0.1, gt=0)
    spare: int = Field(3, ge=1)
    """Multiplies each perception's symbol count during the search."""
    balance: float = Field(1.0, ge=0)
    """The weight of the loss that keeps every symbol in use during the search."""
    sharpness: float = Field(0.3, ge=0)
    """The weight of the per-input entropy loss during the search."""
    tolerance: float = Field(0.0, ge=0)
    """Merge below the requested symbol count while a merge costs less than this, in nats per example."""

    def train(self, model: Model, examples: Examples, on_step: StepCallback) -> None:
        has_frozen_rules = any(rules.is_frozen for rules in model.input_tables)
        untrained = [
            each
            for each in model.distinct_perceptions
            if not (has_frozen_rules or each.is_frozen or each.trained)
        ]
        search_steps = self.search_steps if untrained else 0
        total = search_steps + self.steps
        if untrained:
            max_symbols = {perception: perception.symbols for perception in untrained}
            add_spare_symbols(model, untrained, self.spare)
            for step in self._optimize(model, examples, search_steps, clustered=untrained):
                on_step(step, total)
            merge_symbols(model, examples, max_symbols, self.tolerance)
        for step in self._optimize(model, examples, self.steps, clustered=[]):
            on_step(search_steps + step, total)

    def _optimize(
        self, model: Model, examples: Examples, steps: int, clustered: list[Perception]
    ) -> Iterator[int]:
        optimizer = torch.optim.Adam(_make_parameter_groups(model, self), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 1.0 if clustered else 0.0, steps)
        for step, batch in zip(range(1, steps + 1), examples.repeat_batches(self.batch), strict=False):
            symbols = model.perceive(batch.inputs)
            tables = [rules.probabilities() for rules in model.tables]
            loss = -model.compute_log_likelihood(symbols, tables, batch.targets).mean()
            for perception, each in zip(model.perceptions, symbols, strict=True):
                if perception in clustered:
                    loss = loss + self._compute_clustering_loss(each.flatten(0, -2)) / len(symbols)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if isinstance(model, Recurrent) and step in STALL_CHECK_STEPS:
                restart_if_stalled(model, examples)
            yield step

    def _compute_clustering_loss(self, probabilities: Tensor) -> Tensor:
        """Prevents collapse, in which a few symbols take all inputs and two classes share a symbol."""
        balance_loss = -(probabilities.mean(0) + PROBABILITY_FLOOR).log().mean()
        entropy = -(probabilities * (probabilities + PROBABILITY_FLOOR).log()).sum(1).mean()
        return self.balance * balance_loss + self.sharpness * entropy


class Published(Options):
    """The paper's epsilon-greedy algorithm. The defaults are the authors' settings for the sum."""

    epochs: int = Field(100, ge=1)
    batch: int = Field(128, ge=1)
    perception_rate: float = Field(1e-3, gt=0)
    rule_rate: float = Field(0.1164, gt=0)
    symbol_epsilon: float = Field(0.2807, ge=0, le=1)
    """The probability that an input takes a random symbol."""
    rule_epsilon: float = Field(0.1077, ge=0, le=1)
    """The probability that a cell takes a random symbol, for one batch."""

    def train(self, model: Model, examples: Examples, on_step: StepCallback) -> None:
        optimizer = MADGRAD(_make_parameter_groups(model, self))
        steps = self.epochs * examples.count_batches(self.batch)
        for step, batch in zip(range(steps), examples.repeat_batches(self.batch), strict=False):
            symbols = [choose(each, self.symbol_epsilon) for each in model.perceive(batch.inputs)]
            output = model.decide(symbols, self.rule_epsilon)
            correct = (output.symbol == batch.targets).to(output.confidence)
            confidence = output.confidence.clamp(CONFIDENCE_MARGIN, 1 - CONFIDENCE_MARGIN)
            loss = binary_cross_entropy(confidence, correct)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            on_step(step + 1, steps)


def _make_parameter_groups(model: Model, method: Exact | Published) -> list[dict[str, Any]]:
    return [
        {"params": model.perception.parameters(), "lr": method.perception_rate},
        {"params": model.table.parameters(), "lr": method.rule_rate},
    ]


def fit(
    model: Model,
    inputs: Sequence[Tensor],
    answers: Tensor,
    method: Exact | Published | None = None,
    on_step: StepCallback = lambda done, total: None,
) -> None:
    """Train `model` in place, on its own device. `torch.manual_seed` makes the result reproducible.

    Args:
        inputs: One tensor per perception, (examples, ...), or (examples, steps, ...) for `Recurrent`.
        answers: Integer targets, (examples,), or (examples, steps) with an emission table.
        method: The algorithm and its settings. The default is `Exact()`.

    Raises:
        UserError: If the data does not fit `model` or is not finite, or if `model` is frozen.
    """
    model.check_inputs(inputs)
    model.check_targets(inputs, answers)
    if not all(each.isfinite().all() for each in inputs if each.is_floating_point()):
        raise UserError("`inputs` contains NaN or infinite values.")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UserError("`model` has no trainable parameters: every perception and table is frozen.")
    examples = Examples([each.to(model.device) for each in inputs], answers.to(model.device).long())
    model.train()
    (method or Exact()).train(model, examples, on_step)
    model.eval()
    for perception in model.perceptions:
        perception.trained.fill_(True)
