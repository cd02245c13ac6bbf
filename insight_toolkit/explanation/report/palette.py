"""The colors that the page, its charts and the video share."""

import colorsys
from collections.abc import Iterable

TEXT_COLOR, MUTED_COLOR, GRID_COLOR, ACCENT_COLOR = "#1d2433", "#5d6678", "#e1e4ea", "#1f6feb"
# Okabe and Ito's palette, which color-blind readers can distinguish. Gray comes first, for NOOP.
_ACTION_COLORS = ("#8a93a3", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#c9bd2a")
_OBJECT_COLORS = ("#ffe14d", "#5ce1ff", "#ff8ad8", "#9dff70", "#ffb066", "#c9b3ff")


def get_action_color(index: int) -> str:
    if index < len(_ACTION_COLORS):
        return _ACTION_COLORS[index]
    red, green, blue = colorsys.hls_to_rgb(index * 0.618 % 1, 0.36, 0.55)
    return f"#{int(red * 255):02x}{int(green * 255):02x}{int(blue * 255):02x}"


def assign_object_colors(names: Iterable[str]) -> dict[str, str]:
    return {
        name: _OBJECT_COLORS[index % len(_OBJECT_COLORS)] for index, name in enumerate(dict.fromkeys(names))
    }
