"""Parallelized Q-networks (Gallici et al., 2024): Q(lambda), with no replay or target network."""

import copy

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_plugins.algorithms.gae import compute_advantages
from insight_plugins.algorithms.networks import Mlp
from insight_plugins.algorithms.optimization import AnnealedAdam, iterate_minibatches
from insight_plugins.algorithms.ppo import Ppo, make_student_trainer
from insight_toolkit import api


class Pqn(api.Algorithm):
    """The `pqn` algorithm. Its logits are scaled Q-values."""

    class Options(api.Options):
        width: int = Field(128, ge=4, le=4096)
        """Units in each of the two hidden layers."""
        learning_rate: float = Field(1.5e-3, gt=0)
        """The initial learning rate, which falls linearly to a tenth."""
        gamma: float = Field(0.99, gt=0, le=1)
        q_lambda: float = Field(0.8, ge=0, le=1)
        epochs: int = Field(3, ge=1, le=100)
        minibatches: int = Field(16, ge=1, le=1024)
        epsilon: float = Field(0.02, ge=0, le=1)
        """The final probability of a random action. It starts at 1."""
        exploring: float = Field(0.1, gt=0, le=1)
        """The fraction of training over which that probability falls."""
        sharpness: float = Field(2, gt=0)
        """The mean difference between a state's largest and smallest logit."""
        max_gradient_norm: float = Field(10, gt=0)

    end_to_end = relational = True
    gap: Tensor
    """The moving average of the difference between a state's largest and smallest Q-value."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self.options = options
        self.values = DuelingNetwork(Mlp(task, options.width, 1 + len(task.actions), output_gain=0.01))
        self.critic = copy.deepcopy(self.values.network)
        self.register_buffer("gap", torch.tensor(0.01))

    def forward(self, variables: Tensor) -> Tensor:
        return self.compute_logits(self.values(variables))

    def compute_logits(self, values: Tensor) -> Tensor:
        return (values - values.amax(-1, keepdim=True)) * (self.options.sharpness / self.gap)

    def trainer(self, extra: nn.Module) -> api.Trainer:
        return PqnTrainer(self, extra)

    def student_trainer(self, student: nn.Module, learning_rate: float) -> api.Trainer:
        """A formula is too small to represent Q-values, so PPO trains it, starting from the state values."""
        options = Ppo.Options(learning_rate=self.options.learning_rate, gamma=self.options.gamma)
        return make_student_trainer(options, student, learning_rate, self.critic)


class DuelingNetwork(nn.Module):
    """Computes Q-values as a state value plus zero-mean advantages (Wang et al., 2016)."""

    def __init__(self, network: Mlp) -> None:
        super().__init__()
        self.network = network

    def forward(self, variables: Tensor) -> Tensor:
        outputs = self.network(variables)
        advantages = outputs[..., 1:]
        return outputs[..., :1] + advantages - advantages.mean(-1, keepdim=True)


class PqnTrainer(api.Trainer):
    """Acts epsilon-greedily, and trains the Q-network of `algorithm` and the module `extra`."""

    def __init__(self, algorithm: Pqn, extra: nn.Module) -> None:
        self._algorithm, self._options = algorithm, algorithm.options
        rate = self._options.learning_rate
        modules = [(algorithm.values, rate), (extra, 4 * rate)]
        self._optimizer = AnnealedAdam(modules, 0.9, self._options.max_gradient_norm, eps=1e-8)

    def act(self, variables: Tensor, progress: float) -> Tensor:
        values = self._algorithm.values(variables)
        epsilon = max(self._options.epsilon, 1 - progress / self._options.exploring)
        greedy_actions = values.argmax(1)
        random_actions = torch.randint_like(greedy_actions, values.shape[1])
        return torch.where(torch.rand_like(values[:, 0]) < epsilon, random_actions, greedy_actions)

    def update(
        self, rollout: api.Rollout, progress: float, extra_loss: api.ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        algorithm, options, actions = self._algorithm, self._options, rollout.actions.view(-1, 1)
        with torch.no_grad():
            values = algorithm.values(rollout.variables)
            final_values = algorithm.values(rollout.final_variables).amax(1)
            targets = compute_q_targets(rollout, values, final_values, options.gamma, options.q_lambda)
            algorithm.gap.lerp_((values.amax(2) - values.amin(2)).mean() + 1e-6, 0.2)

        for rows, is_last_epoch in iterate_minibatches(rollout, options.epochs, options.minibatches):
            batch = rollout.batch(rows)
            values = algorithm.values(batch)
            loss = value_loss = F.mse_loss(values.gather(1, actions[rows])[:, 0], targets.view(-1)[rows])
            if extra_loss and is_last_epoch:
                loss = loss + extra_loss(batch, algorithm.compute_logits(values))
            self._optimizer.minimize_loss(loss, progress)
        # Any update may be the last, and the student's critic starts from these weights.
        algorithm.critic.load_state_dict(algorithm.values.network.state_dict())
        return {"loss": loss.detach(), "value_loss": value_loss.detach()}


def compute_q_targets(
    rollout: api.Rollout, values: Tensor, final_values: Tensor, gamma: float, q_lambda: float
) -> Tensor:
    """Map `values` (steps + 1, environments, actions) to Peng's Q(lambda) returns (steps, environments)."""
    max_values = values.amax(2)
    return max_values[:-1] + compute_advantages(rollout, max_values, final_values, gamma, q_lambda)
