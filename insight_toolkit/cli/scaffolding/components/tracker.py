"""A tracker: each detection takes the id of the nearest track in the previous frame."""

import numpy as np
from pydantic import Field

from insight_toolkit import api


class Template(api.Tracker):
    class Options(api.Options):
        max_distance: int = Field(12, ge=0)
        """The maximum displacement in pixels between two keyframes."""

    def __init__(self, options: Options, footage: api.Footage) -> None:
        self.max_distance = options.max_distance
        self.reset()

    def reset(self) -> None:
        self.tracks = api.Tracks(np.empty(0, int), api.Detections.join([]))
        self.next_id = 0

    def update(self, frame: np.ndarray, detections: api.Detections | None) -> api.Tracks:
        if detections is None:
            return self.tracks  # A better tracker would locate its objects in `frame`.
        unmatched = dict(zip(self.tracks.identities, self.tracks.detections.boxes, strict=True))
        track_ids = np.empty(len(detections), int)
        for row, box in enumerate(detections.boxes):
            distances = {track_id: np.abs(box - old).max() for track_id, old in unmatched.items()}
            if distances and min(distances.values()) <= self.max_distance:
                track_ids[row] = min(distances, key=distances.__getitem__)
                del unmatched[track_ids[row]]
            else:
                track_ids[row] = self.next_id
                self.next_id += 1
        self.tracks = api.Tracks(track_ids, detections)
        return self.tracks
