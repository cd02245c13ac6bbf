"""Finds an environment's frame size and its distinct actions by playing it."""

import re
from dataclasses import replace

import numpy as np

from insight_toolkit.api import Action
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.evaluation import evaluate_constant_actions
from insight_toolkit.rollouts.stepping import run_steps

TRIAL_COUNT = 6
TRIAL_STEPS = 300
ACTION_REPEAT = 6
CONSTANT_ACTION_STEPS = 1000
MIN_PRESSES_PER_EFFECT = 50
"""FIRE is held down if it changes the screen less than once in this many presses."""


def inspect_env(env_id: str, options: EnvOptions, seed: int = 0) -> EnvInfo:
    """Describe the environment `env_id`. Where FIRE rarely matters, RIGHT presses RIGHTFIRE and so on.

    Its rare effect then tends to help: it serves a ball, or hits it harder.
    """
    with make_vector_env(env_id, options, derive_seeds(seed, "probe", 1)) as env:
        height, width = env.reset().shape[1:3]
        actions = [Action(name, index, _split_controls(name)) for index, name in env.action_names.items()]
    by_controls = {action.parts: action for action in actions}
    without_fire = [by_controls.get(_split_controls(each.name.replace("FIRE", "")), each) for each in actions]
    if (
        options.merge_actions
        and without_fire != actions
        and not _differ_often(env_id, options, actions, without_fire)
    ):
        with_fire = {
            plain: action for plain, action in zip(without_fire, actions, strict=True) if plain != action
        }
        actions = [
            replace(action, index=with_fire[action].index, description="holds FIRE")
            if action in with_fire
            else action
            for action in actions
            if action in without_fire
        ]
    return EnvInfo(id=env_id, height=height, width=width, actions=tuple(actions))


def find_best_constant_action(env_info: EnvInfo, options: EnvOptions) -> int | None:
    """Return the index of the action with the highest return when it is held, or None if none is positive."""
    returns = evaluate_constant_actions(env_info, options, derive_seeds(0, "probe", 1), CONSTANT_ACTION_STEPS)
    return int(returns.argmax()) if returns.max() > 0 else None


def _split_controls(name: str) -> tuple[str, ...]:
    return (
        ()
        if name in ("NOOP", "")
        else tuple(re.findall(r"UP|DOWN|LEFT|RIGHT|FIRE|A\d+(?:V\d+)?", name)) or (name,)
    )


def _differ_often(env_id: str, options: EnvOptions, actions: list[Action], substitutes: list[Action]) -> bool:
    """Play the same random sequences with `actions` and with `substitutes`, and see when the frames diverge.

    A third copy plays the first action throughout, which shows when the opening ends and presses count. The
    seeds are fixed, so that every run of a game gets the same actions.
    """
    variants = np.array(
        [range(len(actions)), [actions.index(each) for each in substitutes], [0] * len(actions)]
    )
    draws = np.random.default_rng(0).integers(len(actions), size=(TRIAL_STEPS // ACTION_REPEAT, TRIAL_COUNT))
    sequence = iter(draws.repeat(ACTION_REPEAT, axis=0))
    diverged, press_count = np.zeros((2, TRIAL_COUNT), dtype=bool), 0
    with make_vector_env(env_id, options, np.tile(derive_seeds(0, "probe", TRIAL_COUNT), 3)) as env:
        envs = [EncodedVectorEnv(env, actions)]
        for _ in range(len(draws)):
            for _, taken, result in run_steps(
                envs, lambda _: variants[:, next(sequence)].ravel(), ACTION_REPEAT
            ):
                frames, (original, substitute, _) = (
                    result.frames.reshape(3, TRIAL_COUNT, -1),
                    taken.reshape(3, -1),
                )
                press_count += int(((original != substitute) & ~diverged[0] & diverged[1]).sum())
                diverged |= (frames[1:] != frames[0]).any(axis=2)
            if diverged[0].all():
                break
    return press_count <= MIN_PRESSES_PER_EFFECT * max(1, int(diverged[0].sum()))
