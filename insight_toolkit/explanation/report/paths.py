"""Traces the shortest paths whose lengths are the variables `path_CLASS`."""

import numpy as np
import torch

from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.observations.features.paths import MAX_PATH_PIXELS, PathFeatures
from insight_toolkit.observations.maps import CELL_PIXELS, LevelMaps
from insight_toolkit.policy.records import DIRECTIONS


class PathTracer:
    """Reads the maps of the agent of `sample`, which must have frames."""

    def __init__(self, sample: Sample) -> None:
        encoder, prefix = sample.agent.encoder, f"{PathFeatures.__name__}."
        maps, frames = LevelMaps(encoder.scene), sample.episodes.frames
        maps.load_state_dict(
            {k.removeprefix(prefix): v for k, v in encoder.state_dict().items() if k.startswith(prefix)}
        )
        self._sample, self._shape = sample, maps.shape
        self._distances, self._probe_cells = maps.distances.cpu().numpy(), maps.probe_cells.cpu().numpy()
        self._nearest_cells = maps.nearest_cells.cpu().numpy().ravel()
        thumbnails = maps.make_thumbnails(
            torch.as_tensor(frames.reshape(-1, *frames.shape[2:]), device=encoder.device)
        )
        self._level_starts = maps.find_levels(thumbnails).cpu().numpy()[:, None] * self._distances.shape[1]

    def _find_cells(self, class_name: str) -> np.ndarray:
        """Return (rows, instances)."""
        pixels = (2 * self._sample.scenes.get_centers(class_name)).round() / 2
        x, y = (pixels // CELL_PIXELS).astype(int).clip(0, np.array(self._shape[::-1]) - 1).transpose(2, 0, 1)
        return self._nearest_cells[self._level_starts + y * self._shape[1] + x]

    def trace_paths(self, class_name: str, direction: str) -> dict[int, list[int]]:
        """Return, for each row that has such a path, the x and y in pixels of its ends and corners."""
        rows = np.flatnonzero(self._sample.states.values[f"path_{class_name}_{direction}"] < MAX_PATH_PIXELS)
        starts, index = self._level_starts[rows], list(DIRECTIONS).index(direction)
        player, instances = self._find_cells(PLAYER)[rows, :1], self._find_cells(class_name)[rows]
        probes = self._probe_cells[(starts + player)[:, 0]]
        # As in `PathFeatures`, an instance lies in the directions from which it is nearest, to within a cell.
        lengths = self._distances[(starts + probes)[..., None], instances[:, None]].astype(float)
        lengths[probes == player] = 1e6
        detours = lengths[:, index] - lengths.min(1)
        totals = self._distances[starts + player, instances] + detours
        totals[(detours > 1) | ~self._sample.scenes.get_presence(class_name)[rows]] = np.inf
        targets = starts + np.take_along_axis(instances, totals.argmin(1)[:, None], 1)
        cells, (height, width) = [player[:, 0], probes[:, index]], self._shape
        for _ in range(MAX_PATH_PIXELS // CELL_PIXELS):
            # The current cell is first, so a path stays where it has arrived.
            neighbors = (cells[-1][:, None] + [0, -width, width, -1, 1]).clip(0, height * width - 1)
            cells.append(neighbors[np.arange(len(rows)), self._distances[targets, neighbors].argmin(1)])
        points = np.stack(np.divmod(np.stack(cells, 1), width)[::-1], 2) * CELL_PIXELS + CELL_PIXELS // 2
        corner_mask = np.pad(np.diff(points, 2, axis=1).any(2), ((0, 0), (1, 1)), constant_values=True)
        return {int(row): points[i, corner_mask[i]].ravel().tolist() for i, row in enumerate(rows)}
