"""The `relational` symbolic learner: a natural actor-critic that adds terms as it finds evidence."""

from collections import deque

import torch
from pydantic import Field
from torch import Tensor

from insight_plugins.symbolic.relational.candidates import CandidatePool
from insight_plugins.symbolic.relational.critic import compute_critic_inputs, make_critic
from insight_plugins.symbolic.relational.diagonals import DiagonalMotionTest
from insight_plugins.symbolic.relational.export import write_policy
from insight_plugins.symbolic.relational.network import RelationalNetwork
from insight_plugins.symbolic.relational.optimization import (
    compute_logit_gradients,
    compute_orthonormal_basis,
    take_natural_step,
)
from insight_plugins.symbolic.relational.proposals import propose_gauge_terms
from insight_plugins.symbolic.relational.pruning import drop_irrelevant_classes, prune_network
from insight_toolkit import api

RETAINED_ROLLOUT_COUNT = 16
RETAINED_STATE_COUNT = 256
"""This many states of each retained rollout are kept."""
FINAL_STEP_FRACTION = 0.2
NEGLIGIBLE_DIVERGENCE = 1e-3
"""A term that changes the policy by less than this for each unit of its size is not written."""
IRRELEVANT_DIVERGENCE = 0.02
"""A class is dropped if the policy changes by less than this without it."""
TRIAL_STEPS = 48_000
"""The most steps that judging one proposal may take."""


class Relational(api.SymbolicLearner, api.ActorCritic):
    class Options(api.Options):
        max_terms: int = Field(60, ge=1, le=200)
        """The size of the policy during the train stage. A new term then replaces the least useful one."""
        step_size: float = Field(3, gt=0)
        """Multiplies the natural gradient of normalized advantages. It falls linearly to a fifth."""
        entropy: float = Field(0.006, ge=0)
        """The entropy coefficient, in standard deviations of the advantages."""
        penalty: float = Field(1, gt=0)
        """Multiplies the evidence that a new term needs."""
        products: bool = True
        """Whether a term may be a product of two factors."""
        diagonals: bool | None = None
        """Whether actions that press two directions are played. By default, if they move the player so."""

    relational = True

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        if not any(part.lower() in api.DIRECTIONS for action in task.actions for part in action.parts):
            raise api.UserError(
                "The relational learner needs controls named UP, DOWN, LEFT or RIGHT. Name them in a card."
            )
        self._options, self._task = options, task
        self.network = RelationalNetwork(task)
        self.network.diagonals.fill_(options.diagonals is not False)
        self.diagonal_test = DiagonalMotionTest(task)
        self.candidates = CandidatePool(self.network, options.penalty, options.products)
        self.critic = make_critic(task, len(self.network.factors))
        self._size_schedule: tuple[int, int] | None = None
        self._recent_states: deque[Tensor] = deque(maxlen=RETAINED_ROLLOUT_COUNT)
        self._critical_states: deque[Tensor] = deque(maxlen=RETAINED_ROLLOUT_COUNT)

    def forward(self, variables: Tensor) -> Tensor:
        return self.network(variables)

    def compute_critic_inputs(self, variables: Tensor) -> Tensor:
        return compute_critic_inputs(self._task, self.network.evaluator, variables)

    @torch.no_grad()
    def improve(self, variables: Tensor, actions: Tensor, advantages: Tensor, progress: float) -> None:
        network, options = self.network, self._options
        self._recent_states.append(variables[torch.randperm(len(variables))[:RETAINED_STATE_COUNT]])
        # Pruning must preserve the decisions that the return depends on, however rare they are.
        rows = (advantages.abs() + 1e-6).multinomial(RETAINED_STATE_COUNT, replacement=True)
        self._critical_states.append(variables[rows])
        max_size = options.max_terms
        if self._size_schedule:
            first_size, last_size = self._size_schedule
            max_size = round(first_size + (last_size - first_size) * min(2 * progress, 1))
            progress = (3 + progress) / 4
        logit_gradients = compute_logit_gradients(network, variables, actions)
        basis = compute_orthonormal_basis(network.compute_jacobian(variables, logit_gradients))
        added = self.candidates.add_significant_term(network, variables, logit_gradients, basis, advantages)
        if network.size:
            step_size = options.step_size * (1 - (1 - FINAL_STEP_FRACTION) * progress)
            take_natural_step(
                network, variables, logit_gradients, advantages, step_size, options.entropy, added
            )
            prune_network(network, torch.cat(list(self._critical_states)), max_size)
        if options.diagonals is None:
            self.diagonal_test.add_states(variables)
            network.diagonals.fill_(not self.diagonal_test.rejects_diagonals)

    @torch.no_grad()
    def loss(self, variables: Tensor, logits: Tensor, progress: float) -> Tensor:
        """Neural guidance: one step that lowers the KL divergence from the actor. No gradient is needed."""
        own_logits = self.network(variables)
        actions = api.sample(own_logits)
        log_ratios = (logits.log_softmax(1) - own_logits.log_softmax(1)).gather(1, actions[:, None])[:, 0]
        centered = log_ratios - log_ratios.mean()
        self.improve(variables, actions, centered / centered.square().mean().sqrt().clamp(min=1), progress)
        return logits.new_zeros(())

    def search(self, compare: api.PolicyComparator) -> None:
        """Adopt the best proposal, if whole episodes show that the current policy is inferior to it."""
        states = torch.cat(list(self._recent_states))
        networks = [self.network, *propose_gauge_terms(self.network, states)]
        if len(networks) > 1:
            texts = [write_policy(network, self._task, states) for network in networks]
            if 0 not in (survivors := compare(texts, TRIAL_STEPS * len(texts))):
                self.network.load_state_dict(networks[survivors[0]].state_dict())

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        return sorted(set(sizes), reverse=True)

    def refine(self, coach: api.Coach, terms: int) -> str:
        """Shrink gradually to `terms` and train on, at the step sizes of the last quarter of training."""
        self._size_schedule = max(self.network.size, terms), terms
        first_steps = coach.steps * 2 // 3
        coach.reinforce(self, first_steps, self._options.step_size)
        drop_irrelevant_classes(self.network, torch.cat(list(self._critical_states)), IRRELEVANT_DIVERGENCE)
        self._size_schedule = terms, terms
        coach.reinforce(self, coach.steps - first_steps, self._options.step_size)
        states = torch.cat(list(self._critical_states))
        prune_network(self.network, states, terms, NEGLIGIBLE_DIVERGENCE)
        return write_policy(self.network, self._task, states)
