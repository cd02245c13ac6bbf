"""Plays every intervention of an audit on the same seeds, and writes the result."""

from collections.abc import Collection
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from insight_toolkit.agent import Agent
from insight_toolkit.common.devices import get_cpu_count
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.statistics import bootstrap_interval
from insight_toolkit.envs.variants import register_game_variant
from insight_toolkit.pipeline.auditing.findings import find_significant_rows, summarize_effects
from insight_toolkit.pipeline.auditing.interventions import GROUPS, Intervention, find_unread_classes
from insight_toolkit.pipeline.auditing.losses import record_losses, render_losses
from insight_toolkit.pipeline.scoring import ScoringProtocol, make_score
from insight_toolkit.progress import Progress, get_progress, report_progress
from insight_toolkit.rollouts.evaluation import NO_REWARD_TIMEOUT_STEPS, EpisodeEvaluator
from insight_toolkit.rollouts.stepping import make_action_selector
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.audit import AUDIT, LOSS_IMAGE, Audit, Effect
from insight_toolkit.runs.directory import OutputStore

MAX_RECORDED_EPISODES = 10
MIN_PARALLEL_STEPS = 50_000
MAX_DEFAULT_JOBS = 8
"""Each process imports torch, which takes several hundred MB."""


def audit_agent(
    agent: Agent,
    episode_count: int,
    max_episode_steps: int,
    seed: int | None = None,
    groups: Collection[str] = (),
    job_count: int | None = None,
) -> Audit:
    """Audit the agent's policy with the interventions of `groups`, by default all, and write the files.

    Built-in Atari games are played in `job_count` processes, which does not affect the result. By default
    there is one for each core, unless the audit is short. Raises `UserError` for an argument out of range.
    """
    if agent.env_info.state:
        raise UserError("An audit needs a run from pixels, and this run reads a state vector.")
    if episode_count < 2:
        raise UserError(f"A paired interval needs at least 2 episodes, not {episode_count}.")
    if max_episode_steps < 1:
        raise UserError(f"The step limit of an episode must be at least 1, not {max_episode_steps}.")
    protocol, outputs = ScoringProtocol.for_agent(agent, episode_count, seed), OutputStore(agent.directory)
    outputs.get_path(AUDIT)  # A link that leaves the directory is rejected before any episode is played.
    interventions = _list_interventions(protocol, groups)
    task_count = len(interventions) + 2
    if job_count is None:
        is_long = task_count * episode_count * max_episode_steps >= MIN_PARALLEL_STEPS
        job_count = min(get_cpu_count(), MAX_DEFAULT_JOBS) if is_long else 1
    # Another environment may be registered only in this process.
    if job_count > 1 and agent.env_info.id.startswith("ALE/"):
        directory = RunDirectory(agent.directory.path.resolve(), agent.directory.config, read_only=True)
        arguments = (directory, agent.policy_text, episode_count, seed, tuple(groups), max_episode_steps)
        tasks = (delayed(_run_task_in_worker)(*arguments, index) for index in range(task_count))
        results = Parallel(min(job_count, task_count), return_as="generator", batch_size=1)(tasks)
    else:
        results = (
            _run_task(protocol, interventions, max_episode_steps, index) for index in range(task_count)
        )
    progress, finished = get_progress(), []
    progress.start("audit")
    progress.update(0, task_count, "conditions")
    for result in results:
        finished.append(result)
        progress.update(len(finished), task_count, "conditions")
    losses, *returns = finished
    effects, unread_classes = _estimate_effects(interventions, np.array(returns)), find_unread_classes(agent)
    audit = Audit(
        policy=agent.policy_text,
        seed=agent.directory.config.seed if seed is None else seed,
        max_episode_steps=max_episode_steps,
        baseline=make_score(returns[0], protocol.sticky_probability),
        unread_classes=unread_classes,
        effects=effects,
        losses=[each.loss for each in losses],
        findings=summarize_effects(effects, unread_classes),
    )
    if losses:
        outputs.write_bytes(LOSS_IMAGE, render_losses(losses))
    else:
        outputs.remove(LOSS_IMAGE)
    audit.write(outputs)
    return audit


def _list_interventions(protocol: ScoringProtocol, groups: Collection[str]) -> list[Intervention]:
    return [
        intervention
        for name, list_interventions in GROUPS.items()
        if name in groups or not groups
        for intervention in list_interventions(protocol.agent, int(protocol.seeds[0]))
    ]


def _run_task(
    protocol: ScoringProtocol, interventions: list[Intervention], max_episode_steps: int, index: int
) -> Any:
    """Return the losses for `index` 0, the baseline's returns for 1, and then those of each intervention."""
    with report_progress(Progress()):
        if index == 0:
            seeds = protocol.seeds[:MAX_RECORDED_EPISODES]
            return record_losses(protocol.agent, seeds, protocol.sticky_probability, max_episode_steps)
        return _play_episodes(protocol, max_episode_steps, [None, *interventions][index - 1])


def _run_task_in_worker(
    directory: RunDirectory,
    policy_text: str,
    episode_count: int,
    seed: int | None,
    groups: Collection[str],
    max_episode_steps: int,
    index: int,
) -> Any:
    """Interventions are closures over the agent, so a worker builds its own."""
    agent = Agent(directory)
    # policy.txt may have been edited since the audit started.
    agent.policy_text, agent.policy = policy_text, agent.encoder.task.parse(policy_text)
    protocol = ScoringProtocol.for_agent(agent, episode_count, seed)
    return _run_task(protocol, _list_interventions(protocol, groups), max_episode_steps, index)


def _play_episodes(
    protocol: ScoringProtocol, max_episode_steps: int, intervention: Intervention | None
) -> np.ndarray:
    agent = protocol.agent
    encoder = (intervention and intervention.encoder) or agent.encoder
    select_actions = (intervention and intervention.select_actions) or make_action_selector(agent.policy)
    with register_game_variant(agent.env_info.id, intervention.env_kwargs if intervention else {}) as env_id:
        env_info = agent.env_info.model_copy(update={"id": env_id})
        return EpisodeEvaluator(env_info, agent.directory.config.rules, encoder).run_episodes(
            select_actions,
            protocol.seeds,
            protocol.sticky_probability,
            max_episode_steps=max_episode_steps,
            no_reward_timeout=NO_REWARD_TIMEOUT_STEPS,
        )


def _estimate_effects(interventions: list[Intervention], returns: np.ndarray) -> list[Effect]:
    """`returns` is (1 + interventions, episodes), with the baseline's first."""
    differences = returns[1:] - returns[0]
    significant_mask = find_significant_rows(differences)
    return [
        Effect(
            kind=intervention.kind,
            target=intervention.target,
            description=intervention.description,
            line_number=intervention.line_number,
            mean=returns[index + 1].mean(),
            returns=returns[index + 1].tolist(),
            difference=differences[index].mean(),
            interval=bootstrap_interval(differences[index]),
            is_significant=bool(significant_mask[index]),
        )
        for index, intervention in enumerate(interventions)
    ]
