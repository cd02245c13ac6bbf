"""The free area around the player, from the pixel row and the pixel column through it.

Each of the two lines has a background color, its most frequent one. An edge is a pixel of another color
that no moving object covers, or the border of the screen. A covered edge stays where it was for a while.
"""

import torch
from torch import Tensor

from insight_toolkit.api import Scene, Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.observations.features.base import (
    PIXEL_RESOLUTION,
    PLAYER,
    FeatureExtractor,
    FeatureInput,
    find_player_slot,
    format_range,
)
from insight_toolkit.observations.features.directional import make_direction_variables

BOX_MARGIN_PIXELS = 2
"""An object covers this much beyond its box, which allows for the detector's error."""
MAX_HIDDEN_STEPS = 8
"""A covered edge is kept for this long. Without a limit, a false edge under the player would never leave."""
BACKGROUND_STRIDE = 4
"""The most frequent color is taken from pixels at this stride."""


def _describe_room(low: float, high: float) -> str:
    return f"{format_range(low, high)} px away"


def _describe_fraction(low: float, high: float) -> str:
    return f"at {format_range(low, high)}%"


ROOM_PHRASES = Phrases(
    "how far away {noun} is", ("{noun} is closer", "{noun} is further off"), describe_range=_describe_room
)


def _make_fraction_variable(axis: str, extent: str, start: str, end: str) -> Variable:
    noun = f"the player's position along the free area's {extent}"
    phrases = Phrases(
        "{noun}",
        (f"the player is closer to the {start} edge", f"the player is closer to the {end} edge"),
        (f"player is near the {start} edge", f"player is near the {end} edge"),
        _describe_fraction,
    )
    description = f"{noun}, from 0 at its {start} edge to 1 at its {end} edge"
    name, unit = f"{axis}_fraction", Unit("%", 100, 0.5)
    return Variable(name, name, PLAYER, description, 0.25, 0.5, noun, (PLAYER,), unit, phrases)


