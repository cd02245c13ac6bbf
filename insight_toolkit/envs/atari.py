"""Atari: a vector environment, and a wrapper with the same preprocessing for a single environment."""

import functools
import math
from typing import Any

import ale_py
import cv2
import gymnasium as gym
import numpy as np
from ale_py import vector_env
from gymnasium.vector import AutoresetMode

from insight_toolkit.common.devices import get_cpu_count
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.emulator import FRAME_SKIP, SerialEmulators, load_game
from insight_toolkit.envs.vector import StepResult, VectorEnv

FIRE_RESET_STEPS = 2
"""Some games wait for FIRE, so each life starts with it. Sticky actions can drop a single step."""
STAGGER_STEPS = 2048


@functools.cache
def _inspect_game(env_id: str) -> tuple[int, int, list[ale_py.Action]]:
    """Return the screen height, the screen width and the actions that `env_id` is registered with."""
    env_kwargs, ale = gym.spec(env_id).kwargs, ale_py.ALEInterface()
    if env_kwargs.get("continuous"):
        raise UserError(f"{env_id} is registered with continuous=True. Only discrete actions can be learned.")
    load_game(ale, env_kwargs)
    height, width = ale.getScreenDims()
    full_action_space = env_kwargs.get("full_action_space")
    return height, width, ale.getLegalActionSet() if full_action_space else ale.getMinimalActionSet()


class FireOnReset:
    """Replaces the first actions of each life by FIRE, if `action_names` contains it."""

    def __init__(self, action_names: list[str], num_envs: int) -> None:
        self._fire_action = action_names.index("FIRE") if "FIRE" in action_names else None
        self._remaining_steps = np.zeros(num_envs, dtype=np.int64)

    def reset(self, new_life_mask: np.ndarray | bool) -> None:
        self._remaining_steps[new_life_mask] = FIRE_RESET_STEPS

    def override_actions(self, actions: np.ndarray) -> np.ndarray:
        self._remaining_steps -= 1
        if self._fire_action is None:
            return actions
        return np.where(self._remaining_steps >= 0, self._fire_action, actions)


class AtariVectorEnv(VectorEnv):
    """Max-pooled RGB frames at the game's own size. See `make_vector_env` for the arguments.

    The emulators run in ale-py's threads, unless `cpu_fraction` is 0 or `env_id` has a mode or a difficulty.
    """

    def __init__(
        self,
        env_id: str,
        options: EnvOptions,
        seeds: np.ndarray,
        sticky_probability: float,
        cpu_fraction: float,
    ) -> None:
        super().__init__(seeds)
        if unknown := sorted(options.env_kwargs.keys() - {"mode", "difficulty"}):
            raise UserError(f"env_kwargs.{unknown[0]}: an Atari game takes only mode and difficulty.")
        if not all(isinstance(value, int) for value in options.env_kwargs.values()):
            raise UserError("env_kwargs: the mode and the difficulty of an Atari game must be integers.")
        env_kwargs = gym.spec(env_id).kwargs | options.env_kwargs
        self._height, self._width, actions = _inspect_game(env_id)
        self._env: SerialEmulators | vector_env.AtariVectorEnv
        if not cpu_fraction or env_kwargs.get("mode") is not None or env_kwargs.get("difficulty") is not None:
            self._env = SerialEmulators(env_kwargs, actions, self.num_envs, options.noops, sticky_probability)
        else:
            self._env = vector_env.AtariVectorEnv(
                env_kwargs["game"],
                self.num_envs,
                num_threads=min(math.ceil(cpu_fraction * get_cpu_count()), self.num_envs),
                # The emulator's own limit leaves a stale last frame, so `step_wait` applies the limit.
                max_num_frames_per_episode=2**30,
                repeat_action_probability=sticky_probability,
                full_action_space=bool(env_kwargs.get("full_action_space")),
                autoreset_mode=AutoresetMode.SAME_STEP,
                img_height=self._height,
                img_width=self._width,
                grayscale=False,
                stack_num=1,
                frameskip=FRAME_SKIP,
                noop_max=options.noops,
                reward_clipping=False,
                use_fire_reset=False,
            )
        names = [action.name for action in actions]
        self.action_names = dict(enumerate(names))
        self._fire_on_reset = FireOnReset(names, self.num_envs)
        self._max_steps = options.max_frames // FRAME_SKIP
        self._episode_steps = np.zeros(self.num_envs, dtype=np.int64)
        self._lives = np.zeros(self.num_envs, dtype=np.int32)

    def set_frame_height(self, height: int) -> None:
        self._height = height

    def _get_frames(self, stacks: np.ndarray) -> np.ndarray:
        if stacks.shape[2] == self._height:
            return stacks[:, 0]
        size = (self._width, self._height)
        return np.stack([cv2.resize(stack[0], size, interpolation=cv2.INTER_AREA) for stack in stacks])

    def _reset(self, seeds: np.ndarray | None) -> np.ndarray:
        stacks, info = self._env.reset(seed=seeds)
        self._lives = info["lives"]
        self._episode_steps[:] = 0
        self._fire_on_reset.reset(True)
        return self._get_frames(stacks)

    def stagger_episodes(self) -> np.ndarray:
        remaining_steps = np.linspace(STAGGER_STEPS, 0, self.num_envs, endpoint=False).astype(np.int64)
        self._episode_steps = np.maximum(self._episode_steps, self._max_steps - remaining_steps)
        return np.ones(self.num_envs, dtype=bool)

    def step_async(self, actions: np.ndarray) -> None:
        self._env.send(self._fire_on_reset.override_actions(actions))

    def step_wait(self) -> StepResult:
        stacks, rewards, terminated, _, info = self._env.recv()
        frames = self._get_frames(stacks)
        life_lost = np.where(terminated, self._lives > 0, info["lives"] < self._lives)
        self._episode_steps += 1
        truncated = (self._episode_steps >= self._max_steps) & ~terminated
        final_frames = frames[truncated]
        if len(final_frames):
            stacks, info = self._env.reset(options={"reset_mask": truncated})
            frames = self._get_frames(stacks)
        done = terminated | truncated
        self._lives = info["lives"]
        self._episode_steps[done] = 0
        self._fire_on_reset.reset(done | life_lost)
        return StepResult(frames, rewards.astype(np.float32), done, life_lost, truncated, final_frames)

    def close(self) -> None:
        # The emulator's threads end when it is garbage-collected.
        del self._env


