"""Plays policies on shared seeds, so that the difference between two has a paired interval."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from insight_toolkit.agent import Agent, load_agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline.comparison.aggregation import (
    Aggregate,
    Estimate,
    aggregate_games,
    describe_small_sample,
    normalize_scores,
)
from insight_toolkit.pipeline.comparison.tables import Table, TableCell
from insight_toolkit.pipeline.scoring import ScoringProtocol
from insight_toolkit.policy import Policy
from insight_toolkit.progress import get_progress
from insight_toolkit.runs import artifacts
from insight_toolkit.runs.artifacts import Score

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedPolicy:
    """A `policy`, the `agent` whose perception it uses, and the `name` that the user gave for it."""

    name: str
    agent: Agent
    policy: Policy


@dataclass(frozen=True)
class PolicyResult:
    """A policy's `score`, and its paired `difference` from `baseline`: the first policy of the same game."""

    name: str
    env: str
    terms: int
    score: Score
    human_normalized: Estimate | None
    baseline: str | None
    difference: Estimate | None


@dataclass(frozen=True)
class Comparison:
    """The `results` of policies, the `random` policy's score by game, and an `aggregate` of several games."""

    results: list[PolicyResult]
    random: dict[str, Score]
    aggregate: Aggregate | None

    def to_json(self) -> dict[str, Any]:
        return {
            "policies": [
                {key: value for key, value in asdict(result).items() if key != "score"}
                | result.score.model_dump(exclude_none=True)
                for result in self.results
            ],
            "random": {env: score.model_dump(exclude_none=True) for env, score in self.random.items()},
            "aggregate": asdict(self.aggregate) if self.aggregate else None,
        }

    def build_table(self) -> Table:
        rows: list[dict[str, TableCell]] = [
            {
                "Policy": result.name,
                "Game": result.env,
                "Terms": result.terms,
                "Score": Estimate.from_sample(result.score.returns),
                "Difference": result.difference,
                "Human-normalized": result.human_normalized,
                "Random": Estimate(self.random[result.env].mean),
            }
            for result in self.results
        ]
        protocols = dict.fromkeys(describe_protocol(score) for score in self.random.values())
        notes = [f"Means over {' or '.join(protocols)}, with 95% bootstrap intervals."]
        if any(result.difference for result in self.results):
            notes.append("A difference is from the first policy of the same game, paired by seed.")
        notes += describe_small_sample(min(len(score.returns) for score in self.random.values()), "episode")
        if aggregate := self.aggregate:
            summary: dict[str, TableCell] = {
                "Policy": "IQM",
                "Game": f"{len(aggregate.games)} games",
                "Human-normalized": aggregate.iqm,
            }
            rows.append(dict.fromkeys(rows[0]) | summary)
            notes += aggregate.notes
        elif len(self.random) > 1:
            notes.append("There is no IQM: no human scores are published for these games.")
        return Table(rows, notes)


def describe_protocol(score: Score) -> str:
    """Return a phrase such as "30 episodes with sticky actions (0.25)"."""
    count, sticky = len(score.returns), score.sticky_probability
    return f"{count} episode{'s' * (count > 1)}" + f" with sticky actions ({sticky:g})" * bool(sticky)


def estimate_difference(score: Score, baseline: Score) -> Estimate:
    """Return `score` minus `baseline`, which were played on the same seeds, with a paired interval."""
    return Estimate.from_sample(np.subtract(score.returns, baseline.returns))


def load_policies(sources: Sequence[str], run: str | None = None) -> list[NamedPolicy]:
    """Load each of `sources`: a run directory, `zoo:NAME` or a policy file.

    A file uses the perception of `run`, else of the run that contains it, else of the only run that the other
    sources use. Raises `UserError` if there is no such run, or if a run or a policy is invalid.
    """
    files = {source: path for source in sources if (path := Path(source).expanduser().absolute()).is_file()}
    runs = {source: (run or _find_run(files[source])) if source in files else source for source in sources}
    load_cached_agent = cache(load_agent)
    agents = {source: load_cached_agent(name) for source, name in runs.items() if name}
    distinct_agents = list({agent.directory.path.resolve(): agent for agent in agents.values()}.values())
    if run and not files:
        raise UserError("--run gives policy files their perception, but no argument is a policy file.")
    policies = []
    for source in sources:
        if source not in agents and len(distinct_agents) != 1:
            raise UserError(f"{source} is in no run directory. Name the run that it is for with --run.")
        agent = agents.get(source) or distinct_agents[0]
        policy = agent.policy
        if source in files:
            path = files[source]
            policy = agent.encoder.task.parse(FileStore(path.parent).read_text(path.name), source)
        policies.append(NamedPolicy(source, agent, policy))
    return policies


def load_original(agent: Agent) -> NamedPolicy | None:
    """Return the learned policy that the agent's policy.txt replaced, or None if that was not edited."""
    directory = agent.directory
    if not directory.has_file(artifacts.POLICY_INDEX):
        return None
    name = artifacts.get_policy_name(artifacts.PolicyIndex.read(directory).chosen)
    if not directory.has_file(name):
        return None
    path = str(directory.path / name)
    policy = agent.encoder.task.parse(directory.read_text(name), path)
    return None if policy.lines == agent.policy.lines else NamedPolicy(path, agent, policy)


def _find_run(path: Path) -> str | None:
    parents = (path.parent.resolve() / path.name).parents
    return next((str(parent) for parent in parents if (parent / artifacts.MARKER).is_file()), None)


def compare_policies(
    policies: Sequence[NamedPolicy], episode_count: int | None = None, seed: int | None = None
) -> Comparison:
    """Score `policies`, each game's under the protocol of its first.

    Raises `UserError` if `episode_count` or `seed` is out of range.
    """
    by_game: dict[str, list[NamedPolicy]] = {}
    for entry in policies:
        by_game.setdefault(entry.agent.env_info.id, []).append(entry)
    results, random = [], {}
    for env_id, entries in by_game.items():
        protocol = ScoringProtocol.for_agent(entries[0].agent, episode_count, seed)
        results += _score_game(protocol, entries)
        get_progress().start(f"random policy on {env_id}")
        random[env_id] = protocol.score_random_policy()
    returns = {env: [result.score.returns for result in results if result.env == env] for env in by_game}
    return Comparison(results, random, aggregate_games(returns) if len(by_game) > 1 else None)


def _score_game(protocol: ScoringProtocol, entries: list[NamedPolicy]) -> list[PolicyResult]:
    env_id, baseline_rules = protocol.agent.env_info.id, protocol.agent.directory.config.rules
    results: list[PolicyResult] = []
    for entry in entries:
        # The action set belongs to the policy. The other options define the episodes.
        for key, value in entry.agent.directory.config.rules:
            if key != "merge_actions" and value != (baseline_value := getattr(baseline_rules, key)):
                message = "%s plays with rules.%s: %s, and %s with %s, so their episodes differ."
                logger.warning(message, entry.name, key, value, entries[0].name, baseline_value)
        get_progress().start(entry.name)
        score = replace(protocol, agent=entry.agent).score_policy(entry.policy)
        normalized = normalize_scores(env_id, score.returns)
        results.append(
            PolicyResult(
                name=entry.name,
                env=env_id,
                terms=entry.policy.terms,
                score=score,
                human_normalized=None if normalized is None else Estimate.from_sample(normalized),
                baseline=results[0].name if results else None,
                difference=estimate_difference(score, results[0].score) if results else None,
            )
        )
    return results
