"""Trains the neural actor on reward, while it guides the symbolic actor and the detector keeps learning."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from insight_toolkit.api import Algorithm, SymbolicLearner
from insight_toolkit.common.errors import DivergenceError
from insight_toolkit.config import RunConfig
from insight_toolkit.observations.encoder import EncoderInput, ObservationEncoder
from insight_toolkit.perception.online import OnlineDetectorTrainer
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.collector import make_collector
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.evaluation import EpisodeEvaluator
from insight_toolkit.rollouts.inspection import find_best_constant_action
from insight_toolkit.rollouts.rewards import RewardTransform
from insight_toolkit.runs.checkpoints import CheckpointManager
from insight_toolkit.training.distillation import hide_backbone_features
from insight_toolkit.training.end_to_end import reencode_rollout
from insight_toolkit.training.exploration import CountBasedBonus
from insight_toolkit.training.selection import compare_policy_texts

LOG_INTERVAL_ROLLOUTS = 10
SEARCH_POINTS = (0.25, 0.45, 0.65)
"""The fractions of training at which a symbolic actor searches over its structure."""


def train_teacher(
    config: RunConfig,
    encoder: ObservationEncoder,
    algorithm: Algorithm,
    symbolic: SymbolicLearner,
    perception: OnlineDetectorTrainer,
    step: int,
    checkpoints: CheckpointManager,
    log_metrics: Callable[..., None],
    reward_state: dict[str, Any] | None = None,
) -> RewardTransform:
    """Train from `step` to the end of the teacher's budget, and return the transform that its critic fits.

    Raises `DivergenceError` for a NaN loss.
    """
    options, task = config.train, encoder.task
    total_steps = max(1, round(config.steps * (1 - config.extract.share)))
    if options.actor == "neural":
        trainer = algorithm.trainer(symbolic)
    else:
        trainer = algorithm.student_trainer(
            hide_backbone_features(symbolic, task), options.symbolic_learning_rate
        )
    bonus = CountBasedBonus(
        task, options.curiosity, partial(find_best_constant_action, encoder.env_info, config.rules)
    )
    evaluator = EpisodeEvaluator(encoder.env_info, config.rules, encoder)
    end_to_end = options.refine and options.perception_learning_rate > 0

    def compute_extra_loss(states: Tensor, logits: Tensor) -> Tensor:
        """INSIGHT's equation 7, without the algorithm's own loss."""
        loss = logits.new_zeros(())
        if options.guidance:
            loss = options.guidance * symbolic.loss(states[:, : task.input_count], logits, step / total_steps)
        if end_to_end and options.label_weight:
            loss = loss + options.label_weight * perception.trainer.compute_loss(options.label_batch_size)
        return loss

    def observe_step(env: EncodedVectorEnv) -> None:
        perception.sampler.add_frames(env.frames, stream=env)
        encoder.add_observations(env.frames, env.observation)

    def save_checkpoint() -> None:
        checkpoints.save({"step": step, "labeller": perception.labeler.state_dict()})

    with make_collector(config, encoder, f"train from {step}") as collector:
        if reward_state:
            collector.reward_transform.load_state_dict(reward_state)
        checkpoints.track(
            trainer=trainer,
            encoder=encoder,
            perception=perception,
            bonus=bonus,
            rewards=collector.reward_transform,
        )
        logged_step, logged_time = step, time.perf_counter()
        while step < total_steps:
            progress = step / total_steps
            inputs: list[EncoderInput] = []
            rollout = collector.collect_rollout(
                partial(trainer.act, progress=progress),
                observe_step,
                inputs if end_to_end else None,
            )
            rollout = bonus.apply(rollout)
            if end_to_end:
                learning_rate = perception.get_learning_rate(progress)
                with reencode_rollout(
                    encoder, perception.trainer, rollout, inputs, learning_rate
                ) as reencoded:
                    scalars = trainer.update(reencoded, progress, compute_extra_loss)
            else:
                scalars = trainer.update(rollout, progress, compute_extra_loss)
            perception.update(progress)
            encoder.refit_extractors()
            if not scalars["loss"].isfinite():
                raise DivergenceError("train")
            step += collector.steps_per_rollout
            if options.actor == "symbolic" and any(
                progress < each <= step / total_steps for each in SEARCH_POINTS
            ):
                symbolic.search(partial(compare_policy_texts, evaluator, task, options.sticky))
            get_progress().update(min(step, total_steps), total_steps, "steps", collector.score)
            if (
                step - logged_step >= LOG_INTERVAL_ROLLOUTS * collector.steps_per_rollout
                or step >= total_steps
            ):
                speed = (step - logged_step) / (time.perf_counter() - logged_time)
                log_metrics(
                    step=step,
                    score=collector.score,
                    steps_per_second=speed,
                    **scalars,
                    **perception.pop_metrics(),
                )
                logged_step, logged_time = step, time.perf_counter()
            if checkpoints.is_due:
                save_checkpoint()
        save_checkpoint()
    return collector.reward_transform
