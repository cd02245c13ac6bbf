"""Segmenters side by side on the same keyframes, against reference boxes.

python benchmarks/segmenters.py REFERENCE_DIRECTORY [--segmenters color sam2] [--frames 6]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from replays import SCORED_CLASSES, MatchCounter, read_replay

from insight_toolkit import registry
from insight_toolkit.api import Footage
from insight_toolkit.common import devices
from insight_toolkit.config.metadata import find_builtin_metadata
from insight_toolkit.perception.labeling.catalog import Classifier, find_dominant_color


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path, help="the directory of replays, GAME.json.gz")
    parser.add_argument(
        "--games", nargs="+", choices=list(SCORED_CLASSES), default=["Pong", "Breakout", "Seaquest"]
    )
    parser.add_argument("--segmenters", nargs="+", default=["color", "sam2"])
    parser.add_argument("--frames", type=int, default=6, help="keyframes of each game")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    for game in arguments.games:
        frames, reference = read_replay(arguments.reference, game)
        indices = np.linspace(0, len(frames), arguments.frames + 2, dtype=int)[1:-1]
        footage = Footage(frames[::6], devices.resolve_device(arguments.device))
        specs = find_builtin_metadata(f"ALE/{game}-v5").objects
        classifier = Classifier(list(specs.values()), find_dominant_color(footage.samples))
        names = np.array([*specs, ""])
        for name in arguments.segmenters:
            segmenter = registry.create_component("segmenter", name, {}, footage)
            wall, cpu = time.perf_counter(), time.process_time()
            results = segmenter.segment(frames[indices])
            wall, cpu = (
                (time.perf_counter() - wall) / len(indices),
                (time.process_time() - cpu) / len(indices),
            )
            counter = MatchCounter()
            for index, detections in zip(indices, results, strict=True):
                centers = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
                for category, class_names in SCORED_CLASSES[game].items():
                    expected = [box for other, *box in reference[index] if other == category]
                    counter.add(
                        expected, centers[np.isin(names[classifier.classify(detections)], class_names)]
                    )
            print(
                f"{game:10} {name:8} {len(counter.errors)} of {counter.expected_count}, "
                f"error {counter.error:.2f} px, "
                f"unmatched {counter.unmatched_count}; a frame takes {cpu:.3g} CPU s, {wall:.3g} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
