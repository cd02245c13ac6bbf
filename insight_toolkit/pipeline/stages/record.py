"""Plays random actions, and stores clips of the frames."""

from dataclasses import replace

from insight_toolkit.api import Action
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config.metadata import ControlSpec, GameMetadata, load_metadata
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.rollouts.inspection import inspect_env
from insight_toolkit.rollouts.recording import record_clips
from insight_toolkit.runs import RunDirectory, artifacts

MAX_ENV_COUNT = 4
"""With few environments, each gets far into its episode."""


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    env_info = inspect_env(config.env, config.rules, config.seed)
    if metadata := load_metadata(config.env, config.label.card):
        actions = tuple(_describe_action(action, metadata) for action in env_info.actions)
        names = [action.name for action in actions]
        if len(set(names)) < len(names):
            raise UserError(f"The card gives two actions the name {max(names, key=names.count)}.")
        env_info = env_info.model_copy(update={"actions": actions})
    seeds = derive_seeds(config.seed, "record", min(MAX_ENV_COUNT, config.record.clips))
    with make_vector_env(config.env, config.rules, seeds) as env:
        recording = record_clips(env, env_info.actions, config.record, config.seed)
    directory.write_arrays(artifacts.RECORDING, recording._asdict())
    directory.write_json(artifacts.ENV_INFO, env_info.model_dump(mode="json"))


def _describe_action(action: Action, metadata: GameMetadata) -> Action:
    if not action.parts:
        return replace(action, description=action.description or "presses nothing")
    controls = [metadata.controls.get(part, ControlSpec()) for part in action.parts]
    parts = tuple(control.name or part for control, part in zip(controls, action.parts, strict=True))
    descriptions = [*(control.description for control in controls), action.description]
    return Action("".join(parts), action.index, parts, " and ".join(filter(None, descriptions)))
