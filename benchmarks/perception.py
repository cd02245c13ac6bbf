"""The labels and the pretrained backbone against reference boxes.

python benchmarks/perception.py REFERENCE_DIRECTORY [--games Pong Breakout] [--out runs/perception]
python benchmarks/perception.py REFERENCE_DIRECTORY --trained runs/pong
"""

import argparse
import time
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from replays import FRAME_SIZE, SCORED_CLASSES, match_category, read_replay
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from insight_toolkit.api import Objects
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.observations.pixels import get_slot_names
from insight_toolkit.perception.online import CLIP_STEPS
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.loading import load_labeler
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, artifacts

PAPER_MAE = dict(zip(SCORED_CLASSES, (1.4, 5.5, 13.5, 1.3, 10.3, 4.2, 7.3, 16.3, 7.2), strict=True))


def label_in_clips(label, frames: np.ndarray, steps: int) -> Objects:
    parts = [label(frames[start : start + steps]) for start in range(0, len(frames), steps)]
    return Objects(*(torch.cat(column).numpy() for column in zip(*parts, strict=True)))


def compute_mae(labels: Objects, detected: Objects, names: np.ndarray) -> float:
    """Return the MAE of the centers in percent. As in the paper, a missed object is at (0, 0)."""
    errors = []
    for name in np.unique(names):
        for frame in range(len(labels.presence)):
            expected, predicted = (
                objects.boxes[frame, (objects.presence[frame] > 0.5) & (names == name), :2]
                for objects in (labels, detected)
            )
            predicted = np.concatenate([predicted, np.zeros((max(len(expected) - len(predicted), 0), 2))])
            distances = cdist(expected, predicted, "cityblock") / 2
            errors += distances[linear_sum_assignment(distances)].tolist()
    return 100 * float(np.mean(errors))


def compute_blank_fraction(
    frames: np.ndarray, annotations: list[list], category: str, background: tuple[int, int, int]
) -> float:
    """Return the fraction of the reference boxes of `category` that contain only `background`."""
    boxes = [
        (frame, box)
        for frame, objects in zip(frames, annotations, strict=True)
        for name, *box in objects
        if name == category
    ]
    return float(
        np.mean(
            [
                (frame[max(y, 0) : y + h, max(x, 0) : x + w] == background).all()
                for frame, (x, y, w, h) in boxes
            ]
        )
    )


def measure_game(reference: Path, game: str, directory: RunDirectory, trained: bool) -> list[list[float]]:
    """Print a game's figures, and return recall and error, of labels and backbone, for each category."""
    labeler = load_labeler(directory)
    env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
    encoder = ObservationEncoder(directory.config, env_info, labeler.kinds, torch.device("cpu"))
    directory.load_weights(artifacts.BACKBONE if trained else artifacts.PRETRAINED, encoder.backbone)
    frames, annotations = read_replay(reference, game)
    start_time = time.process_time()
    labels = label_in_clips(labeler.label, frames, CLIP_STEPS)
    seconds = (time.process_time() - start_time) * 10_000 / len(frames)
    encoded = list(
        accumulate([None, *frames], lambda previous, frame: encoder.encode_step(frame[None], previous))
    )[1:]
    detected = Objects(
        *(torch.cat(column).numpy() for column in zip(*(each.objects for each in encoded), strict=True))
    )
    names = np.array(get_slot_names(labeler.kinds))
    print(
        f"{game}: MAE {compute_mae(labels, detected, names):.2f} (paper {PAPER_MAE[game]}), "
        f"labeling {seconds:.1f} CPU s per 10,000 frames"
    )
    rows = []
    for category, kinds in SCORED_CLASSES[game].items():
        counters = [
            match_category(
                annotations,
                category,
                [
                    boxes[(presence > 0.5) & np.isin(names, kinds), :2] * FRAME_SIZE
                    for presence, boxes in zip(*objects, strict=True)
                ],
            )
            for objects in (labels, detected)
        ]
        blank = compute_blank_fraction(frames, annotations, category, labeler.catalog.ground)
        columns = [
            f"recall {t.recall:.3f} error {t.error:.2f} px unmatched {t.unmatched_count:5}" for t in counters
        ]
        print(
            f"  {category:14} {counters[0].expected_count:7} boxes, {blank:4.0%} blank "
            f"| labels {columns[0]} | backbone {columns[1]}",
            flush=True,
        )
        rows.append([figure for counter in counters for figure in (counter.recall, counter.error)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path, help="the directory of replays, GAME.json.gz")
    parser.add_argument("--games", nargs="+", choices=list(SCORED_CLASSES), default=list(SCORED_CLASSES))
    parser.add_argument(
        "--out", type=Path, default=Path("runs/perception"), help="finished stages are reused"
    )
    parser.add_argument("--trained", nargs="+", default=[], help="score these runs' final backbones instead")
    arguments = parser.parse_args()

    rows = []
    for run in arguments.trained:
        directory = RunDirectory.open(run)
        rows += measure_game(
            arguments.reference,
            directory.config.env.removeprefix("ALE/").removesuffix("-v5"),
            directory,
            True,
        )
    for game in [] if arguments.trained else arguments.games:
        config, run_path = load_run_config({"env": game, "device": "cpu"}), arguments.out / game
        runner.run_pipeline(config, run_path, until="label")
        wall, cpu = time.perf_counter(), time.process_time()
        directory = runner.run_pipeline(config, run_path, until="pretrain")
        print(
            f"{game}: pretraining {time.process_time() - cpu:.0f} CPU s, {time.perf_counter() - wall:.0f} s"
        )
        rows += measure_game(arguments.reference, game, directory, False)
    if rows:
        means = np.nanmean(rows, axis=0)
        print(
            "Mean: labels recall {:.3f} error {:.2f} px | backbone recall {:.3f} error {:.2f} px".format(
                *means
            )
        )


if __name__ == "__main__":
    main()
