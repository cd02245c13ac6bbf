"""Refits the numbers of a run's policy.txt on reward, and scores the result beside the previous text."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.api.trainable import TrainablePolicy
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.common.seeding import seed_global_generators
from insight_toolkit.pipeline.comparison.aggregation import Estimate
from insight_toolkit.pipeline.comparison.paired import estimate_difference
from insight_toolkit.pipeline.loading import create_learner
from insight_toolkit.pipeline.scoring import ScoringProtocol
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.collector import make_collector
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.artifacts import Score
from insight_toolkit.runs.policy_edits import replace_policy
from insight_toolkit.training.tuning import tune_policy

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TuningResult:
    """The `text` that was written to `path`, and the scores `before` and `after` on the same seeds."""

    text: str
    path: Path
    backup_path: Path | None
    """The file with the previous text. There is none if policy.txt was deleted during tuning."""
    before: Score
    after: Score
    difference: Estimate
    sign_change_lines: list[int]
    """The line numbers at which a number changed its sign."""


def tune_agent(
    agent: Agent,
    step_count: int,
    output_directory: Path | None = None,
    episode_count: int | None = None,
    seed: int | None = None,
) -> TuningResult:
    """Tune the agent's policy.txt in place, or in a copy of its run at `output_directory`.

    Raises `UserError` before training if the policy has no numbers, an argument is out of range, or the
    destination cannot be written.
    """
    if agent.env_info.state:
        raise UserError("Tuning needs a run from pixels, and this run reads a state vector.")
    source, protocol = agent.directory, ScoringProtocol.for_agent(agent, episode_count, seed)
    target = FileStore(output_directory.expanduser()) if output_directory else source
    min_step_count = 2 * source.config.train.environments * source.config.train.horizon
    if step_count < min_step_count:
        raise UserError(f"Tuning this run takes at least {min_step_count:,} steps, not {step_count:,}.")
    if target.read_only:
        raise UserError(f"zoo:{source.path.name} ships with the package. Name a new directory with --out.")
    if output_directory and target.list_names():
        raise UserError(
            f"{target.path} is not empty. Choose a new directory, or omit --out to tune in place."
        )
    formula = TrainablePolicy(agent.policy_text, agent.encoder.task)
    if not formula.source.numbers:
        raise UserError(
            f"{source.path / artifacts.POLICY} has no numbers to tune. Write the coefficients that you want "
            "fitted, as in 1*x or 0*x."
        )
    copied_names = _list_run_files(source) if output_directory else []
    with target.lock():
        text = _train_formula(agent, formula, step_count, source.config.seed if seed is None else seed)
        tuned_policy = agent.encoder.task.parse(text, str(target.path / artifacts.POLICY))
        for name in copied_names:
            target.copy(name, source)
        backup = replace_policy(target, text)
    backup_path = target.path / backup if backup else None
    logger.info(
        "Wrote %s.%s", target.path / artifacts.POLICY, f" The previous text: {backup_path}" * bool(backup)
    )
    scores = []
    for stage, policy in [("score before", agent.policy), ("score after", tuned_policy)]:
        get_progress().start(stage)
        scores.append(protocol.score_policy(policy))
    before, after = scores
    numbers = zip(formula.source.numbers, formula.compute_numbers().tolist(), strict=True)
    lines = np.unique([number.line_number for number, value in numbers if number.value * value < 0]).tolist()
    difference = estimate_difference(after, before)
    return TuningResult(text, target.path / artifacts.POLICY, backup_path, before, after, difference, lines)


def _list_run_files(directory: RunDirectory) -> list[str]:
    """Return the names of all but hidden files. The marker is last, so an interrupted copy is not a run."""
    paths = (path.relative_to(directory.path) for path in directory.path.rglob("*"))
    names = [path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts)]
    return sorted(filter(directory.has_file, names), key=lambda name: name == artifacts.MARKER)


def _train_formula(agent: Agent, formula: TrainablePolicy, step_count: int, seed: int) -> str:
    directory, task = agent.directory, agent.encoder.task
    config = directory.config.model_copy(update={"seed": seed})
    get_progress().start("tune")
    seed_global_generators(seed)
    # A shipped agent has no stored critic, so a new one is trained from the first rollout on.
    weights = artifacts.ALGORITHM if directory.has_file(artifacts.ALGORITHM) else None
    algorithm = create_learner(directory, "algorithm", task, weights)
    with make_collector(config, agent.encoder, "tune") as collector:
        if directory.has_file(artifacts.REWARD_STATE):
            state = directory.read_json(artifacts.REWARD_STATE)
            with directory.guard_read(artifacts.REWARD_STATE):
                collector.reward_transform.load_state_dict(state)
        return tune_policy(
            formula, task, algorithm, collector, step_count, config.train.symbolic_learning_rate
        )
