"""Any Gymnasium environment other than Atari, observed as pixels, objects or a state vector."""

from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import StickyAction

from insight_toolkit.api.spaces import MAX_FRAME_SIDE, EnvInfo
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.checked import CheckedWrapper, convert_reward
from insight_toolkit.envs.images import (
    MIN_IMAGE_SIDE,
    ImageLayout,
    find_images,
    find_newest_frame,
    is_padded_stack,
    is_plain_image,
)
from insight_toolkit.envs.objects import ObjectWrapper
from insight_toolkit.envs.state import StateReader, list_state_entries
from insight_toolkit.envs.vector import StepResult, VectorEnv

MAX_CELL_CODE = 127
"""A uint8 observation whose upper bound is no higher holds codes, not intensities."""
MAX_PROBE_STEPS = 200
PROBE_TRANSITION_COUNT = 6
"""The number of changing observations from which a frame stack and its order are inferred."""


class StateWrapper(CheckedWrapper):
    """Flattens the observations of `env` to the float64 vector of `entries`."""

    def __init__(self, env: gym.Env, options: EnvOptions) -> None:
        super().__init__(env, options)
        self.entries = list_state_entries(env.observation_space, self._name)
        self.observation_space = Box(-np.inf, np.inf, (len(self.entries),), np.float64)
        self._reader = StateReader(self.entries, self._name)

    def require_match(self, expected: EnvInfo) -> None:
        """Raise `UserError` unless the state entries and the action space are as `expected`."""
        actual_layout, expected_layout = (
            [(entry.path, entry.category) for entry in entries] for entries in (self.entries, expected.state)
        )
        if actual_layout != expected_layout:
            raise UserError(
                f"{self._name} has the observations {self.env.observation_space}, which do not match the "
                f"{len(expected.state)} state entries that the agent was trained on in {expected.id}."
            )
        if (space := expected.action_space) and self.codec.space != space:
            raise UserError(
                f"{self._name} has the actions {self.env.action_space}, but the agent was trained on "
                f"{expected.id} with a {space.kind} space from {list(space.low)} to {list(space.high)}."
            )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, _ = self._reset_env(seed, options)
        return self._reader.read([observation])[0], {}  # Batching `info` would cost more than the step.

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self._step_env(action)
        state = self._reader.read([observation])[0]
        return state, convert_reward(reward, self), bool(terminated), bool(truncated), {}


