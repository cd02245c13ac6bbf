"""Proximal policy optimization (Schulman et al., 2017), with separate actor and critic networks."""

import random
from collections import deque
from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_plugins.algorithms.gae import compute_advantages
from insight_plugins.algorithms.networks import CompoundActionHead, Mlp
from insight_plugins.algorithms.optimization import AnnealedAdam, iterate_minibatches
from insight_toolkit import api

REPLAY_ROLLOUT_COUNT = 32
REPLAYED_ROLLOUT_COUNT = 3
"""An `ActorCritic`'s critic learns from each new rollout and this many of the `REPLAY_ROLLOUT_COUNT` last."""


class Ppo(api.Algorithm):
    """The `ppo` algorithm. Its critic is reused to train a symbolic actor."""

    class Options(api.Options):
        width: int = Field(128, ge=4, le=4096)
        """Units in each hidden layer: two over the variables, or one over a backbone's features."""
        compound: bool = True
        """Whether the logit of an action such as UPFIRE is the sum of its parts'."""
        learning_rate: float = Field(1e-3, gt=0)
        decay: float = Field(0.95, ge=0, le=1)
        """The fraction by which the learning rates fall, linearly, over training."""
        guided_learning_rate: float = Field(6e-3, gt=0)
        """The learning rate of the symbolic actor under neural guidance."""
        gamma: float = Field(0.99, gt=0, le=1)
        gae_lambda: float = Field(0.95, ge=0, le=1)
        student_gae_lambda: float = Field(0.95, ge=0, le=1)
        """`gae_lambda` for the symbolic actor."""
        clip: float = Field(0.2, gt=0)
        epochs: int = Field(6, ge=1, le=100)
        minibatches: int = Field(8, ge=1, le=1024)
        entropy: float = Field(0.005, ge=0)
        """The entropy coefficient of the neural actor."""
        student_entropy: float = Field(0.001, ge=0)
        """The entropy coefficient of the symbolic actor, which is evaluated greedily."""
        value_weight: float = Field(1, gt=0)
        max_gradient_norm: float = Field(0.5, gt=0)

    end_to_end = relational = True

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self.options = options
        self.actor = Mlp(task, options.width, len(task.actions), output_gain=0.01)
        if options.compound and any(len(action.parts) > 1 for action in task.actions):
            self.actor.layers.append(CompoundActionHead(task))
        self.critic = Mlp(task, options.width, 1, output_gain=0.1)

    def forward(self, variables: Tensor) -> Tensor:
        return self.actor(variables)

    def trainer(self, extra: nn.Module) -> api.Trainer:
        rate, guided_rate = self.options.learning_rate, self.options.guided_learning_rate
        return PpoTrainer(self.options, [(self.actor, rate), (self.critic, rate), (extra, guided_rate)])

    def student_trainer(self, student: nn.Module, learning_rate: float) -> api.Trainer:
        return make_student_trainer(self.options, student, learning_rate, self.critic)


def make_student_trainer(
    options: Ppo.Options, student: nn.Module, learning_rate: float, critic: nn.Module
) -> api.Trainer:
    """Return a trainer of `student` that uses the `student_*` options and fine-tunes `critic`."""
    overrides = {"entropy": options.student_entropy, "gae_lambda": options.student_gae_lambda}
    options = options.model_copy(update=overrides)
    if isinstance(student, api.ActorCritic):
        return ReplayCriticTrainer(options, student)
    trainer_class = CriticTrainer if isinstance(student, api.AdvantageActor) else PpoTrainer
    return trainer_class(options, [(student, learning_rate), (critic, options.learning_rate / 2)])


