"""Policy text as a trainable torch module, and back."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from insight_toolkit.api.task import Task, Variable
from insight_toolkit.policy import LOGIT
from insight_toolkit.policy.builder import MAX_DIGITS
from insight_toolkit.policy.records import get_collection_key
from insight_toolkit.policy.source import PolicySource
from insight_toolkit.policy.tensor_evaluator import TensorEvaluator


class TrainablePolicy(nn.Module):
    """An `Actor` with the logits of `text`, whose numbers are trainable. Raises `UserError` for invalid text.

    Integer exponents are fixed, and so is 0 unless it is a factor, as in `0*x_ball`. A number in a function
    is shared by all calls. A threshold in an inequality gets the gradient of a sigmoid.

    Attributes:
        policy: The parsed `text`.
        offsets: (numbers,), the only parameter: each number's change relative to its size in `text`, so one
            learning rate suits all. A divisor is multiplied by `exp(offset)`, so it never reaches 0.
    """

    _initial_values: Tensor
    _divisor_mask: Tensor

    def __init__(self, text: str, task: Task) -> None:
        super().__init__()
        self.policy, self.source = task.parse(text), PolicySource(text)
        numbers = self.source.numbers
        # The parser resolves each number as a variable, under a name that nothing else has.
        prefix = "n"
        while prefix in text or any(name.startswith(prefix) for name in self.policy.variables):
            prefix += "_"
        self._names = [f"{prefix}{index}" for index in range(len(numbers))]
        edits = ((each.start, each.end, f"({name})") for each, name in zip(numbers, self._names, strict=True))
        variables = (*task.variables, *(Variable(name, "", "", "", 1.0) for name in self._names))
        self._lines = replace(task, variables=variables).parse(self.source.apply_edits(edits)).lines
        self._columns = [self.policy.variables.index(name) for name in self.policy.inputs]
        values = torch.tensor([number.value for number in numbers], dtype=torch.float64)
        divisor_mask = torch.tensor([number.is_divisor for number in numbers], dtype=torch.bool)
        self.register_buffer("_initial_values", values, persistent=False)
        self.register_buffer("_divisor_mask", divisor_mask, persistent=False)
        self.offsets = nn.Parameter(torch.zeros(len(numbers)))
        self.to(task.device)

    def compute_numbers(self, offsets: Tensor | None = None) -> Tensor:
        """Return the float64 numbers (..., numbers) for `offsets`, without the signs that precede them."""
        offsets, initial = (self.offsets if offsets is None else offsets).double(), self._initial_values
        scaled = initial * (offsets * self._divisor_mask).exp()
        return scaled.where(self._divisor_mask, initial + offsets * initial.where(initial != 0, 1))

    def forward(self, variables: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Map `variables` (..., `Task.input_count`) to logits (..., actions).

        `offsets` replaces the module's own. With the shape (states, numbers), one backward pass gives the
        gradient of every state.
        """
        states = variables.reshape(-1, variables.shape[-1])
        values = dict(zip(self.policy.inputs, states.T[self._columns].double(), strict=True))
        numbers = self.compute_numbers(offsets)
        values.update(zip(self._names, numbers.unbind(-1), strict=True))
        for name in self.policy.collections:
            rows = self.policy.records.collections[name].get_rows(states)  # type: ignore[arg-type]
            values[get_collection_key(name)] = torch.as_tensor(rows).permute(2, 1, 0).double()
        evaluator = TensorEvaluator(values, states.device)
        for name, node in self._lines.items():
            evaluator.add_line(name, node)
        outputs = [evaluator.values[LOGIT + action].expand(len(states)) for action in self.policy.actions]
        # The empty sum is 0. It lets `backward` run even if no logit depends on a number.
        logits = (torch.stack(outputs, 1) + numbers[..., :0].sum()).to(variables.dtype).nan_to_num()
        return logits.view(*variables.shape[:-1], len(outputs))

    def to_text(self, digits: int = MAX_DIGITS) -> str:
        """Return the text with the current numbers, rounded to `digits` significant digits.

        Names, layout and comments stay, as does the spelling of each number that has not changed.
        """
        pairs = enumerate(zip(self.compute_numbers().tolist(), self.source.numbers, strict=True))
        changed = {index: value for index, (value, number) in pairs if value != number.value}
        return self.source.replace_numbers(changed, digits)