class PixelWrapper(CheckedWrapper):
    """Gives `env` uint8 RGB frames of at most `MAX_FRAME_SIDE`, finite rewards and the limit in `options`.

    Frames come from a uint8 channel-last observation, else from `render` if `render_mode` is "rgb_array",
    else from any other image in the observation. Raises `UserError` if there are none, if the actions are
    not discrete, or when `env` violates Gymnasium's API.
    """

    def __init__(self, env: gym.Env, options: EnvOptions) -> None:
        super().__init__(env, options)
        if self.codec.is_continuous:
            raise UserError(
                f"{self._name} has the actions {env.action_space}. Only discrete actions can be learned from "
                "pixels. Set observation=state, or wrap it in gymnasium.wrappers.DiscretizeAction."
            )
        self._uses_render = env.render_mode == "rgb_array" and not _is_screen(env.observation_space)
        self._layout = self._find_render_layout() if self._uses_render else self._find_observation_layout()
        self._newest_channels: slice | None = slice(None) if self._uses_render else None
        self._requires_color = False
        scale = min(1.0, MAX_FRAME_SIDE / max(self._layout.size))
        self._height, self._width = (max(1, round(side * scale)) for side in self._layout.size)
        self.observation_space = Box(0, 255, (self._height, self._width, 3), np.uint8)

    def require_match(self, expected: EnvInfo, requires_color: bool) -> None:
        """Raise `UserError` unless actions and frame size are as `expected`. Color is checked by `reset`."""
        self.require_actions(expected)
        if (self._height, self._width) != (expected.height, expected.width):
            hint = " If it was trained on rendered frames, pass render_mode='rgb_array' to gym.make."
            raise UserError(
                f"{self._name} has frames of (height, width) {self._height, self._width}, but the agent was "
                f"trained on {expected.id} with {expected.height, expected.width}."
                + (hint if not self._uses_render and _can_render(self.env) else "")
            )
        self._requires_color = requires_color

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self._reset_env(seed, options)
        if self._newest_channels is None:
            image, channel_counts = self._read_image(observation), self._layout.get_frame_channel_counts()
            if image.shape[2] in channel_counts or (image.shape[2] == 3 and not is_padded_stack(image, 1)):
                self._newest_channels = slice(None)
            else:
                self._newest_channels = self._probe_frame_stack(image.copy(), options)
                observation, info = self._reset_env(seed, options)
        return self._make_frame(observation), info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._step_env(action)
        return (
            self._make_frame(observation),
            convert_reward(reward, self),
            bool(terminated),
            bool(truncated),
            info,
        )

    def _find_render_layout(self) -> ImageLayout:
        self._reset_env(None, None)
        return ImageLayout(Box(0, 255, self._render_image().shape, np.uint8))

    def _find_observation_layout(self) -> ImageLayout:
        layouts = list(find_images(self.env.observation_space))
        # Among several images, such as a camera and its depth map, an RGB one is the screen.
        layouts = [layout for layout in layouts if 3 in layout.channel_shape] or layouts
        if len(layouts) > 1:
            raise UserError(
                f"{self._name} has several images: {', '.join(str(list(each.path)) for each in layouts)}. "
                "Select one with gymnasium.wrappers.FilterObservation."
            )
        if not layouts:
            raise UserError(
                f"{self._name} gives no pixels: its observation_space {self.env.observation_space} holds no "
                "image, so it needs render_mode='rgb_array'."
            )
        return layouts[0]

    def _render_image(self) -> np.ndarray:
        result = self.env.render()
        image = np.asarray(result)
        if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
            raise UserError(
                f"render() of {self._name} returned {f'the shape {image.shape}' if image.ndim else result}. "
                "With render_mode='rgb_array' it must return an array of shape (height, width, 3)."
            )
        return image

    def _read_image(self, observation: Any) -> np.ndarray:
        source = self._render_image() if self._uses_render else observation
        try:
            return self._layout.read(source)
        except ValueError as error:
            subject = "rendered frame" if self._uses_render else "observation"
            raise UserError(f"The {subject} of {self._name} {error}.") from error

    def _probe_frame_stack(self, first_image: np.ndarray, options: Any) -> slice:
        """Take random actions from `first_image`, and return the channels that hold the newest frame."""
        image, transitions = first_image, []
        for action in np.random.default_rng(0).choice(self._actions, MAX_PROBE_STEPS):
            observation, _, terminated, truncated, _ = self._step_env(int(action))
            previous, image = image, self._read_image(observation).copy()
            if not np.array_equal(previous, image):
                transitions.append((previous, image))
            if len(transitions) == PROBE_TRANSITION_COUNT:
                break
            if terminated or truncated:
                image = self._read_image(self._reset_env(None, options)[0]).copy()
        try:
            return find_newest_frame(first_image, transitions, self._layout.get_frame_channel_counts())
        except ValueError as error:
            raise UserError(f"The observation of {self._name} {error}.") from error

    def _make_frame(self, observation: Any) -> np.ndarray:
        image = self._read_image(observation)[..., self._newest_channels][..., :3]
        frame = cv2.resize(image, (self._width, self._height), interpolation=cv2.INTER_AREA)
        if frame.ndim == 3:
            return frame
        if self._requires_color:
            raise UserError(f"{self._name} has grayscale frames, but the agent was trained on color frames.")
        return cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)


def _can_render(env: gym.Env) -> bool:
    return "rgb_array" in env.metadata.get("render_modes", ())


