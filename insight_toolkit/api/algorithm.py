"""The `algorithm` interface: learns from reward."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from insight_toolkit.common.options import Options


@dataclass(frozen=True)
class Rollout:
    """Consecutive steps of every environment. A reset takes no step, so every transition is real."""

    variables: Tensor
    """(steps + 1, environments, variables). The last row is the state that the next rollout starts from."""
    actions: Tensor
    """(steps, environments), indices into `Task.actions`."""
    rewards: Tensor
    """(steps, environments), transformed for learning."""
    terminated: Tensor
    """(steps, environments): the step ended a life or an episode, so no value is bootstrapped."""
    truncated: Tensor
    """(steps, environments): the step hit the time limit, so the value is that of `final_variables`."""
    final_variables: Tensor
    """(truncated.sum(), variables): the last state of each truncated episode, in row-major order."""
    look: Callable[[Tensor], Tensor] | None = None
    """Encodes the given rows again, during end-to-end training. Algorithms call `batch` instead."""

    def batch(self, rows: Tensor) -> Tensor:
        """Return the states at `rows` of the flattened steps, for one gradient step.

        During end-to-end training they are encoded again, so that the gradient reaches the backbone.
        """
        return self.look(rows) if self.look else self.variables.flatten(0, 1).index_select(0, rows)


ExtraLoss = Callable[[Tensor, Tensor], Tensor]
"""Takes a batch of variables and the actor's logits for them, and returns a scalar to add to the loss."""


def sample(logits: Tensor) -> Tensor:
    """Sample an action for each row from the softmax of `logits`, by the Gumbel-max trick."""
    return (logits - torch.empty_like(logits).exponential_().log_()).argmax(-1)


class AdvantageActor(ABC):
    """A student that has its own optimizer. Its trainer supplies advantages in place of gradient steps."""

    @abstractmethod
    def improve(self, variables: Tensor, actions: Tensor, advantages: Tensor, progress: float) -> None:
        """Learn from the `actions` (states,) that it sampled in `variables` (states, variables).

        `advantages` (states,) have the mean 0 and the variance 1.
        """


class ActorCritic(AdvantageActor):
    """An `AdvantageActor` whose trainer fits the actor's own critic in place of the algorithm's."""

    critic: nn.Module
    """Maps the result of `compute_critic_inputs` to values (..., 1)."""

    @abstractmethod
    def compute_critic_inputs(self, variables: Tensor) -> Tensor:
        """Return (states, critic inputs) for `variables` (states, variables). Learning does not change it."""


class Trainer(ABC):
    """Selects actions for one actor and trains it. `progress` runs from 0 to 1 over its training."""

    @abstractmethod
    def act(self, variables: Tensor, progress: float) -> Tensor:
        """Return an exploratory action index for each row of `variables` (environments, variables)."""

    @abstractmethod
    def update(
        self, rollout: Rollout, progress: float, extra_loss: ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        """Learn from the steps that `act` has just chosen, and return scalars to log, `loss` among them."""

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint needs beside the weights: by default, each optimizer attribute's state."""
        attributes = vars(self).items()
        return {
            name: value.state_dict() for name, value in attributes if isinstance(value, torch.optim.Optimizer)
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a `state` that `state_dict` returned."""
        for name in self.state_dict():
            getattr(self, name).load_state_dict(state[name])


class Algorithm(nn.Module, ABC):
    """Owns the neural actor and its value estimates. Built as `cls(options, task)`."""

    Options: ClassVar[type[Options]] = Options
    end_to_end: ClassVar[bool] = False
    """Whether it learns from `Rollout.batch` and supports `Task.features`, as `train.refine` requires."""
    relational: ClassVar[bool] = False
    """Whether it accepts states in which the instance columns of `Task.records` follow the variables."""

    @abstractmethod
    def forward(self, variables: Tensor) -> Tensor:
        """Return the neural actor's logits, (states, actions)."""

    @abstractmethod
    def trainer(self, extra: nn.Module) -> Trainer:
        """Return a trainer of the neural actor. It also steps `extra`, the module behind the extra loss."""

    @abstractmethod
    def student_trainer(self, student: nn.Module, learning_rate: float) -> Trainer:
        """Return a trainer of `student`, which maps variables to logits, from the learned value estimates."""
