"""The interventions of an audit, in groups. Each changes the encoder, the action selector or the game."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.envs.factory import is_atari
from insight_toolkit.envs.variants import list_game_variants
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.pipeline.auditing import perturbations
from insight_toolkit.pipeline.auditing.perturbations import PerturbedEncoder
from insight_toolkit.policy import Policy
from insight_toolkit.policy.source import PolicySource
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.evaluation import SingleEpisodeEnv
from insight_toolkit.rollouts.stepping import ActionSelector, make_action_selector
from insight_toolkit.runs.audit import InterventionKind

NOISE_PIXELS = 1.0
DROPOUT_PROBABILITY = 0.1
MAX_VARIANT_COUNT = 4
"""Of the other modes, and of the other difficulties. Some games have over 100 modes."""
MAX_CODE_CHARACTERS = 60


@dataclass(frozen=True)
class Intervention:
    """`Effect` describes the first four fields. The others replace the agent's own, where they are set."""

    kind: InterventionKind
    target: str
    description: str
    line_number: int | None = None
    encoder: ObservationEncoder | None = None
    select_actions: ActionSelector | None = None
    env_kwargs: dict[str, int] = field(default_factory=dict)


def _find_read_classes(agent: Agent) -> list[str]:
    policy = agent.policy
    sources = {name for each in agent.variables if each.name in policy.inputs for name in each.sources}
    for name in policy.collections:  # Instances are measured from the player.
        sources |= {policy.records.collections[name].object_class, PLAYER}
    return [kind.name for kind in agent.encoder.scene.kinds if kind.name in sources]


def find_unread_classes(agent: Agent) -> list[str]:
    read_names = _find_read_classes(agent)
    return [kind.name for kind in agent.encoder.scene.kinds if not kind.spare and kind.name not in read_names]


def _list_input_interventions(agent: Agent, seed: int) -> Iterator[Intervention]:
    encoder, class_names = agent.encoder, _find_read_classes(agent)
    for name in class_names:
        hidden = PerturbedEncoder(encoder, perturbations.hide_class(encoder.scene, name))
        yield Intervention("hide", name, f"hiding {name}", encoder=hidden)
        frozen = PerturbedEncoder(encoder, perturbations.freeze_class(encoder.scene, name))
        yield Intervention("freeze", name, f"freezing {name}", encoder=frozen)
    columns_by_name = defaultdict(list)
    for column, variable in enumerate(agent.variables):
        if variable.name in agent.policy.inputs and not set(variable.sources).intersection(class_names):
            name = variable.quantity if variable.direction else variable.name
            columns_by_name["the previous action" if variable.is_control else name].append(column)
    for name, columns in columns_by_name.items():
        selector = make_frozen_selector(agent.policy, columns)
        yield Intervention("freeze_variable", name, f"freezing {name}", select_actions=selector)


def _list_line_interventions(agent: Agent, seed: int) -> Iterator[Intervention]:
    source = PolicySource(agent.policy_text)
    for line in source.lines:
        label = (
            textwrap.shorten(line.code, MAX_CODE_CHARACTERS, placeholder=" ...")
            if line.is_summand
            else line.name
        )
        selector = make_action_selector(agent.encoder.task.parse(source.remove_line(line)))
        description = f"removing line {line.line_number} ({label})"
        yield Intervention("remove_line", line.name, description, line.line_number, select_actions=selector)


def _list_noise_interventions(agent: Agent, seed: int) -> Iterator[Intervention]:
    if _find_read_classes(agent):
        encoder, scene = agent.encoder, agent.encoder.scene
        noisy = PerturbedEncoder(encoder, perturbations.add_position_noise(scene, NOISE_PIXELS, seed))
        yield Intervention(
            "noise", f"{NOISE_PIXELS:g}", f"adding {NOISE_PIXELS:g} px of noise", encoder=noisy
        )
        lossy = PerturbedEncoder(encoder, perturbations.drop_detections(scene, DROPOUT_PROBABILITY, seed))
        description = f"dropping {DROPOUT_PROBABILITY:.0%} of detections"
        yield Intervention("dropout", f"{DROPOUT_PROBABILITY:g}", description, encoder=lossy)
    selector = make_delayed_selector(make_action_selector(agent.policy))
    yield Intervention("delay", "1", "delaying actions by 1 step", select_actions=selector)


def _list_variant_interventions(agent: Agent, seed: int) -> Iterator[Intervention]:
    if is_atari(agent.env_info.id):
        for key, values in list_game_variants(agent.env_info.id).items():
            indices = np.linspace(0, len(values) - 1, min(len(values), MAX_VARIANT_COUNT)).round()
            for value in (values[int(index)] for index in indices):
                yield Intervention(key, str(value), f"playing {key} {value}", env_kwargs={key: value})


GROUPS: dict[str, Callable[[Agent, int], Iterator[Intervention]]] = {
    "inputs": _list_input_interventions,
    "lines": _list_line_interventions,
    "noise": _list_noise_interventions,
    "variants": _list_variant_interventions,
}
"""Each takes the agent and a seed. An intervention has state, so it serves one set of episodes."""


def make_frozen_selector(policy: Policy, columns: list[int]) -> ActionSelector:
    """Return a selector for which the variables at `columns` keep the values of each episode's first step."""
    initial_values: dict[int, np.ndarray] = {}

    def select_actions(env: EncodedVectorEnv) -> np.ndarray:
        assert isinstance(env, SingleEpisodeEnv)
        variables = env.observation.variables.cpu().numpy().copy()
        for row, episode in zip(variables, env.episode_indices.tolist(), strict=True):
            row[columns] = initial_values.setdefault(episode, row[columns])
        return policy.choose(variables)

    return select_actions


def make_delayed_selector(select_actions: ActionSelector) -> ActionSelector:
    """Return a selector that plays each action one step late. An episode's first action is played twice."""
    pending_actions: dict[int, np.ndarray] = {}

    def select_delayed_actions(env: EncodedVectorEnv) -> np.ndarray:
        assert isinstance(env, SingleEpisodeEnv)
        selected = dict(zip(env.episode_indices.tolist(), select_actions(env), strict=True))
        actions = np.array([pending_actions.get(episode, action) for episode, action in selected.items()])
        pending_actions.update(selected)
        return actions

    return select_delayed_actions