class PpoTrainer(api.Trainer):
    """`modules` holds the actor, the critic and any module behind the extra loss, with learning rates."""

    def __init__(self, options: Ppo.Options, modules: list[tuple[nn.Module, float]]) -> None:
        self._options = options
        (self._actor, _), (self._critic, _), *_ = modules
        self._optimizer = AnnealedAdam(modules, options.decay, options.max_gradient_norm)

    def act(self, variables: Tensor, progress: float) -> Tensor:
        return api.sample(self._actor(variables))

    @torch.no_grad()
    def _estimate_advantages(self, rollout: api.Rollout) -> tuple[Tensor, Tensor]:
        """Return the normalized advantages and the critic's targets, both flattened."""
        options, values = self._options, self._critic(rollout.variables)[..., 0]
        final_values = self._critic(rollout.final_variables)[:, 0]
        advantages = compute_advantages(rollout, values, final_values, options.gamma, options.gae_lambda)
        normalized = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return normalized.flatten(), (advantages + values[:-1]).flatten()

    def update(
        self, rollout: api.Rollout, progress: float, extra_loss: api.ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        options, actions = self._options, rollout.actions.view(1, -1)
        advantages, returns = self._estimate_advantages(rollout)
        with torch.no_grad():
            # Softmax over a short last dimension is slow on a CPU, so log_probs are (actions, states).
            log_probs = self._actor(rollout.variables[:-1].flatten(0, 1)).T.log_softmax(0)
            old_log_probs = log_probs.gather(0, actions)[0]

        for rows, is_last_epoch in iterate_minibatches(rollout, options.epochs, options.minibatches):
            batch = rollout.batch(rows)
            logits = self._actor(batch)
            log_probs = logits.T.log_softmax(0)
            ratios = (log_probs.gather(0, actions[:, rows])[0] - old_log_probs[rows]).exp()
            policy_loss = compute_clipped_loss(ratios, advantages[rows], options.clip)
            entropy = -(log_probs.exp() * log_probs).sum(0).mean()
            value_loss = F.mse_loss(self._critic(batch)[:, 0], returns[rows])
            loss = policy_loss - options.entropy * entropy + options.value_weight * value_loss
            if extra_loss and is_last_epoch:  # It is not clipped, so it applies once (INSIGHT, Algorithm 1).
                loss = loss + extra_loss(batch, logits)
            self._optimizer.minimize_loss(loss, progress)
        return {"entropy": entropy.detach(), "loss": loss.detach(), "value_loss": value_loss.detach()}


class CriticTrainer(PpoTrainer):
    """Trains only the critic, and hands its advantages to an `AdvantageActor`."""

    def update(
        self, rollout: api.Rollout, progress: float, extra_loss: api.ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        assert isinstance(self._actor, api.AdvantageActor)
        advantages, returns = self._estimate_advantages(rollout)
        self._actor.improve(
            rollout.variables[:-1].flatten(0, 1), rollout.actions.flatten(), advantages, progress
        )
        for rows, _ in iterate_minibatches(rollout, self._options.epochs, self._options.minibatches):
            loss = F.mse_loss(self._critic(rollout.batch(rows))[:, 0], returns[rows])
            self._optimizer.minimize_loss(loss, progress)
        return {"loss": loss.detach(), "value_loss": loss.detach()}


class ReplayCriticTrainer(PpoTrainer):
    """Fits the critic of an `ActorCritic` on recent rollouts, whose targets it computes again each time."""

    def __init__(self, options: Ppo.Options, student: api.ActorCritic) -> None:
        assert isinstance(student, nn.Module)
        self._options, self._student = options, student
        self._actor, self._critic = student, student.critic
        modules = [(student.critic, options.learning_rate)]
        self._optimizer = AnnealedAdam(modules, options.decay, options.max_gradient_norm)
        self._replay: deque[api.Rollout] = deque(maxlen=REPLAY_ROLLOUT_COUNT)

    def update(
        self, rollout: api.Rollout, progress: float, extra_loss: api.ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        states, student = rollout.variables.flatten(0, 1), self._student
        inputs = student.compute_critic_inputs(torch.cat([states, rollout.final_variables]))
        encoded = replace(
            rollout,
            variables=inputs[: len(states)].unflatten(0, rollout.variables.shape[:2]),
            final_variables=inputs[len(states) :],
        )
        actions = rollout.actions.flatten()
        student.improve(states[: len(actions)], actions, self._estimate_advantages(encoded)[0], progress)

        self._replay.append(encoded)
        rollouts = [encoded, *random.choices(self._replay, k=REPLAYED_ROLLOUT_COUNT)]
        inputs = torch.cat([each.variables[:-1].flatten(0, 1) for each in rollouts])
        returns = torch.cat([self._estimate_advantages(each)[1] for each in rollouts])
        for rows, _ in iterate_minibatches(rollout, self._options.epochs, self._options.minibatches):
            rows = rows + len(actions) * torch.randint_like(rows, len(rollouts))
            loss = F.mse_loss(self._critic(inputs.index_select(0, rows))[:, 0], returns[rows])
            self._optimizer.minimize_loss(loss, progress)
        return {"loss": loss.detach(), "value_loss": loss.detach()}


def compute_clipped_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Return the negative of the clipped surrogate objective (Schulman et al., 2017, equation 7)."""
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()
