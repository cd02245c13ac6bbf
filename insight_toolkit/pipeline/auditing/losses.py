"""Records the last steps before each loss, and draws them."""

import io
from collections import defaultdict, deque
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from insight_toolkit.agent import Agent
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.envs.vector import ConcatenatedVectorEnv
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.observations.pixels import get_slot_names
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.evaluation import (
    CPU_FRACTION,
    NO_REWARD_TIMEOUT_STEPS,
    Episode,
    SingleEpisodeEnv,
)
from insight_toolkit.rollouts.stepping import make_action_selector, run_steps
from insight_toolkit.runs.audit import Loss, LossCause, Snapshot

SNAPSHOT_STEPS = (48, 40, 32, 24, 16, 8, 4, 1)
"""Steps before a loss. A game may count a lost life only after an animation of 30 steps or more."""
MAX_LOSS_COUNT = 200
MAX_IMAGE_ROWS = 12
CAPTION_HEIGHT = 14


class _Step(NamedTuple):
    frame: np.ndarray
    positions: np.ndarray
    """(slots, 3): presence, x and y."""
    action: int


class RecordedLoss(NamedTuple):
    loss: Loss
    frames: list[np.ndarray]
    """One for each of `loss.snapshots`."""


def record_losses(
    agent: Agent, seeds: np.ndarray, sticky_probability: float, max_episode_steps: int
) -> list[RecordedLoss]:
    """Play an episode for each of `seeds`, and return the first `MAX_LOSS_COUNT` losses.

    A loss is a lost life, or a negative reward after a step without reward. If there is neither, it is the
    termination of an episode.
    """
    select_actions, episodes = make_action_selector(agent.policy), [Episode() for _ in seeds]
    histories: dict[int, deque[_Step]] = defaultdict(lambda: deque(maxlen=max(SNAPSHOT_STEPS)))
    losses: dict[LossCause, list[RecordedLoss]] = defaultdict(list)
    pending_steps: deque[dict[int, _Step]] = deque()  # `run_steps` selects one step ahead of its results.

    def select_and_record(env: EncodedVectorEnv) -> np.ndarray:
        assert isinstance(env, SingleEpisodeEnv)
        actions, positions = select_actions(env), env.observation.position_history[:, -1].cpu().numpy()
        steps = map(_Step, map(np.copy, env.frames), positions, actions)
        pending_steps.append(dict(zip(env.episode_indices.tolist(), steps, strict=True)))
        return actions

    with limit_torch_threads(1), ExitStack() as stack:
        env_id, options = agent.env_info.id, agent.directory.config.rules
        parts = [
            stack.enter_context(make_vector_env(env_id, options, seed, sticky_probability, CPU_FRACTION))
            for seed in seeds[:, None]
        ]
        env = SingleEpisodeEnv(ConcatenatedVectorEnv(parts, seeds), agent.env_info.actions, agent.encoder)
        env.start_episodes(episodes, np.arange(len(seeds)), NO_REWARD_TIMEOUT_STEPS)
        for _, _, result in run_steps([env], select_and_record, max_episode_steps):
            for row, (index, step) in enumerate(pending_steps.popleft().items()):
                histories[index].append(step)
                rewards = episodes[index].rewards
                causes: dict[LossCause, bool] = {
                    "lost life": result.life_lost[row],
                    "negative reward": rewards[-1] < 0 and rewards[-2:-1] == [0],
                    "termination": result.done[row] and not result.truncated[row],
                }
                cause = next((cause for cause, has_occurred in causes.items() if has_occurred), None)
                if cause and len(losses[cause]) < MAX_LOSS_COUNT:
                    losses[cause].append(_make_loss(agent, index, len(rewards), cause, histories[index]))
    recorded = [*losses["lost life"], *losses["negative reward"]] or losses["termination"]
    return sorted(recorded[:MAX_LOSS_COUNT], key=lambda each: (each.loss.episode, each.loss.step))


def _make_loss(
    agent: Agent, episode: int, step: int, cause: LossCause, history: deque[_Step]
) -> RecordedLoss:
    steps = {count: history[-count] for count in SNAPSHOT_STEPS if count <= len(history)}
    snapshots = [
        Snapshot(
            steps_before=count,
            action=agent.actions[each.action].name,
            distances=_compute_distances(agent, each.positions),
        )
        for count, each in steps.items()
    ]
    loss = Loss(episode=episode, step=step, cause=cause, snapshots=snapshots)
    return RecordedLoss(loss, [each.frame for each in steps.values()])


def _compute_distances(agent: Agent, positions: np.ndarray) -> dict[str, float]:
    scene = agent.encoder.scene
    centers = defaultdict(list)
    for name, (is_present, x, y) in zip(get_slot_names(scene.kinds), positions, strict=True):
        if is_present:
            centers[name].append((x * scene.width, y * scene.height))
    if not (players := centers.pop(PLAYER, None)):
        return {}
    return {
        name: round(float(np.hypot(*np.subtract(points, players[0]).T).min()), 1)
        for name, points in centers.items()
    }


def render_losses(losses: list[RecordedLoss]) -> bytes:
    """Return a PNG with a row of frames for each of up to `MAX_IMAGE_ROWS` evenly spaced `losses`."""
    indices = np.linspace(0, len(losses) - 1, min(len(losses), MAX_IMAGE_ROWS)).round().astype(int)
    height, width = losses[0].frames[0].shape[:2]
    scale = max(1, 160 // width)
    cell_width, cell_height = max(scale * width, 128) + 2, scale * height + 2 * CAPTION_HEIGHT
    image = Image.new("RGB", (cell_width * len(SNAPSHOT_STEPS), cell_height * len(indices)), "white")
    draw = ImageDraw.Draw(image)
    for row, (loss, frames) in enumerate(losses[index] for index in indices):
        top = row * cell_height
        draw.text((2, top + 1), f"Episode {loss.episode}, step {loss.step}: {loss.cause}", "black")
        for snapshot, frame in zip(loss.snapshots, frames, strict=True):
            left = SNAPSHOT_STEPS.index(snapshot.steps_before) * cell_width
            draw.text(
                (left + 2, top + CAPTION_HEIGHT), f"-{snapshot.steps_before}: {snapshot.action}", "black"
            )
            image.paste(
                Image.fromarray(frame.repeat(scale, 0).repeat(scale, 1)), (left, top + 2 * CAPTION_HEIGHT)
            )
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
