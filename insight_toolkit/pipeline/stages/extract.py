"""Has the symbolic learner write policies of decreasing size, and selects policy.txt among them."""

import copy
import logging
import math
from statistics import fmean

from insight_toolkit.agent import load_encoder
from insight_toolkit.api import Algorithm, SymbolicLearner
from insight_toolkit.common.devices import resolve_device
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.common.text import format_score
from insight_toolkit.pipeline.loading import create_learner
from insight_toolkit.pipeline.scoring import get_sticky_probability
from insight_toolkit.policy import Policy
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.collector import make_collector
from insight_toolkit.rollouts.evaluation import EpisodeEvaluator
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.checkpoints import CheckpointManager
from insight_toolkit.training.distillation import DistillationContext
from insight_toolkit.training.selection import make_batch_player, run_paired_selection

logger = logging.getLogger(__name__)

MAX_STEPS_PER_ROUND = 100_000
"""An interruption loses the current round."""
CANDIDATE_ROUND_COUNT = 3
"""The policies of this many last rounds at each size are candidates."""
BATCHES_PER_CANDIDATE = 3
"""The mean number of batches of `extract.games` episodes that a candidate may play."""
MIN_EPISODE_STEP_LIMIT = 3000


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    encoder = load_encoder(directory, resolve_device(config.device))
    task = encoder.task
    algorithm: Algorithm = create_learner(directory, "algorithm", task, artifacts.ALGORITHM)
    symbolic: SymbolicLearner = create_learner(directory, "symbolic", task, artifacts.SYMBOLIC)
    # A neural actor that reads backbone features, or was never trained, cannot label states of variables.
    teacher = copy.deepcopy(symbolic) if task.features or config.train.actor == "symbolic" else algorithm
    checkpoints = CheckpointManager(directory, "extract", {"algorithm": algorithm, "symbolic": symbolic})
    source = f"{config.symbolic.name}'s policy"
    policies = [task.parse(saved["text"], source) for saved in checkpoints.restore() or []]
    total_steps = round(config.steps * config.extract.share)
    plan = split_long_rounds(symbolic.plan(config.extract.sizes), total_steps)
    step = total_steps * len(policies) // len(plan)
    evaluator = EpisodeEvaluator(encoder.env_info, config.rules, encoder)

    def count_steps(count: int) -> None:
        nonlocal step
        step += count
        get_progress().update(min(step, total_steps), total_steps, "steps", collector.score)

    with make_collector(config, encoder, f"extract from {step}") as collector:
        if directory.has_file(artifacts.REWARD_STATE):  # The critic was trained with this reward unit.
            collector.reward_transform.load_state_dict(directory.read_json(artifacts.REWARD_STATE))
        checkpoints.track(rewards=collector.reward_transform)
        steps_per_round, sticky = total_steps // len(plan), get_sticky_probability(config)
        context = DistillationContext(
            task,
            collector,
            evaluator,
            algorithm,
            teacher,
            steps_per_round,
            sticky,
            config.train.sticky,
            count_steps,
        )
        for index in range(len(policies), len(plan)):
            context.rounds_left = plan[index + 1 :].count(plan[index])
            policies.append(task.parse(symbolic.refine(context, plan[index]), source))
            directory.log_metrics("extract", step=step, terms=policies[-1].terms, score=collector.score)
            checkpoints.save([{"text": policy.text} for policy in policies])
    candidates = {
        policy.text: policy
        for index, (policy, size) in enumerate(zip(policies, plan, strict=False))
        if plan[index + 1 :].count(size) < CANDIDATE_ROUND_COUNT and policy.terms <= max(config.extract.sizes)
    }
    if not candidates:
        raise UserError(
            f"The symbolic learner wrote no formula of at most {max(config.extract.sizes)} terms."
        )
    _select_policies(directory, evaluator, list(candidates.values()))


def split_long_rounds(plan: list[int], total_steps: int) -> list[int]:
    """Repeat each round of `plan` until none has more than `MAX_STEPS_PER_ROUND` of `total_steps`."""
    repeat_count = max(1, math.ceil(total_steps / len(plan) / MAX_STEPS_PER_ROUND))
    return [size for size in plan for _ in range(repeat_count)]


def _select_policies(directory: RunDirectory, evaluator: EpisodeEvaluator, candidates: list[Policy]) -> None:
    """Store the best candidate of each size, and make the smallest that is not inferior policy.txt."""
    config, batch_budget = directory.config, BATCHES_PER_CANDIDATE * len(candidates)
    episode_count = config.extract.games
    # Selection costs at most about as many steps as the rest of the stage, even if episodes never end.
    stage_steps = round(config.steps * config.extract.share)
    step_limit = max(MIN_EPISODE_STEP_LIMIT, stage_steps // (batch_budget * episode_count))
    play_batch = make_batch_player(
        evaluator,
        candidates,
        lambda batch_index: derive_seeds(config.seed, f"select {batch_index}", episode_count),
        get_sticky_probability(config),
        step_limit,
    )
    result = run_paired_selection(len(candidates), play_batch, batch_budget, config.extract.tolerance)
    best_by_size: dict[int, int] = {}
    for index in result.rank_candidates():
        best_by_size.setdefault(
            min(size for size in config.extract.sizes if candidates[index].terms <= size), index
        )
    selected_size = min(size for size, index in best_by_size.items() if index in result.survivors)

    entries = []
    for size, index in sorted(best_by_size.items()):
        policy, returns = candidates[index], result.returns[index]
        directory.write_text(artifacts.get_policy_name(size), policy.text)
        entries.append(artifacts.PolicyEntry(size=size, terms=policy.terms, score=fmean(returns)))
        suffix = ", selected" * (size == selected_size)
        logger.info(
            "%d terms: %s in %d episodes%s", policy.terms, format_score(fmean(returns)), len(returns), suffix
        )
    artifacts.PolicyIndex(chosen=selected_size, rungs=tuple(entries)).write(directory)
    if backup := artifacts.activate_policy(directory, selected_size):
        logger.info("The previous %s is kept in %s.", artifacts.POLICY, backup)
