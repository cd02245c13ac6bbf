import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.wrappers import (
    FrameStackObservation,
    GrayscaleObservation,
    RepeatAction,
    TransformAction,
    TransformObservation,
    TransformReward,
)
from toy_games import HEIGHT, WIDTH, Catch
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env, wrap_env
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.inspection import inspect_env

RGB = Catch.observation_space
VECTOR = Box(0, 1, (3,))


@pytest.fixture
def register(monkeypatch):
    """Returns a function that registers an entry point as Custom-v0 for one test."""

    def register_env(entry_point, **arguments):
        spec = gym.envs.registration.EnvSpec("Custom-v0", entry_point, **arguments)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return register_env


def collect_frames(env, step_count=20):
    return np.stack([env.reset(seed=3)[0], *(env.step(index % 3)[0] for index in range(step_count))])


def collect_wrapped_frames(env):
    return collect_frames(wrap_env("Custom-v0", env, EnvOptions()))


def transform(env, function, low=0, high=255):
    """Apply `function` to the observations of `env`, and declare a Box of the result's shape and dtype."""
    sample = function(env.observation_space.sample())
    return TransformObservation(env, function, Box(low, high, sample.shape, sample.dtype))


def stack_gray(count=4, **arguments):
    return FrameStackObservation(GrayscaleObservation(Catch()), count, **arguments)


def stack_rgb(count=4):
    return FrameStackObservation(Catch(), count)


def move_first_axis_last(stack):
    return np.moveaxis(stack, 0, -1)


def add_alpha(frame):
    return np.dstack([frame, np.full(frame.shape[:2], 255, np.uint8)])


class Rendered(Catch):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    observation_space = VECTOR

    def __init__(self, render_mode=None, convert=lambda frame: frame):
        super().__init__()
        self.render_mode, self.convert = render_mode, convert

    def draw(self):
        return np.zeros(3, np.float32)

    def render(self):
        return self.convert(super().draw())


COLOR_ENVS = {
    "channel first": lambda: transform(Catch(), lambda frame: frame.transpose(2, 0, 1)),
    "rgba": lambda: transform(Catch(), add_alpha),
    "rgba, channel first": lambda: transform(Catch(), lambda frame: add_alpha(frame).transpose(2, 0, 1)),
    "rgba, transparent background": lambda: transform(
        Catch(), lambda frame: np.dstack([frame, np.uint8(255) * (frame[..., 0] > 20)])
    ),
    "dict": lambda: TransformObservation(
        Catch(),
        lambda frame: {"image": frame, "depth": frame[..., 0], "state": np.zeros(3)},
        Dict(image=RGB, depth=Box(0, 255, (HEIGHT, WIDTH), np.uint8), state=VECTOR),
    ),
    "nested": lambda: TransformObservation(
        Catch(), lambda frame: (0, {"camera": frame}), Tuple([Discrete(2), Dict(camera=RGB)])
    ),
    "stack": stack_rgb,
    "stack of one": lambda: stack_rgb(1),
    "stack, newest first": lambda: transform(stack_rgb(), lambda stack: stack[::-1]),
    "stack, last axis": lambda: transform(stack_rgb(), move_first_axis_last),
    "stack, channel first": lambda: transform(stack_rgb(3), lambda stack: stack.transpose(0, 3, 1, 2)),
    "stack, concatenated": lambda: transform(stack_rgb(), lambda stack: np.concatenate(stack, axis=2)),
    "float in [0, 1]": lambda: transform(Catch(), lambda frame: frame.astype(np.float32) / 255, 0, 1),
    "float in [-1, 1]": lambda: transform(Catch(), lambda frame: frame / 127.5 - 1, -1, 1),
    "float in [0, 255]": lambda: transform(Catch(), lambda frame: frame.astype(np.float32)),
    "float, stale bounds": lambda: TransformObservation(Catch(), lambda frame: frame / 255, RGB),
    "float, unbounded": lambda: transform(Catch(), lambda frame: frame / 255, -np.inf, np.inf),
    "int64": lambda: transform(Catch(), lambda frame: frame.astype(np.int64)),
    "rendered": lambda: Rendered("rgb_array"),
    "rendered rgba": lambda: Rendered("rgb_array", add_alpha),
    "rendered float": lambda: Rendered("rgb_array", lambda frame: frame / 255),
}
GRAY_ENVS = {
    "two axes": lambda: GrayscaleObservation(Catch()),
    "one channel": lambda: GrayscaleObservation(Catch(), keep_dim=True),
    "one channel, first": lambda: transform(GrayscaleObservation(Catch()), lambda frame: frame[None]),
    "three equal channels": lambda: transform(GrayscaleObservation(Catch()), lambda x: np.dstack([x] * 3)),
    "stack": stack_gray,
    "stack of two": lambda: stack_gray(2),
    "stack of three": lambda: stack_gray(3),
    "stack of six": lambda: stack_gray(6),
    "stack, last axis": lambda: transform(stack_gray(), move_first_axis_last),
    "stack of three, last axis": lambda: transform(stack_gray(3), move_first_axis_last),
    "stack, zero padding": lambda: transform(stack_gray(padding_type="zero"), move_first_axis_last),
    "stack, newest first": lambda: transform(stack_gray(), lambda stack: move_first_axis_last(stack[::-1])),
}


