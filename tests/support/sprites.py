"""Synthetic frames for the labeling tests."""

from typing import NamedTuple

import numpy as np
import torch

from insight_toolkit.api import Footage
from insight_toolkit.config import RunConfig
from insight_toolkit.config.schema import LabelOptions
from insight_toolkit.perception.labeling.discovery import discover_classes
from insight_toolkit.perception.labeling.labeler import ClipTracker, Labeler
from insight_toolkit.perception.labeling.player import find_effects

HEIGHT, WIDTH = 96, 80
BACKGROUND = (20, 30, 90)
RED, GREEN, YELLOW, WHITE, PINK = (
    (220, 50, 40),
    (60, 200, 60),
    (230, 220, 40),
    (240, 240, 240),
    (220, 90, 190),
)


def draw_frame(*sprites, background=BACKGROUND):
    """Return a frame with each (color, left, top, width, height) painted in turn."""
    frame = np.full((HEIGHT, WIDTH, 3), background, np.uint8)
    for color, left, top, width, height in sprites:
        frame[top : top + height, left : left + width] = color
    return frame


def make_footage(frames, device="cpu"):
    return Footage(np.stack(frames), torch.device(device))


class SceneRecording(NamedTuple):
    frames: np.ndarray
    interventions: np.ndarray


def make_recording(scene, clips=24, steps=10):
    """Record `scene(clip, step, x)`, a list of sprites. The three actions keep, decrease and increase x."""
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=(clips, steps))
    xs = rng.integers(25, 45, size=(clips, 1)) + np.array([0, -2, 2])[actions].cumsum(axis=1)
    frames = [
        [draw_frame(*scene(clip, step, xs[clip, step])) for step in range(steps)] for clip in range(clips)
    ]
    branches = [[[draw_frame(*scene(i, 3, x + xs[i, 2]))] for x in (0, -2, 2)] for i in range(min(clips, 6))]
    return SceneRecording(np.array(frames), np.array(branches))


def make_labeler(recording, metadata=None, **options):
    config = RunConfig(env="Catch-v0", device="cpu", label=LabelOptions(**options))
    tracker = ClipTracker(config, np.concatenate(recording.frames[:, ::3]))
    return Labeler(
        tracker,
        discover_classes(
            [tracker.track(clip) for clip in recording.frames],
            recording.frames,
            find_effects(recording.interventions, tracker.segmenter)
            if metadata is None or "player" not in metadata.objects
            else None,
            metadata,
            config.label,
        ),
    )


def label_frames(labeler, *frames):
    """Label a clip. Return each frame's sorted (left, top, width, height) by class, or None if unknown."""
    presence, boxes = (tensor.numpy() for tensor in labeler.label(np.stack(frames)))
    height, width = frames[0].shape[:2]
    boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., 2:]], -1) * [
        width,
        height,
        width,
        height,
    ]
    names = np.repeat([kind.name for kind in labeler.kinds], [kind.capacity for kind in labeler.kinds])
    return [
        {
            name: None
            if np.isnan(frame_presence[names == name]).any()
            else sorted(
                map(tuple, frame_boxes[(names == name) & (frame_presence == 1)].round().astype(int).tolist())
            )
            for name in names.tolist()
        }
        for frame_presence, frame_boxes in zip(presence, boxes, strict=True)
    ]
