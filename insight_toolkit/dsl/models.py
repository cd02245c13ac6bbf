"""Direct and recurrent compositions of perceptions and rule tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.func import grad

from insight_toolkit.common.errors import UserError
from insight_toolkit.dsl.perception import Perception
from insight_toolkit.dsl.rules import Choice, Rules, check_symbols, lookup_rule

PROBABILITY_FLOOR = 1e-8
"""Added to likelihoods, so that an impossible target has a finite loss."""


def joint(probabilities: Sequence[Tensor]) -> Tensor:
    """Map independent distributions (..., n_i) to their joint distribution (..., n_1 * n_2 * ...)."""
    return reduce(lambda a, b: (a[..., :, None] * b[..., None, :]).flatten(-2), probabilities)


class Model(nn.Module, ABC):
    """Takes one input tensor per entry of `perceptions`, in which a perception may occur several times."""

    batch_ndim = 1
    """The number of batch axes in each input."""

    def __init__(self, perceptions: Sequence[Perception], tables: Sequence[Rules], input_count: int) -> None:
        """The perceptions' symbols index the last axes of the first `input_count` tables."""
        super().__init__()
        if not perceptions:
            raise UserError("A model needs at least one perception.")
        self.perceptions = tuple(perceptions)
        self.tables = tuple(tables)
        self.input_tables = self.tables[:input_count]
        self.perception = nn.ModuleList(self.distinct_perceptions)
        self.table = nn.ModuleList(tables)

    @property
    def distinct_perceptions(self) -> list[Perception]:
        return list(dict.fromkeys(self.perceptions))

    @property
    def device(self) -> torch.device:
        return self.tables[0].weights.device

    @abstractmethod
    def decide(self, symbols: list[Choice], epsilon: float = 0.0) -> Choice:
        """Apply the rules to `symbols`. Each cell's output is sampled epsilon-greedily, once per call."""

    @abstractmethod
    def compute_log_likelihood(self, symbols: list[Tensor], tables: list[Tensor], targets: Tensor) -> Tensor:
        """Return log P(`targets`), (examples,), marginalized over the distributions of symbols and cells."""

    @abstractmethod
    def check_targets(self, inputs: Sequence[Tensor], targets: Tensor) -> None:
        """Raise `UserError` unless `targets` has the shape and the range of the model's outputs."""

    def compute_expected_counts(
        self, symbols: list[Tensor], tables: list[Tensor], targets: Tensor
    ) -> list[Tensor]:
        """Return each table's posterior output counts: d log-likelihood / d log-probability."""
        gradients = grad(lambda each: self.compute_log_likelihood(symbols, each, targets).sum())(tables)
        return [(table * gradient).clamp(min=0) for table, gradient in zip(tables, gradients, strict=True)]

    def perceive(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the symbol probabilities of each input, (*batch axes, symbols)."""
        return self._map_perceptions(inputs, lambda perception, batch: perception(batch))

    @torch.no_grad()
    def reason(self, symbols: Sequence[Tensor]) -> Tensor:
        """Return the greedy outputs for known `symbols`: one index tensor per perception."""
        return self.decide([Choice(each, torch.ones_like(each).float()) for each in symbols]).symbol

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the greedy outputs for `inputs`, of any number of examples."""
        self.check_inputs(inputs)
        return self.reason(self._map_perceptions(inputs, Perception.read))

    def get_axes(self, perception: Perception) -> list[int]:
        """Return the negative indices of the axes that `perception` indexes in an input table."""
        count = len(self.perceptions)
        return [index - count - 1 for index, each in enumerate(self.perceptions) if each is perception]

    def check_inputs(self, inputs: Sequence[Tensor]) -> None:
        if isinstance(inputs, Tensor) or len(inputs) != len(self.perceptions):
            raise UserError(
                f"`inputs` must be a list of {len(self.perceptions)} tensors, one per perception."
            )
        shapes = [tuple(each.shape[: self.batch_ndim]) for each in inputs]
        if len(set(shapes)) > 1 or len(shapes[0]) < self.batch_ndim or 0 in shapes[0]:
            axes = "examples" if self.batch_ndim == 1 else "examples and steps"
            raise UserError(f"`inputs` must contain equal numbers of {axes}, at least one, not {shapes}.")

    def save(self, path: str | Path) -> None:
        save_file({name: value.contiguous() for name, value in self.state_dict().items()}, path)

    def load(self, path: str | Path) -> None:
        """Load weights and symbol counts that `save` wrote. Raises `UserError` for another architecture."""
        try:
            state = load_file(path)
            for index, perception in enumerate(self.distinct_perceptions):
                perception.resize(len(state[f"perception.{index}.head.bias"]))
            for index, rules in enumerate(self.tables):
                rules.replace(state[f"table.{index}.weights"])
            self.load_state_dict(state)
        except (OSError, SafetensorError) as error:
            raise UserError(f"Cannot read the model {path}: {error}") from error
        except (KeyError, RuntimeError) as error:
            raise UserError(f"{path} was saved from a model with other networks or tables.") from error

    def _map_perceptions(
        self, inputs: Sequence[Tensor], function: Callable[[Perception, Tensor], Tensor]
    ) -> list[Tensor]:
        """Call each distinct perception once, on all of its inputs together."""
        results: dict[int, Tensor] = {}
        for perception in self.distinct_perceptions:
            indices = [index for index, each in enumerate(self.perceptions) if each is perception]
            stacked = torch.stack([inputs[index] for index in indices])
            batch_shape = stacked.shape[: self.batch_ndim + 1]
            outputs = function(perception, stacked.flatten(0, self.batch_ndim))
            results.update(zip(indices, outputs.unflatten(0, batch_shape), strict=True))
        return [results[index] for index in range(len(inputs))]

    def _check_axes(self, name: str, rules: Rules, *state_axes: int) -> None:
        expected = (*state_axes, *(perception.symbols for perception in self.perceptions))
        if rules.inputs != expected:
            raise UserError(f"`{name}` has input shape {rules.inputs}, but this model needs {expected}.")


def _check_targets(targets: Tensor, shape: torch.Size, count: int) -> None:
    if targets.shape != shape:
        raise UserError(f"`answers` must have shape {tuple(shape)}, not {tuple(targets.shape)}.")
    check_symbols(targets, count, "`answers`")


class Direct(Model):
    """`answer = rules[symbol_1, ..., symbol_n]`. Inputs are (examples, ...), and targets (examples,)."""

    def __init__(self, perceptions: Sequence[Perception], rules: Rules) -> None:
        super().__init__(perceptions, [rules], input_count=1)
        self._check_axes("rules", rules)

    @property
    def rules(self) -> Rules:
        return self.tables[0]

    def decide(self, symbols: list[Choice], epsilon: float = 0.0) -> Choice:
        return lookup_rule(self.rules.choose(epsilon), symbols)

    def compute_log_likelihood(self, symbols: list[Tensor], tables: list[Tensor], targets: Tensor) -> Tensor:
        outputs = joint(symbols) @ tables[0].flatten(0, -2)
        return (outputs.gather(1, targets[:, None])[:, 0] + PROBABILITY_FLOOR).log()

    def check_targets(self, inputs: Sequence[Tensor], targets: Tensor) -> None:
        _check_targets(targets, inputs[0].shape[:1], self.rules.outputs)


class Recurrent(Model):
    """`state = transition[state, symbol_1, ..., symbol_n]` at each step. Inputs are (examples, steps, ...).

    The answer is the last state, (examples,). With `emission`, it is `emission[state, symbol_1, ...]` at
    every step, (examples, steps). The first state is `start`, or is learned when that is None.
    """

    batch_ndim = 2

    def __init__(
        self,
        perceptions: Sequence[Perception],
        transition: Rules,
        emission: Rules | None = None,
        start: int | None = None,
    ) -> None:
        states = transition.outputs
        initial = Rules((), states) if start is None else Rules.given(torch.tensor(start), states)
        input_tables = [transition] if emission is None else [transition, emission]
        super().__init__(perceptions, [*input_tables, initial], len(input_tables))
        for name, rules in zip(("transition", "emission"), input_tables, strict=False):
            self._check_axes(name, rules, states)

    @property
    def transition(self) -> Rules:
        return self.tables[0]

    @property
    def emission(self) -> Rules | None:
        return self.input_tables[1] if len(self.input_tables) > 1 else None

    @property
    def start(self) -> Rules:
        return self.tables[-1]

    def decide(self, symbols: list[Choice], epsilon: float = 0.0) -> Choice:
        examples, steps = symbols[0].symbol.shape
        transition = self.transition.choose(epsilon)
        state = Choice(*(part.expand(examples) for part in self.start.choose(epsilon)))
        states = []
        for step in range(steps):
            states.append(state)
            state = lookup_rule(transition, [state, *(each.select(slice(None), step) for each in symbols)])
        if self.emission is None:
            return state
        previous_states = Choice(*(torch.stack(part, 1) for part in zip(*states, strict=True)))
        return lookup_rule(self.emission.choose(epsilon), [previous_states, *symbols])

    def compute_log_likelihood(self, symbols: list[Tensor], tables: list[Tensor], targets: Tensor) -> Tensor:
        """The forward algorithm of hidden Markov models, normalized at each step."""
        cells = joint(symbols)
        weights = cells[:, :, None].expand(-1, -1, self.transition.outputs, -1)
        if self.emission is not None:
            emission_by_target = tables[1].flatten(1, -2).permute(2, 0, 1)
            weights = weights * emission_by_target.index_select(0, targets.flatten()).unflatten(
                0, targets.shape
            )
        transitions = torch.einsum("ntsc,scz->tnsz", weights, tables[0].flatten(1, -2))
        belief, log_likelihood = tables[-1].expand(len(cells), -1), cells.new_zeros(len(cells))
        for transition in transitions:
            belief = (belief[:, :, None] * transition).sum(1) + PROBABILITY_FLOOR
            mass = belief.sum(1, keepdim=True)
            belief, log_likelihood = belief / mass, log_likelihood + mass[:, 0].log()
        if self.emission is None:
            log_likelihood = log_likelihood + belief.gather(1, targets[:, None])[:, 0].log()
        return log_likelihood

    def check_targets(self, inputs: Sequence[Tensor], targets: Tensor) -> None:
        axes = 1 if self.emission is None else 2
        _check_targets(targets, inputs[0].shape[:axes], self.input_tables[-1].outputs)
