"""The `eql` symbolic learner."""

from functools import partial
from itertools import islice
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from insight_plugins.symbolic.eql import pruning
from insight_plugins.symbolic.eql.export import export_policy
from insight_plugins.symbolic.eql.network import EqlNetwork, FunctionName
from insight_plugins.symbolic.eql.search import generate_restarts
from insight_plugins.symbolic.fisher import FisherReparameterization
from insight_plugins.symbolic.state_buffer import StateBuffer, resize_state_buffer
from insight_toolkit import api

BUFFER_CAPACITY = 32_768
MAX_NEW_FRACTION = 0.5
"""New states replace at most this fraction of the buffer, since a good policy visits few kinds of state."""
FIT_STATE_COUNT = 8192
MAX_COLLECTION_STEPS = 8192
INVERSE_TEMPERATURE = 1.5
"""Scales the teacher's logits, whose entropy served exploration."""
MIN_STEP_SIZE_FRACTION = 0.3
"""The step size decays with each round at one size, down to this fraction of `step_size`."""
FULL_ROUND_STEPS = 25_000
"""A shorter round uses a smaller step size. It cannot recover from changes in states where the policy was
nearly deterministic, which the Fisher matrix ignores."""
SELECTION_FRACTION = 0.6
"""The fraction of the steps left in a size's first round that selects among the restarts."""
SMOOTHING = 0.05
MAX_SMALL_TASK_SIZE = 200
"""In variables times actions, the size of a linear policy. Pong has 63 and Seaquest 2,394."""
SMALL_TASK_DEFAULTS = {"rounds": {50: 9, 25: 4}, "exploration": 0.05, "drafts": 7}
LARGE_TASK_DEFAULTS = {"rounds": {100: 12}, "exploration": 0.3, "drafts": 0}