class SceneryFeatures(FeatureExtractor):
    """The attribute `room` of each direction, and the variables `x_fraction` and `y_fraction`.

    Its state is each edge's inset: its distance in pixels from the screen's border on that side. Then
    comes the number of steps for which each has been covered. Tensors have the axes (envs, lines, sides,
    pixels): the column, then the row, each with its low side first. That is the order of `DIRECTIONS`.
    """

    state_size = 8

    def __init__(self, scene: Scene) -> None:
        device, length = scene.device, max(scene.height, scene.width)
        self.reading_size = 2 * length
        self._player_slot = find_player_slot(scene) or 0
        moving = [not kind.fixed or kind.name == PLAYER for kind in scene.kinds for _ in range(kind.capacity)]
        self._moving_mask = torch.tensor(moving, device=device).float()
        self._size = torch.tensor([scene.width, scene.height], device=device)
        self._half_pixel_counts = 2.0 * self._size.view(2, 1, 1, 1)
        self._last_pixel = self._size - 1
        self._color_weights = torch.tensor([1.0, 2**8, 2**16], device=device)
        pixels, line_lengths = torch.arange(length, device=device), self._size.flip(0)[:, None]
        self._line_strides = torch.tensor([[1], [scene.width]], device=device)
        self._line_indices = pixels.minimum(line_lengths - 1) * self._line_strides.flip(0)
        # The shorter line is padded with distinct codes, which do not affect its most frequent color.
        padding_mask = pixels >= line_lengths
        self._padding_codes = (pixels + 1.0) * -(2**25) * padding_mask
        insets = torch.stack([pixels.expand(2, -1) + 1, line_lengths - pixels], 1)
        self._insets = (insets * ~padding_mask[:, None]).float()
        # Maps presence, x and y to the insets of that position.
        height, width = scene.height, scene.width
        rows = [[0, height, 0, width], [0, 0, width, -width], [height, -height, 0, 0]]
        self._inset_projection = 2 * torch.tensor(rows, dtype=torch.float32, device=device)
        self._border_pixels = torch.tensor([[-1.0, height], [-1.0, width]], device=device)
        self._side_signs = torch.tensor([-1.0, 1.0], device=device)
        description = (
            "the distance in pixels from the player's center to the {direction}ward edge of the free area"
        )
        self.variables = (
            *make_direction_variables(
                "room",
                description,
                Unit("px", 1, PIXEL_RESOLUTION),
                40,
                (PLAYER,),
                ("go towards the edge", "keep away from the edge"),
                ROOM_PHRASES,
                "the {direction}ward edge of the free area",
                conditions=("near the edge", ""),
            ),
            _make_fraction_variable("y", "height", "top", "bottom"),
            _make_fraction_variable("x", "width", "left", "right"),
        )

    def read_frames(self, frames: Tensor, previous_positions: Tensor) -> Tensor:
        """Return 1 for each pixel that is not background, in the lines through the previous position."""
        origins = (previous_positions[:, self._player_slot, 1:] * self._size + 0.25).long()
        origins = origins.minimum(self._last_pixel).clamp_(min=0).contiguous()
        indices = torch.addcmul(self._line_indices, origins[..., None], self._line_strides)
        frame_size = frames.shape[1] * frames.shape[2]
        frame_starts = torch.arange(0, frames.shape[0] * frame_size, frame_size, device=frames.device)
        pixels = frames.reshape(-1, 3).index_select(0, indices.add_(frame_starts.view(-1, 1, 1)).view(-1))
        codes = (pixels.float() @ self._color_weights).view_as(indices).add_(self._padding_codes)
        return codes.ne_(codes[..., ::BACKGROUND_STRIDE].mode(2, keepdim=True).values).flatten(1)

    def _find_covered_pixels(self, positions: Tensor, inputs: FeatureInput) -> Tensor:
        """Return bool (envs, lines, pixels), given the (envs, 2, slots, 3) latest `positions`."""
        # The axes are (x and y, envs, slots), as in the memory of `positions`.
        presence, centers = positions.permute(3, 1, 0, 2).split_with_sizes([1, 2])
        previous, centers = (centers * self._half_pixel_counts).round_().div_(2).unbind(1)
        sizes = inputs.boxes.detach().permute(2, 0, 1)[2:].contiguous()
        radii = (sizes * self._size.view(2, 1, 1)).round_().div_(2).add_(BOX_MARGIN_PIXELS)
        crosses = (centers - previous.narrow(2, self._player_slot, 1)).abs_().le_(radii)
        weights = crosses.mul_(presence.select(1, 1) * self._moving_mask).flip(0)
        # Each box adds 1 at its first pixel and subtracts 1 after its last one.
        length = self._insets.shape[2]
        bounds = torch.cat([centers - radii, centers + radii], 2).clamp_(0, length).long()
        changes = weights.new_zeros(2, weights.shape[1], length + 1)
        changes.scatter_add_(2, bounds, torch.cat([weights, -weights], 2))
        return changes.cumsum(2)[..., :length].bool().flip(0).transpose(0, 1)

    def _compute_player_insets(self, inputs: FeatureInput) -> Tensor:
        player = inputs.position_history[:, -1, self._player_slot].detach()
        return (player[..., None] * self._inset_projection).sum(1).round_().div_(2)

    def update_state(self, inputs: FeatureInput) -> Tensor:
        positions = inputs.position_history[:, -2:].detach()
        player_insets = self._compute_player_insets(inputs).view(-1, 2, 2, 1)
        covered = self._find_covered_pixels(positions, inputs)
        candidates = inputs.readings.unflatten(1, (2, -1)).masked_fill(covered, 0)[:, :, None] * self._insets
        visible = candidates.mul_(candidates.clone().le_(player_insets)).amax(3)
        previous, ages = inputs.state.unflatten(1, (2, 2, 2)).unbind(1)
        pixels = torch.addcmul(self._border_pixels, previous, self._side_signs, value=-1).long()
        is_hidden = covered.gather(2, pixels.clamp_(0, covered.shape[2] - 1))
        is_hidden &= (previous > visible) & (ages < MAX_HIDDEN_STEPS)
        state = torch.cat([previous.where(is_hidden, visible), (ages + 1) * is_hidden], 1).flatten(1)
        # The lines are valid only if the player is present in both steps.
        return state.where(positions[:, :, self._player_slot, 0].all(1, keepdim=True), inputs.state)

    def forward(self, inputs: FeatureInput) -> Tensor:
        room = self._compute_player_insets(inputs).sub_(inputs.state[:, :4]).relu_()
        low, high = room.view(-1, 2, 2).unbind(2)
        return torch.cat([room, low / (low + high).clamp_(min=PIXEL_RESOLUTION)], 1)
