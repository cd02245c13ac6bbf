"""Gives a symbolic learner access to the teacher and the environment."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from insight_toolkit.api import Actor, AdvantageActor, Algorithm, Rollout, Task, sample
from insight_toolkit.common.errors import DivergenceError
from insight_toolkit.rollouts.collector import RolloutCollector
from insight_toolkit.rollouts.evaluation import EpisodeEvaluator, make_per_episode_selector
from insight_toolkit.training.selection import compare_policy_texts

RETAINED_ROLLOUT_COUNT = 16
"""`reinforce` returns the states of this many of its last rollouts, which bounds its memory."""
TRIAL_EPISODE_COUNTS = {False: 16, True: 48}
"""The number of episodes in a trial, without sticky actions and with them."""


class VariablesOnlyActor(nn.Module):
    """Passes `actor` the variables of each state, without the backbone features that may follow them."""

    def __init__(self, actor: nn.Module, task: Task) -> None:
        super().__init__()
        self.actor = actor
        self._variable_count = task.input_count

    def forward(self, states: Tensor) -> Tensor:
        return self.actor(states[..., : self._variable_count])


def hide_backbone_features(actor: nn.Module, task: Task) -> nn.Module:
    """Make `actor` accept an algorithm's states. An `AdvantageActor` ignores extra columns itself."""
    return actor if isinstance(actor, AdvantageActor) else VariablesOnlyActor(actor, task)


class DistillationContext:
    """Implements `api.Coach`, with a budget of `steps` a round. `on_steps` receives each count of steps."""

    def __init__(
        self,
        task: Task,
        collector: RolloutCollector,
        evaluator: EpisodeEvaluator,
        algorithm: Algorithm,
        teacher: Actor,
        steps: int,
        sticky_probability: float,
        trial_sticky_probability: float,
        on_steps: Callable[[int], None],
    ) -> None:
        self.steps, self.rounds_left = steps, 0
        self._task, self._collector, self._evaluator = task, collector, evaluator
        self._algorithm, self._teacher = algorithm, teacher
        self._sticky_probability, self._trial_sticky_probability = (
            sticky_probability,
            trial_sticky_probability,
        )
        self._on_steps = on_steps

    @torch.no_grad()
    def teacher(self, variables: Tensor) -> Tensor:
        return self._teacher(variables)

    def visit(self, actor: Actor, steps: int) -> Tensor:
        def act(states: Tensor, progress: float) -> Tensor:
            return sample(actor(states[:, : self._task.input_count]))

        return torch.cat([self._get_variables(rollout) for rollout, _ in self._collect_rollouts(act, steps)])

    def reinforce(self, student: nn.Module, steps: int, learning_rate: float) -> Tensor:
        trainer = self._algorithm.student_trainer(hide_backbone_features(student, self._task), learning_rate)
        states: deque[Tensor] = deque(maxlen=RETAINED_ROLLOUT_COUNT)
        for rollout, progress in self._collect_rollouts(trainer.act, steps):
            if not trainer.update(rollout, progress)["loss"].isfinite():
                raise DivergenceError("extract")
            states.append(self._get_variables(rollout))
        return torch.cat(list(states))

    def trial(
        self, policies: Sequence[str], steps: int, sticky: bool = False, starts: Sequence[int] | None = None
    ) -> list[list[float]]:
        episode_count = TRIAL_EPISODE_COUNTS[sticky]
        shares = np.array_split(np.arange(episode_count), len(policies))
        policy_indices = np.repeat(np.arange(len(policies)), [len(episodes) for episodes in shares])
        returns = self._evaluator.run_episodes(
            make_per_episode_selector([self._task.parse(text) for text in policies], policy_indices),
            np.random.randint(2**31, size=episode_count)
            if starts is None
            else np.array(starts)[policy_indices],
            self._trial_sticky_probability * sticky,
            max_episode_steps=max(1, steps // episode_count),
        )
        self._on_steps(steps)
        return [returns[episodes].tolist() for episodes in shares]

    def select(self, policies: Sequence[str], steps: int) -> int:
        best_index, *_ = compare_policy_texts(
            self._evaluator, self._task, self._sticky_probability, policies, steps
        )
        self._on_steps(steps)
        return best_index

    def _get_variables(self, rollout: Rollout) -> Tensor:
        return rollout.variables[1:, :, : self._task.input_count].flatten(0, 1)

    def _collect_rollouts(self, act: Callable[..., Tensor], steps: int) -> Iterator[tuple[Rollout, float]]:
        count = max(1, round(steps / self._collector.steps_per_rollout))
        for index in range(count):
            yield self._collector.collect_rollout(partial(act, progress=index / count)), index / count
            self._on_steps(self._collector.steps_per_rollout)
