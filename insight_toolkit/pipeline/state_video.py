"""A video of a run from state: the environment's own rendering, beside a plot of each input and output."""

import io
import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from insight_toolkit.agent import Agent
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.common.video import VideoEncoder
from insight_toolkit.envs.checked import convert_reward
from insight_toolkit.explanation.explainer import REPLAY_SEED_NAMESPACE
from insight_toolkit.explanation.video_output import write_video_file
from insight_toolkit.pipeline.state_envs import create_env
from insight_toolkit.progress import get_progress

logger = logging.getLogger(__name__)

HEIGHT, PANEL_WIDTH, ROW_HEIGHT = 360, 300, 22
MAX_SCREEN_WIDTH = 640
MAX_ROW_COUNT = 24
HISTORY_STEPS = 100
DEFAULT_FRAME_RATE, MAX_FRAME_RATE = 15, 50
BACKGROUND_COLOR, TEXT_COLOR, INPUT_COLOR, OUTPUT_COLOR = "#1c2230", "#e6e9ef", "#6cb2ff", "#ffb454"
_FONT = ImageFont.load_default(12)


class Replay(NamedTuple):
    screens: list[bytes]
    """A PNG of each step, since thousands of raw frames would not fit in memory. Empty without rendering."""
    values: np.ndarray
    """(steps, outputs and inputs of the policy)."""
    total_reward: float
    frame_rate: int


def write_state_video(agent: Agent, path: Path | None, step_count: int, force: bool) -> tuple[Path, float]:
    """Write `step_count` steps to `path`, by default the run's play.gif. Return the path and the reward sum.

    Raises `UserError` for an unknown suffix, or if a file of the user's would be overwritten without `force`.
    """
    return write_video_file(agent.directory, path, force, partial(_record_video, agent, step_count))


def _record_video(agent: Agent, step_count: int, encode: VideoEncoder, file: IO[bytes]) -> float:
    env, can_render = _open_env(agent)
    with closing(agent.wrap(env)):
        replay = _play_steps(agent, env, step_count, can_render)
    encode(_render_images(agent, replay), file, replay.frame_rate)
    return replay.total_reward


def _open_env(agent: Agent) -> tuple[gym.Env, bool]:
    """Return the agent's environment, and whether it renders images."""
    env = create_env(agent.directory.config)
    try:
        if env.render_mode != "rgb_array" and "rgb_array" in env.metadata.get("render_modes", ()):
            rendered_env = create_env(agent.directory.config, render_mode="rgb_array")
            env.close()
            env = rendered_env
        env.reset(seed=0)
        if env.render_mode != "rgb_array" or np.asarray(env.render()).ndim not in (2, 3):
            raise ValueError("render_mode='rgb_array' is not supported")
    except Exception as error:  # MuJoCo raises several types where there is no OpenGL context.
        logger.warning("The video has only plots, because the environment cannot be rendered: %s", error)
        return env, False
    return env, True


def _play_steps(agent: Agent, env: gym.Env, step_count: int, can_render: bool) -> Replay:
    seed = int(derive_seeds(agent.directory.config.seed, REPLAY_SEED_NAMESPACE, 1)[0])
    observation, _ = env.reset(seed=seed)
    screens, rows, total_reward = [], [], 0.0
    for step in range(step_count):
        if can_render:
            screen = Image.fromarray(np.asarray(env.render(), np.uint8).squeeze()).convert("RGB")
            scale = min(HEIGHT / screen.height, MAX_SCREEN_WIDTH / screen.width)
            screen = screen.resize(
                (2 * round(scale * screen.width / 2 + 0.5), round(scale * screen.height) or 1)
            )
            screen.save(buffer := io.BytesIO(), "PNG", compress_level=1)
            screens.append(buffer.getvalue())
        decision = agent.decide(observation)
        outputs = np.ravel(decision.action) if agent.policy.bounds else decision.logits.values()
        rows.append([*outputs, *(decision.variables[name] for name in agent.policy.inputs)])
        observation, reward, terminated, truncated, _ = env.step(decision.action)
        total_reward += convert_reward(reward, env)
        if terminated or truncated:
            observation, _ = env.reset()
        get_progress().update(step + 1, step_count, "steps")
    frame_rate = round(env.metadata.get("render_fps") or DEFAULT_FRAME_RATE)
    return Replay(
        screens, np.array(rows).clip(-1e30, 1e30), total_reward, min(max(frame_rate, 1), MAX_FRAME_RATE)
    )


def _render_images(agent: Agent, replay: Replay) -> Iterator[Image.Image]:
    policy = agent.policy
    outputs = [policy.prefix + action for action in policy.played_actions]
    names = [*outputs, *policy.inputs][:MAX_ROW_COUNT]
    lows, spans = replay.values.min(0), np.ptp(replay.values, axis=0)
    levels = (replay.values - lows) / np.where(spans > 0, spans, 1)
    height = max(HEIGHT * bool(replay.screens), ROW_HEIGHT * (len(names) + 2))
    for step, values in enumerate(replay.values):
        screen = Image.open(io.BytesIO(replay.screens[step])) if replay.screens else Image.new("RGB", (0, 0))
        image = Image.new("RGB", (screen.width + PANEL_WIDTH, height), BACKGROUND_COLOR)
        image.paste(screen)
        draw, left = ImageDraw.Draw(image), screen.width + 10
        played = "" if policy.bounds else f": {policy.played_actions[int(values[: len(outputs)].argmax())]}"
        draw.text((left, 6), f"step {step}{played}", TEXT_COLOR, _FONT)
        for row, name in enumerate(names):
            top, color = ROW_HEIGHT * (row + 1.5), OUTPUT_COLOR if row < len(outputs) else INPUT_COLOR
            draw.text((left, top), name[:20], color, _FONT)
            draw.text((left + 174, top), f"{values[row]:z.3g}", TEXT_COLOR, _FONT, anchor="ra")
            history = levels[max(0, step - HISTORY_STEPS) : step + 1, row]
            points = [(left + 180 + x, top + (ROW_HEIGHT - 6) * (1 - y)) for x, y in enumerate(history)]
            draw.line(points, color)
        get_progress().update(step + 1, len(replay.values), "frames")
        yield image
