"""An algorithm: advantage actor-critic, with one pass over each rollout."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_toolkit import api


class Template(api.Algorithm):
    class Options(api.Options):
        learning_rate: float = Field(0.003, gt=0)
        gamma: float = Field(0.95, gt=0, le=1)
        """The discount factor."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self.options = options
        self.actor, self.critic = Mlp(task, len(task.actions)), Mlp(task, 1)

    def forward(self, variables: Tensor) -> Tensor:
        return self.actor(variables)

    def trainer(self, extra: nn.Module) -> api.Trainer:
        return TemplateTrainer(self, self.actor, extra, self.options.learning_rate)

    def student_trainer(self, student: nn.Module, learning_rate: float) -> api.Trainer:
        return TemplateTrainer(self, student, nn.Identity(), learning_rate)


class Mlp(nn.Module):
    centers: Tensor
    scales: Tensor

    def __init__(self, task: api.Task, output_size: int) -> None:
        super().__init__()
        self.register_buffer("centers", torch.tensor([variable.centre for variable in task.variables]))
        self.register_buffer("scales", torch.tensor([variable.scale for variable in task.variables]))
        self.layers = nn.Sequential(nn.Linear(len(task.variables), 64), nn.ReLU(), nn.Linear(64, output_size))
        for parameter in self.layers[-1].parameters():  # Start from a uniform policy and zero values.
            nn.init.zeros_(parameter)

    def forward(self, variables: Tensor) -> Tensor:
        return self.layers((variables - self.centers) / self.scales)


class TemplateTrainer(api.Trainer):
    def __init__(self, algorithm: Template, actor: nn.Module, extra: nn.Module, learning_rate: float) -> None:
        self.actor, self.critic, self.gamma = actor, algorithm.critic, algorithm.options.gamma
        self.optimizer = torch.optim.Adam(
            [*self.critic.parameters(), *extra.parameters()], algorithm.options.learning_rate
        )
        self.optimizer.add_param_group({"params": list(actor.parameters()), "lr": learning_rate})

    def act(self, variables: Tensor, progress: float) -> Tensor:
        return api.sample(self.actor(variables))

    def update(
        self, rollout: api.Rollout, progress: float, extra_loss: api.ExtraLoss | None = None
    ) -> dict[str, Tensor]:
        states, actions = rollout.variables[:-1].flatten(0, 1), rollout.actions.flatten()
        returns = self._compute_returns(rollout).flatten()
        for indices in torch.randperm(len(states), device=states.device).chunk(8):
            logits = self.actor(states[indices])
            advantages = returns[indices] - self.critic(states[indices])[:, 0]
            log_probs = -F.cross_entropy(logits, actions[indices], reduction="none")
            entropy = F.cross_entropy(logits, logits.softmax(1))
            policy_loss = -(log_probs * (advantages - advantages.mean()).detach()).mean()
            loss = policy_loss + advantages.square().mean() - 0.03 * entropy
            if extra_loss:
                loss = loss + extra_loss(states[indices], logits)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return {"loss": loss.detach()}

    @torch.no_grad()
    def _compute_returns(self, rollout: api.Rollout) -> Tensor:
        # A truncated episode is bootstrapped from the value of its final state.
        returns = rollout.rewards.clone()
        returns[rollout.truncated] += self.gamma * self.critic(rollout.final_variables)[:, 0]
        not_done = ~(rollout.terminated | rollout.truncated)
        next_return = self.critic(rollout.variables[-1])[:, 0]
        for step in reversed(range(len(returns))):
            returns[step] += self.gamma * next_return * not_done[step]
            next_return = returns[step]
        return returns
