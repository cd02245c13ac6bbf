"""A video of the agent playing, with labeled boxes and the logits."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from insight_toolkit.agent import Agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.video import VideoEncoder
from insight_toolkit.explanation.analysis.states import clip_logits
from insight_toolkit.explanation.explainer import REPLAY_SEED_NAMESPACE
from insight_toolkit.explanation.report.palette import TEXT_COLOR, assign_object_colors, get_action_color
from insight_toolkit.explanation.video_output import write_video_file
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.trajectory import Trajectory

STEPS_PER_SECOND = 15
"""Real time on Atari."""
TARGET_HEIGHT = 420
PANEL_WIDTH = 150
_FONT = ImageFont.load_default(13)
_DIM_COLOR = "#8a93a3"


def write_video(agent: Agent, path: Path | None, step_count: int, force: bool = False) -> tuple[Path, float]:
    """Write `step_count` steps of the report's replay. Return the video's path and the sum of the rewards.

    `path` defaults to the run's play.gif. Raises `UserError` if its suffix is not .gif or .mp4, or if a file
    of the user's would be overwritten without `force`.
    """
    if agent.env_info.state:
        raise UserError("A run from state has no frames for a video. Use `insight explain --step N`.")
    return write_video_file(agent.directory, path, force, partial(_record_video, agent, step_count))


def _record_video(agent: Agent, step_count: int, encode: VideoEncoder, file: IO[bytes]) -> float:
    trajectory = agent.watch(step_count, seed_namespace=REPLAY_SEED_NAMESPACE, keep_frames=True)
    encode(_render_images(agent, trajectory), file, STEPS_PER_SECOND)
    return float(trajectory.rewards.sum())


def _render_images(agent: Agent, trajectory: Trajectory) -> Iterator[Image.Image]:
    assert trajectory.frames is not None
    zoom = max(TARGET_HEIGHT // agent.env_info.height, 1)
    width, height = zoom * agent.env_info.width, zoom * agent.env_info.height
    columns = list(map(agent.policy.actions.index, agent.policy.played_actions))
    colors = {agent.policy.actions[column]: get_action_color(column) for column in columns}
    logits = agent.policy.logits(trajectory.inputs[:, 0])[:, columns]
    bounded = clip_logits(logits)
    bars = np.clip(bounded / (np.quantile(abs(bounded), 0.9) or 1), -1, 1)
    for step, frame in enumerate(trajectory.frames[:, 0]):
        screen = Image.fromarray(frame).resize((width, height), Image.Resampling.NEAREST)
        _draw_boxes(screen, trajectory, step)
        # Chroma subsampling needs an even width and height.
        image = Image.new("RGB", (width + PANEL_WIDTH + width % 2, height + height % 2), TEXT_COLOR)
        image.paste(screen)
        image.paste(_render_panel(height, step, colors, logits[step], bars[step]), (width, 0))
        get_progress().update(step + 1, len(logits), "frames")
        yield image


def _get_visible_boxes(trajectory: Trajectory, step: int) -> list[tuple[str, float, float, float, float]]:
    """Return the name, left, top, width and height of each visible object, in screen fractions."""
    slots = np.flatnonzero(trajectory.presence[step, 0] > 0.5)
    return [
        (trajectory.slot_names[slot], x - width / 2, y - height / 2, width, height)
        for slot, (x, y, width, height) in zip(slots, trajectory.boxes[step, 0, slots].tolist(), strict=True)
    ]


def _draw_boxes(screen: Image.Image, trajectory: Trajectory, step: int) -> None:
    draw, colors = ImageDraw.Draw(screen), assign_object_colors(trajectory.slot_names)
    labeled_names = set()
    for name, x, y, width, height in _get_visible_boxes(trajectory, step):
        left, top = x * screen.width - 3, y * screen.height - 3
        bottom = top + abs(height) * screen.height + 5
        draw.rectangle((left, top, left + abs(width) * screen.width + 5, bottom), outline=colors[name])
        if name not in labeled_names:  # The color identifies the other instances of the class.
            labeled_names.add(name)
            label_x = max(min(left, screen.width - draw.textlength(name, _FONT) - 2), 2)
            label_y = top - 16 if top > 16 else bottom + 2
            draw.text((label_x, label_y), name, colors[name], _FONT, stroke_width=1, stroke_fill="black")


def _render_panel(
    height: int, step: int, colors: dict[str, str], logits: np.ndarray, bars: np.ndarray
) -> Image.Image:
    """Draw the logit of each action in `colors`, with a bar from the middle of length `bars`, -1 to 1."""
    panel = Image.new("RGB", (PANEL_WIDTH, height), TEXT_COLOR)
    draw, row_height, middle = ImageDraw.Draw(panel), min(40, (height - 40) / len(colors)), PANEL_WIDTH / 2
    draw.text((12, 10), f"logits, step {step}", _DIM_COLOR, _FONT)
    for index, action in enumerate(colors):
        is_selected, top = index == logits.argmax(), 38 + index * row_height
        color, bar_color = ("white", colors[action]) if is_selected else (_DIM_COLOR, "#444c5e")
        left, right = sorted((middle, middle + (middle - 12) * bars[index]))
        draw.rectangle((left, top + row_height * 0.5, right, top + row_height * 0.75), bar_color)
        draw.text((12, top), action, color, _FONT)
        draw.text((PANEL_WIDTH - 12, top), f"{logits[index]:z.3g}", color, _FONT, anchor="ra")
    return panel
