"""The rules of the `segmenter` interface."""

import numpy as np

from insight_toolkit import api
from insight_toolkit.testing import checks
from insight_toolkit.testing.checks import Factory, require, rule
from insight_toolkit.testing.fixtures import BOX_HEIGHT, BOX_WIDTH, HEIGHT, WIDTH, draw_frame, make_footage


def require_detections(detections: api.Detections) -> None:
    require(isinstance(detections, api.Detections), f"Expected Detections, not {type(detections).__name__}.")
    for name, row_shape, dtype_kinds in (("boxes", (4,), "iu"), ("colors", (3,), "u"), ("still", (), "b")):
        column = getattr(detections, name)
        checks.require_shape(f"`{name}`", column, (len(detections), *row_shape))
        require(column.dtype.kind in dtype_kinds, f"`{name}` must not have the dtype {column.dtype}.")
    for left, top, right, bottom in detections.boxes.tolist():
        require(
            0 <= left < right <= WIDTH and 0 <= top < bottom <= HEIGHT,
            f"The box {left, top, right, bottom} is empty or exceeds the width {WIDTH} or height {HEIGHT}.",
        )


@rule
def returns_boxes_inside_each_frame(create: Factory) -> None:
    corner_frame, _ = draw_frame((0, 0), (WIDTH - BOX_WIDTH, HEIGHT - BOX_HEIGHT))
    results = create(make_footage()).segment(np.stack([corner_frame, draw_frame((30, 40))[0]]))
    require(len(results) == 2, f"`segment` returned {len(results)} results for 2 frames.")
    for detections in results:
        require_detections(detections)


@rule
def finds_a_plain_object(create: Factory) -> None:
    frame, expected = draw_frame((12, 60))
    [actual] = create(make_footage()).segment(frame[None])
    require(
        (np.abs(actual.boxes - expected.boxes) <= 2).all(axis=1).any(),
        f"No box is within 2 px of the object at {expected.boxes[0].tolist()}: {actual.boxes.tolist()[:5]}.",
    )


@rule
def accepts_an_empty_frame(create: Factory) -> None:
    [detections] = create(make_footage()).segment(draw_frame()[0][None])
    require_detections(detections)


@rule
def does_not_modify_its_inputs(create: Factory) -> None:
    footage, frames = make_footage(), draw_frame((12, 60))[0][None]
    create(footage).segment(frames)
    checks.require_equal(footage.samples, make_footage().samples, "`footage.samples` was modified in place.")
    checks.require_equal(frames[0], draw_frame((12, 60))[0], "`segment` modified `frames` in place.")


@rule
def is_deterministic_given_a_seed(create: Factory) -> None:
    frame, _ = draw_frame((12, 60), (50, 10))
    checks.require_deterministic(lambda: create(make_footage()).segment(frame[None].copy())[0].boxes)
