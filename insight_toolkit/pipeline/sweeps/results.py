"""Reads the scores of a sweep's runs, and aggregates them over seeds and games."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from insight_toolkit.agent import load_agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline.comparison.aggregation import (
    Aggregate,
    Estimate,
    aggregate_games,
    normalize_scores,
)
from insight_toolkit.pipeline.scoring import ScoringProtocol, compare_with_teacher
from insight_toolkit.runs import artifacts
from insight_toolkit.runs.artifacts import Evaluation, PolicyIndex
from insight_toolkit.runs.policy_edits import find_learned_size, read_current_policy, strip_formatting

METRICS = ("score", "sticky_score", "terms", "deterministic_score", "random_score", "human_normalized")


@dataclass(frozen=True)
class RunResult:
    """The `metrics` of the policy that a run selected. They are empty if it failed with `error`."""

    seed: int
    directory: str
    metrics: Mapping[str, float] = field(default_factory=dict)
    error: str = ""
    is_edited: bool = False
    """Whether policy.txt is now another policy than the one that `metrics` describe."""
    learned_nothing: bool = False


@dataclass(frozen=True)
class CellResult:
    """The `runs` of the game `env` under one combination of `settings`."""

    env: str
    settings: Mapping[str, str]
    runs: Sequence[RunResult]

    def get_values(self, metric: str) -> list[float]:
        return [run.metrics[metric] for run in self.runs if metric in run.metrics]

    def estimate_mean(self, metric: str) -> Estimate | None:
        """Return the mean of `metric` over seeds, or None if no run has it."""
        return Estimate.from_sample(values) if (values := self.get_values(metric)) else None

    def count_runs(self) -> dict[str, int]:
        """Return the number of finished "runs", and of those "failed", "edited" or "learned_nothing"."""
        finished_count = len(self.get_values("score"))
        return {
            "runs": finished_count,
            "failed": len(self.runs) - finished_count,
            "edited": sum(run.is_edited for run in self.runs),
            "learned_nothing": sum(run.learned_nothing for run in self.runs),
        }


def aggregate_cells(cells: Sequence[CellResult]) -> list[tuple[dict[str, str], Aggregate]]:
    """Return each combination of settings that has an interquartile mean over its games, with that mean."""
    groups: dict[tuple[tuple[str, str], ...], dict[str, list[list[float]]]] = {}
    for cell in cells:
        # Each run counts as one observation, because a sweep's intervals are over seeds and never episodes.
        runs = groups.setdefault(tuple(cell.settings.items()), {}).setdefault(cell.env, [])
        runs += [[score] for score in cell.get_values("score")]
    # Without one of its games, an aggregate could not be compared with the others.
    aggregates = {key: aggregate_games(returns) for key, returns in groups.items() if all(returns.values())}
    return [(dict(key), aggregate) for key, aggregate in aggregates.items() if aggregate]


def read_run_result(sweep_directory: Path, name: str, env_id: str, seed: int) -> RunResult:
    """Return the result of the finished run in the subdirectory `name`, or the error from reading it."""
    files = FileStore(sweep_directory / name)
    try:
        evaluation = _read_selected_evaluation(files, FileStore(sweep_directory), f"scores/{name}.json")
        is_edited = strip_formatting(read_current_policy(files)) != strip_formatting(evaluation.policy)
    except UserError as error:
        return RunResult(seed, name, error=str(error))
    metrics = {"score": evaluation.mean, "sticky_score": evaluation.sticky.mean, "terms": evaluation.terms}
    if evaluation.deterministic and not evaluation.has_repeated_starts:
        metrics["deterministic_score"] = evaluation.deterministic.mean
    if evaluation.random:
        metrics["random_score"] = evaluation.random.mean
    if (normalized := normalize_scores(env_id, evaluation.mean)) is not None:
        metrics["human_normalized"] = float(normalized)
    return RunResult(seed, name, metrics, is_edited=is_edited, learned_nothing=not evaluation.has_learned)


def _read_selected_evaluation(files: FileStore, sweep_files: FileStore, copy_name: str) -> Evaluation:
    """Return the evaluation of the policy that the run in `files` selected.

    The run's evaluation.json follows policy.txt, so the sweep keeps a copy under `copy_name`.
    """
    files.require_file(artifacts.EVALUATION)
    evaluation, copy = Evaluation.read(files), None
    assert evaluation
    with suppress(UserError):
        copy = artifacts.read_model(sweep_files, copy_name, Evaluation)
    if copy and find_learned_size(files, copy.policy) is not None:
        if strip_formatting(copy.policy) != strip_formatting(evaluation.policy) or copy == evaluation:
            return copy
    elif find_learned_size(files, evaluation.policy) is None:
        evaluation = _score_selected_policy(files, evaluation)
    sweep_files.write_json(copy_name, evaluation.model_dump(mode="json"))
    return evaluation


def _score_selected_policy(files: FileStore, edited_evaluation: Evaluation) -> Evaluation:
    """Replace the policy's scores in `edited_evaluation`. Its baselines do not depend on the policy."""
    agent, name = load_agent(files.path), artifacts.get_policy_name(PolicyIndex.read(files).chosen)
    policy = agent.encoder.task.parse(files.read_text(name), str(files.path / name))
    protocol = ScoringProtocol.for_agent(agent)
    score, sticky = protocol.score_policy(policy), agent.directory.config.evaluate.sticky
    is_sticky = protocol.sticky_probability == sticky
    return edited_evaluation.model_copy(
        update={
            **dict(score),
            "policy": files.read_text(name),
            "terms": policy.terms,
            "sticky": score
            if is_sticky
            else ScoringProtocol.for_agent(agent, sticky=sticky).score_policy(policy),
            "deterministic": protocol.score_distinct_starts(policy),
            "has_repeated_starts": False,
            "perception": {},
            "teacher": compare_with_teacher(agent, policy),
        }
    )
