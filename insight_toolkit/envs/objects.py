"""An environment that gives its own object boxes, as OCAtari does."""

import colorsys
import math
import re
from typing import Any

import gymnasium as gym
import numpy as np

from insight_toolkit.api.packing import BYTES_PER_SLOT, pack_objects
from insight_toolkit.api.spaces import MAX_FRAME_SIDE
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.checked import CheckedWrapper, convert_reward

GOLDEN_RATIO = 0.618
"""Successive hues differ by this, so that any number of classes get distinct colors."""


def get_class_color(class_index: int) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(class_index * GOLDEN_RATIO % 1, 0.6, 255)
    return round(red), round(green), round(blue)


def get_class_name(category: object) -> str:
    """Return `power_pill` for `PowerPill` or `Power pill`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", str(category)).lower()


class ObjectWrapper(CheckedWrapper):
    """Replaces each observation of `env` by a frame that is made from its `objects` alone.

    The frame shows each box in the color of its class. Extra rows at the bottom hold the exact boxes.
    Raises `UserError` if `options.objects` has no classes, or when `env` has no valid `objects`.
    """

    def __init__(self, env: gym.Env, options: EnvOptions) -> None:
        super().__init__(env, options)
        # Relational policies need the directions of the actions, which Atari environments name.
        meanings = [str(name) for name in getattr(env.unwrapped, "get_action_meanings", list)()]
        if len(set(meanings)) == len(self._actions) and all(re.fullmatch("[A-Z]+", x) for x in meanings):
            self.action_names = dict(zip(self._actions, meanings, strict=False))
        self._slots: dict[str, tuple[range, tuple[int, int, int]]] = {}
        self._slot_count, objects = 0, options.objects
        for index, (name, capacity) in enumerate(objects.capacities.items()):
            self._slots[name] = range(self._slot_count, self._slot_count + capacity), get_class_color(index)
            self._slot_count += capacity
        if not self._slots:
            self._reset_env(0, None)
            names = ", ".join(sorted({name for name, _ in self._read_objects()})) or "none"
            raise UserError(
                "Set objects.classes to the maximum count of each class, as in {player: 1, ball: 2}. "
                f"The classes at the start of {self._name}: {names}."
            )
        width = min(objects.width, MAX_FRAME_SIDE)
        extra_rows = math.ceil(BYTES_PER_SLOT * self._slot_count / (3 * width))
        while (scale := width / objects.width) * objects.height + extra_rows > MAX_FRAME_SIDE and width > 1:
            width -= 1
            extra_rows = math.ceil(BYTES_PER_SLOT * self._slot_count / (3 * width))
        self._scale, self._screen_size = scale, (width, math.ceil(scale * objects.height))
        self._shape = (self._screen_size[1] + extra_rows, width, 3)
        if self._shape[0] > MAX_FRAME_SIDE:
            raise UserError(f"A screen of objects.width {objects.width} is too narrow for its objects.")
        self.observation_space = gym.spaces.Box(0, 255, self._shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        _, info = self._reset_env(seed, options)
        return self._make_frame(), info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self._step_env(action)
        return self._make_frame(), convert_reward(reward, self), bool(terminated), bool(truncated), info

    def _read_objects(self) -> list[tuple[str, tuple[float, ...]]]:
        """Return the class name and the corners of each object. A false item stands for an empty slot."""
        objects: list[tuple[str, tuple[float, ...]]] = []
        try:
            for item in filter(None, self.env.get_wrapper_attr("objects")):
                category, box = item if isinstance(item, tuple | list) else (item.category, item.xywh)
                left, top, width, height = map(float, box)
                if not math.isfinite(left + top + width + height):
                    raise ValueError(f"the box {box} is not finite")
                objects.append((get_class_name(category), (left, top, left + width, top + height)))
        except (AttributeError, TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} has no valid attribute `objects`: {error}. Each item must be (category, "
                "(left, top, width, height)), or have the attributes `category` and `xywh`."
            ) from error
        return objects

    def _make_frame(self) -> np.ndarray:
        frame, counts = np.zeros(self._shape, np.uint8), dict.fromkeys(self._slots, 0)
        presence, boxes = np.zeros(self._slot_count), np.zeros((self._slot_count, 4))
        for name, corners in self._read_objects():
            left, top, right, bottom = (
                min(max(value * self._scale, 0), limit)
                for value, limit in zip(corners, self._screen_size * 2, strict=True)
            )
            slots, color = self._slots.get(name, (range(0), (0, 0, 0)))
            if counts.get(name, 0) < len(slots) and left < right and top < bottom:
                slot, counts[name] = slots[counts[name]], counts[name] + 1
                presence[slot] = 1
                boxes[slot] = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
                frame[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = color
        pack_objects(frame, presence, boxes / (self._shape[1::-1] * 2))
        return frame