@pytest.mark.parametrize("name", COLOR_ENVS)
def test_every_color_layout_gives_the_newest_rgb_frame(name):
    assert np.array_equal(collect_wrapped_frames(COLOR_ENVS[name]()), collect_frames(Catch()))


@pytest.mark.parametrize("name", GRAY_ENVS)
def test_every_gray_layout_gives_the_newest_frame_in_three_channels(name):
    expected = collect_frames(GrayscaleObservation(Catch(), keep_dim=True)).repeat(3, axis=3)
    assert np.array_equal(collect_wrapped_frames(GRAY_ENVS[name]()), expected)


def test_a_gray_stack_under_a_frame_skip_is_not_read_as_rgba():
    env = RepeatAction(transform(stack_gray(), move_first_axis_last), 2)
    expected = collect_frames(RepeatAction(GrayscaleObservation(Catch()), 2))
    assert np.array_equal(collect_wrapped_frames(env)[..., 0], expected)


def test_an_rgb_frame_with_one_nonzero_channel_is_not_read_as_a_stack():
    def make_env():
        return transform(Catch(), lambda frame: frame * np.array([0, 0, 1], np.uint8))

    assert np.array_equal(collect_wrapped_frames(make_env()), collect_frames(make_env()))


def test_an_rgb_env_is_not_stepped_to_detect_its_layout():
    env = Catch()
    env.step = None
    assert wrap_env("Custom-v0", env, EnvOptions()).reset(seed=0)[0].shape == RGB.shape


@pytest.mark.parametrize("name", ["channel first", "dict", "stack, concatenated", "float in [0, 1]"])
def test_the_vector_env_gives_the_same_frames_as_for_plain_rgb(register, name):
    frames = []
    for env_id in ("Catch-v0", register(COLOR_ENVS[name])):
        with make_vector_env(env_id, EnvOptions(), np.array([1, 2])) as env:
            frames.append([env.reset(), *(env.step(np.array([1, 2])).frames for _ in range(80))])
    assert np.array_equal(*frames)


def test_an_env_with_a_state_vector_is_observed_through_downscaled_renders():
    env_info = inspect_env("CartPole-v1", EnvOptions())
    assert (env_info.height, env_info.width) == (171, 256)
    assert [action.name for action in env_info.actions] == ["A0", "A1"]


def test_a_grid_of_cell_codes_is_observed_through_renders(register):
    class Grid(Rendered):
        observation_space = Box(0, 255, (7, 7, 3), np.uint8)

    assert inspect_env(register(Grid), EnvOptions()).height == HEIGHT


def test_multi_discrete_actions_are_enumerated_as_compound_actions(register):
    space = gym.spaces.MultiDiscrete([3, 2])
    env_id = register(lambda: TransformAction(Catch(), lambda action: action[0], space))
    assert inspect_env(env_id, EnvOptions()).actions[-1].parts == ("A0V2", "A1")


def test_an_image_is_used_where_the_entry_point_cannot_enable_rendering(register):
    def make_env():
        env = COLOR_ENVS["channel first"]()
        env.metadata = Rendered.metadata
        return env

    assert inspect_env(register(make_env), EnvOptions()).height == HEIGHT


