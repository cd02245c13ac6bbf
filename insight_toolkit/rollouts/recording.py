"""Records clips of random play, and interventions: different actions from the same state."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from insight_toolkit.api import Action
from insight_toolkit.config.schema import RecordOptions
from insight_toolkit.envs.vector import Recording, VectorEnv
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.stepping import run_steps

MAX_ACTION_REPEAT = 40
"""Each action is repeated a log-uniform number of times, because independent draws explore very little."""
BRANCH_COUNT = 4
MAX_PREFIX_STEPS = 160
"""The prefix is replayed in every branch, so it dominates the cost."""
MAX_LATENCY_STEPS = 256
"""How long the branches may stay equal, as during an intro or after a lost life."""
INTERVENTION_STEPS = 2
BRANCH_ACTION_REPEAT = 8


def record_clips(env: VectorEnv, actions: Sequence[Action], options: RecordOptions, seed: int) -> Recording:
    """Reset `env`, play random `actions`, and return the clips that `options` asks for."""
    rng, num_envs = np.random.default_rng(seed), env.num_envs
    encoded_env = EncodedVectorEnv(env, actions)
    shape = (options.clips, options.steps)
    frames = np.empty((*shape, *encoded_env.frames.shape[1:]), np.uint8)
    recording = Recording(frames, np.empty(shape, int), np.empty(shape, bool))
    random_actions = _generate_random_actions(rng, len(actions), num_envs)
    for start in range(0, options.clips, num_envs):
        clip_count = min(num_envs, options.clips - start)
        # The first clips skip nothing, to show the screen before any object is removed.
        skipped_steps = options.skip if start else 0
        steps = run_steps([encoded_env], lambda _: next(random_actions), skipped_steps + options.steps)
        for step, (_, taken_actions, result) in enumerate(steps, -skipped_steps):
            if step >= 0:
                for array, values in zip(recording, (result.frames, taken_actions, result.done), strict=True):
                    array[start : start + clip_count, step] = values[:clip_count]
        get_progress().update(start + clip_count, options.clips, "clips")
    return recording


def record_interventions(env: VectorEnv, seeds: np.ndarray) -> list[np.ndarray]:
    """For each of `seeds`, bring all environments of `env` to one state, and play different actions in each.

    The environments must have been created with equal seeds.
    Returns uint8 (branches, steps, height, width, 3) for each intervention that had an effect,
    from the first step that differs. There are none if states cannot be reproduced from their seeds.
    """
    actions = [Action(name, index, ()) for index, name in env.action_names.items()]
    encoded_env, interventions = EncodedVectorEnv(env, actions), []
    for index, seed in enumerate(seeds):
        rng = np.random.default_rng(seed)
        # Seeding an Atari emulator reloads its ROM, and a plain reset usually gives equal states there.
        for reset_seeds in (None, np.full(env.num_envs, seed)):
            encoded_env.reset(reset_seeds)
            if _play_prefix(encoded_env, rng, len(actions)):
                if len(frames := _play_branches(encoded_env, rng, len(actions))) > 1:
                    interventions.append(np.stack(frames[1:], axis=1))
                break
        get_progress().update(index + 1, len(seeds), "interventions")
    return interventions


def _play_prefix(env: EncodedVectorEnv, rng: np.random.Generator, action_count: int) -> bool:
    """Play the same random actions in every environment, and return whether their frames are then equal."""
    actions = _generate_random_actions(rng, action_count, 1)
    step_count = int(rng.integers(1, MAX_PREFIX_STEPS))
    deque(run_steps([env], lambda _: next(actions).repeat(env.num_envs), step_count), maxlen=0)
    return bool((env.frames == env.frames[0]).all())


def _play_branches(env: EncodedVectorEnv, rng: np.random.Generator, action_count: int) -> list[np.ndarray]:
    """Return the last frames that are equal in all environments, and those after them in that episode."""
    frames = [env.frames.copy()]
    for step in range(MAX_LATENCY_STEPS):
        if len(frames) == 1 and step % BRANCH_ACTION_REPEAT == 0:
            actions = np.resize(rng.permutation(action_count), env.num_envs)
        env.step_async(actions)
        env.observe(result := env.env.step_wait())
        if len(frames) == 1 and (result.frames == result.frames[0]).all():
            frames.clear()
        elif result.done.any():
            break
        frames.append(result.frames.copy())
        if len(frames) > INTERVENTION_STEPS:
            break
    return frames


def _generate_random_actions(
    rng: np.random.Generator, action_count: int, num_envs: int
) -> Iterator[np.ndarray]:
    held_actions, remaining = np.zeros((2, num_envs), int)
    while True:
        held_actions = np.where(remaining > 0, held_actions, rng.integers(action_count, size=num_envs))
        remaining = np.where(remaining > 0, remaining, MAX_ACTION_REPEAT ** rng.random(num_envs) // 1) - 1
        yield held_actions