def _is_screen(space: gym.Space) -> bool:
    """Return whether `space` is a plain image, as opposed to a small or low-valued grid of cell codes."""
    if not (isinstance(space, Box) and is_plain_image(space)):
        return False
    return min(space.shape[:2]) >= MIN_IMAGE_SIDE and space.high.max() > MAX_CELL_CODE


def make_pixel_env(env_id: str, options: EnvOptions, sticky_probability: float = 0.0) -> gym.Env:
    """Create the registered environment `env_id` in a `PixelWrapper`. Raises `UserError`."""
    env = make_env(env_id, options)
    if not _is_screen(env.observation_space) and _can_render(env) and env.render_mode != "rgb_array":
        env.close()
        try:
            env = make_env(env_id, options, render_mode="rgb_array")
        except UserError:
            # An entry point that wraps an environment inherits its metadata, but may not take `render_mode`.
            if not any(find_images(env.observation_space)):
                raise
            env = make_env(env_id, options)
    try:
        env = PixelWrapper(env, options)
    except (gym.error.Error, ImportError) as error:  # The first `render` imports optional dependencies.
        raise UserError(f"{env_id} cannot be opened: {error}") from error
    return StickyAction(env, sticky_probability) if sticky_probability else env


def make_object_env(env_id: str, options: EnvOptions, sticky_probability: float = 0.0) -> gym.Env:
    """Create the registered environment `env_id` in an `ObjectWrapper`. Raises `UserError`."""
    env = ObjectWrapper(make_env(env_id, options), options)
    return StickyAction(env, sticky_probability) if sticky_probability else env


def make_state_env(env_id: str, options: EnvOptions, sticky_probability: float = 0.0) -> gym.Env:
    """Create the registered environment `env_id` in a `StateWrapper`. Raises `UserError`."""
    env = StateWrapper(make_env(env_id, options), options)
    return StickyAction(env, sticky_probability) if sticky_probability else env


def make_env(env_id: str, options: EnvOptions, **kwargs: Any) -> gym.Env:
    """Create the registered environment `env_id` with `options.env_kwargs`. Raises `UserError`."""
    try:
        # CheckedWrapper reports violations of the API, where Gymnasium's checker warns or asserts.
        env = gym.make(env_id, **{"disable_env_checker": True, **options.env_kwargs, **kwargs})
        _ = env.observation_space, env.action_space  # Raises if the environment does not define them.
    except Exception as error:
        raise UserError(f"{env_id} cannot be opened: {type(error).__name__}: {error}") from error
    return env


class GymnasiumVectorEnv(VectorEnv):
    """Steps Gymnasium environments sequentially. See `make_vector_env` for the arguments."""

    def __init__(
        self, env_id: str, options: EnvOptions, seeds: np.ndarray, sticky_probability: float
    ) -> None:
        super().__init__(seeds)
        make_wrapped_env = make_state_env if options.reads_state else make_pixel_env
        make_wrapped_env = make_object_env if options.reads_objects else make_wrapped_env
        self._env = SyncVectorEnv(
            [lambda: make_wrapped_env(env_id, options, sticky_probability)] * self.num_envs,
            autoreset_mode=AutoresetMode.SAME_STEP,
        )
        self.action_names = self._env.envs[0].get_wrapper_attr("action_names")
        self._actions = np.zeros(self.num_envs, dtype=np.int64)

    def _reset(self, seeds: np.ndarray | None) -> np.ndarray:
        return self._env.reset(seed=None if seeds is None else seeds.tolist())[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> StepResult:
        frames, rewards, terminated, truncated, info = self._env.step(self._actions)
        truncated = truncated & ~terminated
        final_frames = np.stack(info["final_obs"][truncated]) if truncated.any() else frames[:0]
        done, life_lost = terminated | truncated, np.zeros_like(terminated)
        return StepResult(frames, rewards.astype(np.float32), done, life_lost, truncated, final_frames)

    def close(self) -> None:
        self._env.close()
