"""The contact sheet: frames with labeled boxes, and crops of each class."""

import colorsys
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from insight_toolkit.api.perception import Kind

COLUMN_COUNT, ROW_COUNT = 4, 2
TILE_WIDTH, CAPTION_WIDTH, CROP_SIZE, MARGIN = 320, 220, 48, 6
BACKGROUND_COLOR = (40, 40, 40)


def render_contact_sheet(
    kinds: Sequence[Kind], frames: np.ndarray, presence: np.ndarray, boxes: np.ndarray
) -> bytes:
    """Return a PNG of the recorded `frames` and their labels, each starting with (clips, steps)."""
    frames, presence, boxes = (array.reshape(-1, *array.shape[2:]) for array in (frames, presence, boxes))
    height, width = frames.shape[1:3]
    tile_size = (TILE_WIDTH, max(1, round(TILE_WIDTH * height / width)))
    tile_strides, crop_stride = np.add(tile_size, MARGIN), CROP_SIZE + MARGIN
    sheet_width, crops_top = (tile_strides * (COLUMN_COUNT, ROW_COUNT) + MARGIN).tolist()
    sheet = Image.new("RGB", (sheet_width, crops_top + len(kinds) * crop_stride), BACKGROUND_COLOR)
    slot_classes = np.repeat(np.arange(len(kinds)), [kind.capacity for kind in kinds])
    centers, half_sizes = boxes[..., :2], boxes[..., 2:] / 2
    corners = np.concatenate([centers - half_sizes, centers + half_sizes], axis=-1)

    labeled_indices = np.flatnonzero(~np.isnan(presence).all(axis=1))
    for tile_index, index in enumerate(_sample_evenly(labeled_indices, COLUMN_COUNT * ROW_COUNT)):
        tile = Image.fromarray(frames[index]).resize(tile_size, Image.Resampling.NEAREST)
        draw, captioned = ImageDraw.Draw(tile), set()
        for slot in np.flatnonzero(presence[index] == 1):
            class_id = int(slot_classes[slot])
            left, top, right, bottom = (corners[index, slot] * (tile_size * 2)).round()
            draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=_get_class_color(class_id))
            if (name := kinds[class_id].name) not in captioned:
                captioned.add(name)
                _draw_text(draw, (min(left, TILE_WIDTH - 7 * len(name)), max(top - 16, 0)), name, class_id)
        sheet.paste(tile, tuple(tile_strides * divmod(tile_index, COLUMN_COUNT)[::-1] + MARGIN))

    for class_id, kind in enumerate(kinds):
        top = crops_top + class_id * crop_stride
        instance_mask = (presence == 1) & (slot_classes == class_id)
        fraction = instance_mask.any(axis=1).sum() / max(len(labeled_indices), 1)
        caption = f"{kind.name}\nup to {kind.capacity}, in {fraction:.0%} of frames"
        _draw_text(ImageDraw.Draw(sheet), (MARGIN, top + MARGIN), caption, class_id)
        instances = _sample_evenly(np.argwhere(instance_mask), (sheet_width - CAPTION_WIDTH) // crop_stride)
        for column, (index, slot) in enumerate(instances):
            box = (corners[index, slot] * (width, height, width, height)).round() + np.array([-1, -1, 1, 1])
            crop = Image.fromarray(frames[index]).crop(tuple(box))
            crop = ImageOps.contain(crop, (CROP_SIZE, CROP_SIZE), Image.Resampling.NEAREST)
            sheet.paste(crop, (CAPTION_WIDTH + column * crop_stride, top))
    sheet.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _sample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    count = min(len(rows), max_count)
    return rows[((np.arange(count) + 0.45) * len(rows) / max(count, 1)).astype(int)]


def _get_class_color(class_id: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues distinct.
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.5 + 0.618 * class_id) % 1, 0.6, 1))


def _draw_text(draw: ImageDraw.ImageDraw, position: tuple[float, float], text: str, class_id: int) -> None:
    font = ImageFont.load_default(12)
    draw.text(position, text, _get_class_color(class_id), font, stroke_width=1, stroke_fill="black")