class AtariWrapper(gym.Wrapper):
    """Gives `env` the preprocessing and the actions that `AtariVectorEnv` has for `env_id`.

    `env` may have another mode, difficulty or action set. Raises `UserError` if it is another game, skips
    frames, lacks one of the actions or does not observe the RGB screen.
    """

    def __init__(self, env: gym.Env, env_id: str, options: EnvOptions) -> None:
        height, width, actions = _inspect_game(env_id)
        atari_env = _check_env(env, env_id, (height, width, 3))
        super().__init__(env)
        self._action_names, own_names = [action.name for action in actions], atari_env.get_action_meanings()
        if missing_names := [name for name in self._action_names if name not in own_names]:
            raise UserError(
                f"The environment lacks the agent's action {missing_names[0]}: "
                "make it with full_action_space=True."
            )
        self.action_space = gym.spaces.Discrete(len(actions))
        self._own_actions = [own_names.index(name) for name in self._action_names]
        self._noop_action = own_names.index("NOOP") if "NOOP" in own_names else None
        self._ale, self._options = atari_env.ale, options
        self._fire_on_reset = FireOnReset(self._action_names, 1)
        self._episode_steps = 0

    def get_action_meanings(self) -> list[str]:
        return self._action_names

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        frame, info = self.env.reset(**arguments)
        for _ in range(self.np_random.integers(1, self._options.noops + 1) if self._options.noops else 0):
            if self._noop_action is None:
                self._ale.act(ale_py.Action.NOOP)
                frame, done = self._ale.getScreenRGB(), self._ale.game_over()
            else:
                frame, _, terminated, truncated, step_info = self.env.step(self._noop_action)
                info, done = info | step_info, terminated or truncated
            if done:
                frame, info = self.env.reset(**arguments)
        self._episode_steps = 0
        self._fire_on_reset.reset(True)
        return frame, info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        own_action = self._own_actions[self._fire_on_reset.override_actions(np.array([action]))[0]]
        lives, frames, total_reward = self._ale.lives(), [], 0.0
        for _ in range(FRAME_SKIP):
            frame, reward, terminated, truncated, info = self.env.step(own_action)
            frames.append(frame)
            total_reward += float(reward)
            if terminated or truncated:
                break
        self._fire_on_reset.reset(self._ale.lives() < lives)
        self._episode_steps += 1
        truncated = truncated or self._episode_steps >= self._options.max_frames // FRAME_SKIP
        return np.max(frames[-2:], axis=0), total_reward, terminated, truncated, info


def _check_env(env: gym.Env, env_id: str, frame_shape: tuple[int, int, int]) -> ale_py.AtariEnv:
    """Return the unwrapped `env`. Raises `UserError` unless an agent for `env_id` can play it."""
    atari_env, remedy = getattr(env, "unwrapped", env), f"Use gymnasium.make({env_id!r}, frameskip=1)."
    if not isinstance(atari_env, ale_py.AtariEnv):
        raise UserError(f"{type(atari_env).__name__} is not an Atari environment of ale-py. {remedy}")
    if atari_env._game != (game := gym.spec(env_id).kwargs["game"]):
        raise UserError(f"The agent plays {game}, but the environment is {atari_env._game}. {remedy}")
    if atari_env._frameskip != 1:
        raise UserError("The agent skips frames itself: make the Atari environment with frameskip=1.")
    if env.action_space != gym.spaces.Discrete(len(atari_env.get_action_meanings())):
        raise UserError(f"The agent needs the game's discrete actions, not {env.action_space}. {remedy}")
    if (env.observation_space.shape, env.observation_space.dtype) != (frame_shape, np.uint8):
        raise UserError(
            f"The agent needs uint8 RGB observations of shape {frame_shape}, not {env.observation_space}. "
            "Make the environment with obs_type='rgb' and without observation wrappers."
        )
    return atari_env