class Eql(api.SymbolicLearner):
    """Trains an EQL network under neural guidance, then alternates pruning and fine-tuning on reward."""

    class Options(api.Options):
        units: dict[FunctionName, NonNegativeInt] = {"gate": 16, "product": 3, "identity": 2}  # noqa: RUF012
        """The number of hidden units of each function before pruning. A gate is a ReLU."""
        direct: bool = True
        """Whether the outputs start with skip connections from the variables."""
        compound: bool = True
        """Whether the logit of an action such as UPFIRE is the sum of its parts', or a separate output."""
        logit_scale: float = Field(1, gt=0)
        """Multiplies the outputs during training."""
        max_terms: int | None = Field(None, ge=1)
        """The largest policy size. Null is the largest of `extract.sizes`."""
        sparsity: float = Field(1e-4, ge=0)
        """The final weight of the smoothed L0.5 penalty, which rises linearly during training."""
        step_size: float = Field(0.018, ge=0)
        """The initial step length on reward, as the root of twice the KL divergence. 0 only imitates."""
        rounds: dict[PositiveInt, Annotated[int, Field(ge=1, le=100)]] | None = None
        """The number of rounds at some of `extract.sizes`. The others get one. Null is {50: 9, 25: 4}, or
        {100: 12} in a large game: one whose variables times its actions exceed 200."""
        exploration: float | None = Field(None, gt=0, lt=0.5)
        """The fraction of non-greedy actions in training on reward. With more, the policy comes to rely on
        randomness that greedy evaluation lacks. Null is 0.05, or 0.3 in a large game."""
        focus: float = Field(2, ge=0, le=8)
        """States are sampled for fitting by this power of the teacher's logit gap. 0 is uniform."""
        drafts: int | None = Field(None, ge=0, le=100)
        """Random restarts that compete with the pruned network, at each size that has several rounds. Null
        is 7, or 0 in a large game."""
        exchanges: int = Field(12, ge=0, le=100)
        """Iterations of regrowing terms and pruning again, after pruning to each size."""

    started: Tensor
    """The number of rounds since the network was last pruned, that round included."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        is_small = len(task.variables) * len(task.actions) <= MAX_SMALL_TASK_SIZE
        defaults = (SMALL_TASK_DEFAULTS if is_small else LARGE_TASK_DEFAULTS).items()
        settings: dict = {key: value for key, value in defaults if getattr(options, key) is None}
        self._options, self._task = options.model_copy(update=settings), task
        self._round_counts = self._options.rounds or {}
        self.formula, self.buffer = self._make_network(), StateBuffer(task, BUFFER_CAPACITY)
        self.register_buffer("started", torch.tensor(0))
        self.register_load_state_dict_pre_hook(resize_state_buffer)

    def forward(self, variables: Tensor) -> Tensor:
        return self.formula(variables)

    def loss(self, variables: Tensor, logits: Tensor, progress: float) -> Tensor:
        """Return the neural guidance and sparsity loss (INSIGHT, equations 5 to 7)."""
        sparsity = (compute_sparsity_penalty(self.formula.weights) * self.formula.mask).sum()
        guidance = pruning.make_imitation_loss(logits.detach())(self.formula(variables))
        return guidance + self._options.sparsity * progress * sparsity

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        limits = sorted({min(size, self._options.max_terms or size) for size in sizes}, reverse=True)
        # The lines for compound actions can fill a size: in Seaquest they take 28 terms.
        limits = [size for size in limits if size > self.formula.compound_term_count] or limits[:1]
        return [size for size in limits for _ in range(self._round_counts.get(size, 1))]

    def refine(self, coach: api.Coach, terms: int) -> str:
        network, steps = self.formula, coach.steps
        if not self.started or not len(self.buffer.states):  # Checkpoints of formats 1 and 2 have no states.
            steps -= self._run_dagger(coach)
        if network.term_count > (weight_count := max(0, terms - network.compound_term_count)):
            steps -= self._prune_network(coach, weight_count)
            if self._options.drafts and self._round_counts.get(terms, 1) > 1:
                selection_steps = round(SELECTION_FRACTION * steps)
                self._select_restart(coach, weight_count, selection_steps)
                steps -= selection_steps
            self.started.zero_()
        self.started += 1
        if network.term_count and self._options.step_size:
            self._calibrate_temperature()
            model = FisherReparameterization(network, self.buffer.states)
            # Long steps recover from pruning. Later, their noise limits the score.
            step_size = self._options.step_size * max(int(self.started) ** -0.5, MIN_STEP_SIZE_FRACTION)
            step_size *= min(1, coach.steps / FULL_ROUND_STEPS)
            states = coach.reinforce(model, steps, step_size / network.term_count**0.5)
            self.buffer.add_states(states, MAX_NEW_FRACTION)
            model.commit()
        return export_policy(network, self._task, self._sample_states(coach))

    def _make_network(self) -> EqlNetwork:
        options = self._options
        network = EqlNetwork(self._task, options.units, options.direct, options.compound, options.logit_scale)
        return network.to(self._task.device)

    def _sample_states(self, coach: api.Coach) -> Tensor:
        return sample_by_logit_gap(self.buffer.states, coach.teacher, self._options.focus)

    def _collect_states(self, coach: api.Coach, actor: api.Actor) -> int:
        steps = min(coach.steps // 4, MAX_COLLECTION_STEPS)
        self.buffer.add_states(coach.visit(actor, steps), MAX_NEW_FRACTION)
        return steps

    def _run_dagger(self, coach: api.Coach) -> int:
        """Collect the teacher's states, then the network's, fitting after each. Return the step count."""
        steps = 0
        for actor in (coach.teacher, self.formula):
            steps += self._collect_states(coach, actor)
            if not self.started:
                states = self._sample_states(coach)
                usable = pruning.find_usable_variables(self._task, self.buffer.states)
                targets = INVERSE_TEMPERATURE * coach.teacher(states)
                pruning.fit_dense_network(self.formula, states, targets, usable)
        return steps

    def _prune_network(self, coach: api.Coach, terms: int) -> int:
        """Prune to `terms` weights, and return the number of environment steps used."""
        network, steps = self.formula, self._collect_states(coach, coach.teacher)
        states = self._sample_states(coach)
        usable = pruning.find_usable_variables(self._task, self.buffer.states)
        # Once it has learned from reward, the network is a better target than the teacher.
        targets = network(states).detach() if self.started else INVERSE_TEMPERATURE * coach.teacher(states)
        pruning.prune_and_regrow(network, states, targets, terms, usable, self._options.exchanges)
        return steps

    def _select_restart(self, coach: api.Coach, terms: int, steps: int) -> None:
        """Keep the network, or a restart of `terms` weights if one plays better in `steps` steps."""
        task, options, sample_states = self._task, self._options, partial(self._sample_states, coach)
        usable = pruning.find_usable_variables(task, self.buffer.states)
        restarts = generate_restarts(
            task, self._make_network, sample_states, coach.teacher, usable, terms, options.exchanges
        )
        networks, states = [self.formula, *islice(restarts, options.drafts)], sample_states()
        index = coach.select([export_policy(network, task, states) for network in networks], steps)
        self.formula.load_state_dict(networks[index].state_dict())

    @torch.no_grad()
    def _calibrate_temperature(self) -> None:
        """Scale the logits so that the fraction `exploration` of sampled actions is non-greedy."""
        logits = self.formula(self.buffer.states[:FIT_STATE_COUNT]).T
        # Tied logits, as of two actions with no terms left, stay tied at any scale and all count as greedy.
        gaps, scales = logits - logits.amax(0), torch.logspace(-1, 1, 41, device=logits.device)
        non_greedy_mass = ((scales[:, None, None] * gaps).exp() * (gaps < 0)).sum(1)
        fractions = (non_greedy_mass / (non_greedy_mass + (gaps == 0).sum(0))).mean(1)
        index = (fractions - self._options.exploration).abs().argmin()
        self.formula.weights[:, self.formula.argument_count :] *= scales[index]


@torch.no_grad()
def sample_by_logit_gap(states: Tensor, teacher: api.Actor, exponent: float) -> Tensor:
    """Sample `states` by the range of the teacher's logits to the power `exponent`, with replacement."""
    logits = teacher(states)
    weights = (logits.amax(1) - logits.amin(1)) ** exponent
    return states[torch.multinomial(weights + 0.03 * weights.mean() + 1e-9, FIT_STATE_COUNT, True)]


def compute_sparsity_penalty(weights: Tensor) -> Tensor:
    """Return each weight's L0.5 penalty, smoothed near 0 for a finite gradient (INSIGHT, equation 5)."""
    clamped = weights.clamp(-SMOOTHING, SMOOTHING)
    smoothed = -(clamped**4) / (8 * SMOOTHING**3) + 3 * clamped**2 / (4 * SMOOTHING) + 3 * SMOOTHING / 8
    return torch.where(weights.abs() < SMOOTHING, smoothed, weights.abs()).sqrt()