def test_registered_arguments_and_time_limit_apply_to_a_rendered_env(register):
    env_id = register(Rendered, kwargs={"convert": lambda frame: frame[:20]}, max_episode_steps=2)
    with make_vector_env(env_id, EnvOptions(), np.array([0])) as env:
        assert env.reset().shape == (1, 20, WIDTH, 3)
        assert [env.step(np.array([0])).truncated[0] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("start", [-1, 5])
def test_discrete_actions_with_a_start_reach_the_env(register, start):
    actions = []
    space = Discrete(3, start=start)
    env_id = register(lambda: TransformAction(Catch(), lambda action: actions.append(action) or 0, space))
    env_info = inspect_env(env_id, EnvOptions())
    with make_vector_env(env_id, EnvOptions(), np.arange(3)) as env:
        EncodedVectorEnv(env, env_info.actions).step_async(np.arange(3))
        env.step_wait()
    assert actions[-3:] == [start, start + 1, start + 2]


def test_the_step_that_ends_an_episode_returns_the_first_frame_of_the_next():
    with make_vector_env("Catch-v0", EnvOptions(), np.array([0])) as env:
        env.reset()
        steps = [env.step(np.array([0])) for _ in range(150)]
    # Five balls fall for 15 steps each, so a step spent on the reset would shift the second ending.
    assert [number for number, step in enumerate(steps, 1) if step.done[0]] == [75, 150]


class LegacyReset(Catch):
    def reset(self):
        return super().reset()[0]


class ResetWithoutInfo(Catch):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


class LegacyStep(Catch):
    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, info


def replace_reward(reward):
    return lambda: TransformReward(Catch(), lambda _: reward)


INVALID_ENVS = {
    r"legacy Gym API: reset\(\) must accept `seed`": LegacyReset,
    r"legacy Gym API: reset\(\) must return": ResetWithoutInfo,
    r"legacy Gym API: step\(\) must return": LegacyStep,
    r"render\(\) of Custom-v0 returned None": lambda render_mode=None: Rendered(render_mode, lambda _: None),
    r"returned the shape \(1, 56, 64, 3\)": lambda render_mode=None: Rendered(render_mode, lambda x: [x]),
    "the reward nan": replace_reward(np.nan),
    "the reward -inf": replace_reward(-np.inf),
    r"the reward 1e\+39": replace_reward(1e39),
    "the reward None": replace_reward(None),
    r"the reward \[1, 2\]": replace_reward([1, 2]),
    r"from 20 to 240, outside \[0, 1\]": lambda: transform(Catch(), lambda x: x.astype(float), 0, 1),
    "values from nan": lambda: transform(Catch(), lambda frame: frame * np.nan, 0, 1),
    "must be an array of shape .* not NoneType": lambda: TransformObservation(Catch(), lambda _: None, RGB),
    r"no entry \['image'\]": lambda: TransformObservation(Catch(), lambda _: {}, Dict(image=RGB)),
    r"several images: \['a'\], \['b'\]": lambda: TransformObservation(Catch(), dict, Dict(a=RGB, b=RGB)),
    "has 5 channels": lambda: transform(Catch(), lambda frame: np.dstack([frame, frame[..., :2]])),
    "gives no pixels": lambda: transform(Catch(), lambda frame: frame[:5, :5, 0] / 255, 0, 1),
    "Only discrete actions": lambda: TransformAction(Catch(), int, VECTOR),
    "cannot be opened: TypeError: .*gymnasium.Env": object,
    "cannot be opened: AttributeError: .*observation_space": gym.Env,
}


@pytest.mark.parametrize("message", INVALID_ENVS)
def test_an_invalid_env_raises_a_user_error_that_names_the_cause(register, message):
    env_id = register(INVALID_ENVS[message])
    with pytest.raises(UserError, match=message), make_vector_env(env_id, EnvOptions(), np.array([0])) as env:
        env.reset()
        env.step(np.array([0]))


def test_an_unpacking_error_in_the_env_is_not_blamed_on_the_legacy_api():
    class Broken(Catch):
        def step(self, action):
            _, _ = [action]

    with pytest.raises(ValueError, match="unpack"):
        collect_wrapped_frames(Broken())


def test_a_run_with_a_nan_reward_exits_2(register, tmp_path):
    result = CliRunner().invoke(app, ["run", register(replace_reward(np.nan)), "--out", str(tmp_path)])
    assert result.exit_code == 2
    assert "Custom-v0 returned the reward nan" in result.output
