"""Learns the policies of a run from state, and selects policy.txt among them."""

import logging
import math
from contextlib import closing
from dataclasses import replace

import numpy as np

from insight_toolkit.api import Teacher
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.common.text import format_score
from insight_toolkit.config import RunConfig
from insight_toolkit.config.metadata import load_state_metadata
from insight_toolkit.envs.generic import StateWrapper
from insight_toolkit.observations.state_vector import StateEncoder
from insight_toolkit.pipeline.scoring import MIN_EPISODE_STEP_LIMIT, get_episode_step_limit
from insight_toolkit.pipeline.state_envs import create_env, open_episode_pool
from insight_toolkit.pipeline.teachers import create_teacher
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.teaching import collect_demonstrations
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.training.search.imitation import MAX_IMITATION_TERMS, distill_teacher
from insight_toolkit.training.search.initialization import collect_random_states, make_random_starts
from insight_toolkit.training.search.neural import NeuralTeacher
from insight_toolkit.training.search.optimizer import (
    MAX_NONLINEAR_TERMS,
    MIN_TERM_LIMIT,
    PolicySearch,
    list_forms,
)

logger = logging.getLogger(__name__)

MAX_STORED_STATES = 10_000
MAX_RANDOM_START_TERMS = 16
NEURAL_FRACTION = 0.4
"""The fraction of the steps that trains the neural policy."""


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    with closing(StateWrapper(create_env(config), config.rules)) as env:
        env.reset(seed=0)
        first = env.codec.actions[0]
        # One step raises `UserError` if the environment violates Gymnasium's API.
        env.step(np.clip(0, env.codec.space.low, env.codec.space.high) if first.bounds else first.index)
        env_info = _describe_env(env, config)
    names = {variable.name for variable in StateEncoder(config, env_info).task.variables}
    columns = [index for index, each in enumerate(env_info.state) if each.name in names]
    teacher = create_teacher(config) if config.teacher else None
    linear_term_count = len(list_forms(env_info, columns, 0)[0].terms)
    term_limit = config.search.max_terms or max(MIN_TERM_LIMIT, linear_term_count)
    start = config.search.start
    is_neural = start == "neural" or (start == "auto" and linear_term_count > MAX_RANDOM_START_TERMS)
    forms = list_forms(
        env_info, columns, MAX_IMITATION_TERMS if teacher or is_neural else MAX_NONLINEAR_TERMS
    )
    if teacher:
        _store_teacher_episodes(directory, teacher)
    with open_episode_pool(config, MIN_EPISODE_STEP_LIMIT) as pool, limit_torch_threads(1):

        def report_score(score: float, **scalars: int) -> None:
            directory.log_metrics("search", step=pool.step_count, score=score, **scalars)
            get_progress().update(min(pool.step_count, config.steps), config.steps, "steps", score)

        if not teacher:
            states = collect_random_states(pool, env_info, config.seed)
            if is_neural:
                teacher = NeuralTeacher(pool, forms[0], states, config.search.gamma)
                teacher.train(math.ceil(NEURAL_FRACTION * config.steps), config.seed, report_score)
        if teacher:
            starts = distill_teacher(pool, teacher, forms, term_limit, config.seed)
        else:
            starts = make_random_starts(forms[-1], states, config.search.restarts)
        search = PolicySearch(pool, config.search, config.steps, config.seed, report_score)
        candidates = search.find_policies(starts, term_limit)
        selected_index, scores = search.select_policy(candidates)
    directory.write_json(artifacts.ENV_INFO, env_info.model_dump(mode="json"))
    entries = []
    for candidate, score in zip(candidates, scores, strict=True):
        size, text = len(candidate.form.terms), candidate.form.format_policy(candidate.coefficients)
        directory.write_text(artifacts.get_policy_name(size), text)
        terms = int((candidate.coefficients != 0).sum())
        entries.append(artifacts.PolicyEntry(size=size, terms=terms, score=score))
        logger.info("%d terms: %s", terms, format_score(score))
    artifacts.PolicyIndex(chosen=entries[selected_index].size, rungs=tuple(entries)).write(directory)
    artifacts.activate_policy(directory, entries[selected_index].size)


def _store_teacher_episodes(directory: RunDirectory, teacher: Teacher) -> None:
    """Play the evaluation's seeds with `teacher`, so that no later stage loads it. Learning reads none."""
    config = directory.config
    seeds = derive_seeds(config.seed, "evaluate", config.evaluate.episodes)
    with open_episode_pool(config, get_episode_step_limit(config)) as pool:
        demonstrations = collect_demonstrations(pool, teacher, seeds).subsample(MAX_STORED_STATES)
    directory.write_arrays(artifacts.DEMONSTRATIONS, demonstrations._asdict())


def _describe_env(env: StateWrapper, config: RunConfig) -> EnvInfo:
    """Return the description of `env`, with the names from `config` or its card."""
    card, entries, actions = (
        load_state_metadata(config.env, config.label.card),
        env.entries,
        env.codec.actions,
    )
    descriptions = card.state if card else {}
    if config.label.card is True and len(descriptions) != len(entries):
        descriptions = {}  # `env_kwargs` can change the state that a built-in card describes.
    if names := config.variables.names or tuple(descriptions):
        if not len(set(names)) == len(names) == len(entries):
            raise UserError(
                f"{config.env} has {len(entries)} state entries, but variables.names or the card has "
                f"{len(set(names))} distinct names."
            )
        entries = tuple(
            entry.model_copy(update={"name": name, "description": descriptions.get(name, "")})
            for entry, name in zip(entries, names, strict=True)
        )
    if card:
        renamed = {key: control.name or key for key, control in card.controls.items()}
        parts = [tuple(renamed.get(part, part) for part in action.parts) for action in actions]
        actions = tuple(
            replace(action, name="".join(own) or action.name, parts=own)
            for action, own in zip(actions, parts, strict=True)
        )
    return EnvInfo(id=config.env, actions=actions, state=entries, action_space=env.codec.space)
