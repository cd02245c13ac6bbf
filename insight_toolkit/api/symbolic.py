"""The `symbolic` interface: distills the neural actor into policy text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

from torch import Tensor, nn

from insight_toolkit.common.options import Options

Actor = Callable[[Tensor], Tensor]
"""Maps variables (states, variables) to logits (states, actions)."""
PolicyComparator = Callable[[Sequence[str], int], list[int]]
"""Takes policy texts and a step budget, and returns the non-inferior indices, best first."""


class Coach(Protocol):
    """The trained neural actor and the environment, as a symbolic learner sees them in one round."""

    @property
    def steps(self) -> int:
        """This round's budget of environment steps."""

    @property
    def rounds_left(self) -> int:
        """The number of later rounds at this size. A long run repeats each round that was planned."""

    def teacher(self, variables: Tensor) -> Tensor:
        """Return the neural actor's logits (states, actions) for `variables` (states, variables)."""

    def visit(self, actor: Actor, steps: int) -> Tensor:
        """Sample actions from `actor`, and return the visited states, (about `steps`, variables)."""

    def reinforce(self, student: nn.Module, steps: int, learning_rate: float) -> Tensor:
        """Train `student`, an `Actor`, on reward with the run's algorithm, and return visited states."""

    def trial(
        self, policies: Sequence[str], steps: int, sticky: bool = False, starts: Sequence[int] | None = None
    ) -> list[list[float]]:
        """Divide new episodes of `steps` in all among greedy policy texts, and return each one's returns.

        With more policies than episodes, the last policies get none. `sticky` enables sticky actions.
        `starts` gives each policy one seed, below 2**31, for all of its episodes."""

    def select(self, policies: Sequence[str], steps: int) -> int:
        """Return the index of the policy text that plays best, by paired episodes of about `steps` in all."""


class SymbolicLearner(nn.Module, ABC):
    """Built as `cls(options, task)`. All state that persists between rounds belongs in its `state_dict`.

    A learner that is itself an `Actor` defines `forward`. It can then learn from reward in the train stage,
    and be its own teacher where the neural actor does not read variables.
    """

    Options: ClassVar[type[Options]] = Options
    relational: ClassVar[bool] = False
    """Whether it reads `Task.records`. Its states are then `Task.input_count` wide."""

    def loss(self, variables: Tensor, logits: Tensor, progress: float) -> Tensor:
        """Return the loss by which the neural actor's `logits` guide this learner while both train."""
        return logits.new_zeros(())

    def search(self, compare: PolicyComparator) -> None:
        """Try changes of structure on whole episodes. With `train.actor: symbolic` it runs a few times."""

    @abstractmethod
    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        """Return the term limit of each round of extraction, in order, to cover the requested `sizes`."""

    @abstractmethod
    def refine(self, coach: Coach, terms: int) -> str:
        """Run the next round, and return policy text of at most `terms` terms."""
