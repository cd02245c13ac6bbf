"""Synthetic inputs for the conformance rules: uniform rectangles on a uniform background."""

import numpy as np
import torch

from insight_toolkit import api

CPU = torch.device("cpu")
HEIGHT, WIDTH = 90, 76
"""Unequal, and not multiples of 8, to detect swapped axes and assumptions about the size."""
BACKGROUND_COLOR = (20, 30, 90)
COLORS = np.array([(240, 220, 40), (230, 70, 60), (230, 70, 60)], np.uint8)
KINDS = (api.Kind("player"), api.Kind("ball", capacity=2))
BOX_WIDTH, BOX_HEIGHT = 8, 6

TASK = api.Task(
    variables=tuple(
        api.Variable(f"{quantity}_ball", quantity, "ball", f"the ball's {quantity}", scale, center)
        for quantity, scale, center in (("x", 0.3, 0.5), ("y", 0.3, 0.5), ("dx", 0.3, 0), ("vx", 0.02, 0))
    ),
    actions=(api.Action("NOOP", 0, ()), api.Action("RIGHT", 2, ("RIGHT",)), api.Action("LEFT", 3, ("LEFT",))),
    device=CPU,
)


def draw_frame(*corners: tuple[int, int]) -> tuple[np.ndarray, api.Detections]:
    """Return a frame with a rectangle at each (left, top) in `corners`, and its ground-truth detections."""
    frame = np.full((HEIGHT, WIDTH, 3), BACKGROUND_COLOR, np.uint8)
    boxes = np.array([(x, y, x + BOX_WIDTH, y + BOX_HEIGHT) for x, y in corners], int).reshape(-1, 4)
    for (left, top, right, bottom), color in zip(boxes, COLORS, strict=False):
        frame[top:bottom, left:right] = color
    return frame, api.Detections(boxes, COLORS[: len(boxes)].copy(), np.zeros(len(boxes), bool))


def make_labeled_frames(frame_count: int) -> tuple[torch.Tensor, api.Objects]:
    """Return frames with the player and up to two balls, in separate row ranges, and their labels."""
    generator = np.random.default_rng(0)
    frames, presence, boxes = [], torch.zeros(frame_count, 3), torch.zeros(frame_count, 3, 4)
    for index in range(frame_count):
        count = 3 - index % 3
        xs, ys = generator.integers(WIDTH - BOX_WIDTH, size=count), generator.integers(20, size=count)
        frame, detections = draw_frame(*zip(xs.tolist(), (ys + 30 * np.arange(count)).tolist(), strict=True))
        starts, ends = (torch.from_numpy(detections.boxes) / torch.tensor([WIDTH, HEIGHT] * 2)).split(2, 1)
        frames.append(frame)
        presence[index, :count] = 1
        boxes[index, :count] = torch.cat([(starts + ends) / 2, ends - starts], 1)
    return torch.from_numpy(np.stack(frames)), api.Objects(presence, boxes)


def make_footage() -> api.Footage:
    return api.Footage(make_labeled_frames(24)[0].numpy(), CPU)


def sample_states(*shape: int) -> torch.Tensor:
    """Return random variables of `TASK`, (*shape, variables)."""
    centers, scales = torch.tensor([(variable.centre, variable.scale) for variable in TASK.variables]).T
    return centers + scales * torch.randn(*shape, len(TASK.variables))


def compute_expert_logits(variables: torch.Tensor) -> torch.Tensor:
    """Return the logits of a policy that moves toward the ball."""
    offset = variables[..., 2]
    return torch.stack([torch.zeros_like(offset), 10 * offset, -10 * offset], -1)
