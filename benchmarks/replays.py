"""Replays with reference boxes, and the matching of detections against them.

A replay is gzipped JSON: {"game", "seed", "steps": [{"action", "crc32", "over", "objects"}]}.
An object is [category, left, top, width, height] in pixels.
"""

import gzip
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from insight_toolkit.envs.factory import resolve_env_id

MATCH_RADIUS = 6
"""The maximum distance between the centers of a match, in pixels."""
FRAME_SIZE = np.array([160, 210])

# The categories whose reference boxes are reliable, and the corresponding classes of the cards.
SCORED_CLASSES = {
    "Pong": {"Player": ["player"], "Enemy": ["enemy"], "Ball": ["ball"]},
    "BeamRider": {"Player": ["player"]},
    "Enduro": {},
    "Qbert": {"Cube": ["cube", "done_cube"], "Disk": ["disk"]},
    "SpaceInvaders": {"Player": ["player"], "Alien": ["alien"], "Shield": ["shield"]},
    "Seaquest": {"Player": ["player"], "Shark": ["shark"], "Diver": ["diver"], "PlayerMissile": ["torpedo"]},
    "Breakout": {"Player": ["player"], "Ball": ["ball"]},
    "Freeway": {"Chicken": ["player", "idle_chicken"], "Car": ["car"]},
    "MsPacman": {
        "Player": ["player"],
        "Ghost": ["ghost", "blue_ghost"],
        "Pill": ["pill"],
        "PowerPill": ["power_pill"],
    },
}


def read_replay(directory: Path, game: str) -> tuple[np.ndarray, list[list]]:
    """Return the frames max-pooled as an agent's are, and their reference objects."""
    replay = json.loads(gzip.decompress((directory / f"{game}.json.gz").read_bytes()))
    env = gym.make(resolve_env_id(game), frameskip=1, repeat_action_probability=0.0)
    env.reset(seed=replay["seed"])
    frames = []
    for index, step in enumerate(replay["steps"]):
        *_, earlier, last = (env.step(step["action"])[0] for _ in range(4))
        if zlib.crc32(last) != step["crc32"]:
            raise SystemExit(f"The replay of {game} diverged at step {index}.")
        frames.append(np.maximum(earlier, last))
        if step["over"]:
            env.reset()
    env.close()
    return np.stack(frames), [step["objects"] for step in replay["steps"]]


@dataclass
class MatchCounter:
    """Matches reference boxes and detected centers one to one in each frame."""

    expected_count: int = 0
    unmatched_count: int = 0
    errors: list[float] = field(default_factory=list)

    def add(self, boxes: list[list[int]], detected: np.ndarray) -> None:
        """`boxes` are left, top, width and height, and `detected` is (objects, 2), all in pixels."""
        array = np.reshape(boxes, (-1, 4))
        distances = cdist(array[:, :2] + array[:, 2:] / 2, detected)
        paired = distances[linear_sum_assignment(np.where(distances <= MATCH_RADIUS, distances, 1e6))]
        self.errors += paired[paired <= MATCH_RADIUS].tolist()
        self.expected_count += len(array)
        self.unmatched_count += len(detected) - int((paired <= MATCH_RADIUS).sum())

    @property
    def recall(self) -> float:
        return len(self.errors) / self.expected_count if self.expected_count else np.nan

    @property
    def error(self) -> float:
        return float(np.mean(self.errors)) if self.errors else np.nan


def match_category(reference: list[list], category: str, detected: list[np.ndarray]) -> MatchCounter:
    """Match each frame's `detected` centers against the `reference` objects of `category`."""
    counter = MatchCounter()
    for objects, centers in zip(reference, detected, strict=True):
        counter.add([box for name, *box in objects if name == category], centers)
    return counter
