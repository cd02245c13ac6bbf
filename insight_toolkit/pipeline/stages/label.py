"""Discovers the object classes, and labels the recording with them."""

import logging
import math
import time

import numpy as np
import torch

from insight_toolkit.api.packing import unpack_objects
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config import RunConfig
from insight_toolkit.config.metadata import GameMetadata, load_metadata
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.envs.vector import Recording
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.perception.labeling.catalog import ClassCatalog
from insight_toolkit.perception.labeling.coverage import describe_unlabeled_class, find_unlabeled_classes
from insight_toolkit.perception.labeling.discovery import discover_classes
from insight_toolkit.perception.labeling.given import make_given_catalog
from insight_toolkit.perception.labeling.labeler import ClipTracker, Labeler
from insight_toolkit.perception.labeling.player import Effects, find_effects
from insight_toolkit.perception.labeling.tracking import TrackedDetections
from insight_toolkit.perception.preview import render_contact_sheet
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.recording import BRANCH_COUNT, INTERVENTION_STEPS, record_interventions
from insight_toolkit.runs import RunDirectory, artifacts

logger = logging.getLogger(__name__)

SAMPLE_COUNT = 256
INTERVENTION_COUNT = 12
KEYFRAMES_PER_CLIP = 4
"""For a heavy model on a CPU. This is enough to detect motion."""


def run_stage(directory: RunDirectory) -> None:
    config = directory.config
    metadata = load_metadata(config.env, config.label.card)
    recording = Recording(**directory.read_arrays(artifacts.RECORDING))
    if config.reads_objects:
        _store_given_objects(directory, recording.frames)
        return
    clip_count, step_count = recording.actions.shape
    sample_indices = np.random.default_rng(config.seed).permutation(clip_count * step_count)[:SAMPLE_COUNT]
    samples = recording.frames[np.divmod(sample_indices, step_count)]
    tracker = ClipTracker(config, samples)
    selection = np.s_[:, :]
    if tracker.is_slow:
        selection = _select_keyframes(tracker, recording.frames, config.label.cpu_frames)
    selected = Recording(*(array[selection] for array in recording))

    tracked_clips = []
    for clip in selected.frames:
        tracked_clips.append(tracker.track(clip))
        get_progress().update(len(tracked_clips), len(selected.frames), "clips")
    needs_player = not (metadata and (metadata.complete or PLAYER in metadata.objects))
    effects = _measure_effects(config, tracker) if needs_player else None
    catalog = discover_classes(tracked_clips, selected.frames, effects, metadata, config.label)
    labeler = Labeler(tracker, catalog)
    labels = map(labeler.label_detections, selected.frames, tracked_clips)
    presence, boxes = (tensor.numpy() for tensor in labeler.make_unknown_labels(clip_count, step_count))
    presence[selection], boxes[selection] = (np.stack(tensors) for tensors in zip(*labels, strict=True))

    directory.write_arrays(artifacts.SAMPLES, {"frames": samples})
    directory.write_json(artifacts.CATALOG, labeler.catalog.model_dump(mode="json", exclude_defaults=True))
    directory.write_arrays(artifacts.LABELS, {"presence": presence, "boxes": boxes})
    contact_sheet = render_contact_sheet(labeler.kinds, recording.frames, presence, boxes)
    directory.write_bytes(artifacts.CONTACT_SHEET, contact_sheet)
    _report_classes(directory, labeler.catalog, metadata, presence, tracked_clips)
    if effects and (PLAYER not in catalog.things or PLAYER in find_unlabeled_classes(catalog, presence)):
        cause = (
            "no single object differs" if effects.frame_count else "no frames differ, or seeds have no effect"
        )
        raise UserError(
            f"No player was found: when different actions are played from the same state, {cause}. "
            f"See {directory.path / artifacts.CONTACT_SHEET}. Write a card with `insight card init "
            f"{directory.path}`, name one of its classes `{PLAYER}` if the game has one, and set label.card."
        )


def _store_given_objects(directory: RunDirectory, frames: np.ndarray) -> None:
    """Store the objects that `frames` hold as their labels. Raises `UserError` if there are none."""
    catalog = make_given_catalog(directory.config.objects)
    objects = unpack_objects(torch.from_numpy(frames).flatten(0, 1), sum(x.capacity for x in catalog.kinds))
    presence, boxes = (tensor.unflatten(0, frames.shape[:2]).numpy() for tensor in objects)
    unlabeled = find_unlabeled_classes(catalog, presence)
    if not presence.any() or PLAYER in unlabeled:
        raise UserError(
            f"In random play, {directory.config.env} gave no object of these objects.classes: "
            f"{', '.join(unlabeled)}. Correct the names or the screen size, and choose another --out."
        )
    if unlabeled:
        logger.warning("In random play, there was no object of these classes: %s.", ", ".join(unlabeled))
    directory.write_arrays(artifacts.SAMPLES, {"frames": frames[:, 0]})
    directory.write_json(artifacts.CATALOG, catalog.model_dump(mode="json", exclude_defaults=True))
    directory.write_arrays(artifacts.LABELS, {"presence": presence, "boxes": boxes})
    contact_sheet = render_contact_sheet(catalog.kinds, frames, presence, boxes)
    directory.write_bytes(artifacts.CONTACT_SHEET, contact_sheet)


def _measure_effects(config: RunConfig, tracker: ClipTracker) -> Effects:
    """Play interventions, and return the detections that they change."""
    count = INTERVENTION_COUNT
    if tracker.is_slow:
        count = min(count, math.ceil(config.label.cpu_frames / (BRANCH_COUNT * INTERVENTION_STEPS)))
    seeds = derive_seeds(config.seed, "interventions", count)
    with make_vector_env(config.env, config.rules, seeds[:1].repeat(BRANCH_COUNT), cpu_fraction=0) as env:
        return find_effects(record_interventions(env, seeds), tracker.segmenter)


def _report_classes(
    directory: RunDirectory,
    catalog: ClassCatalog,
    metadata: GameMetadata | None,
    presence: np.ndarray,
    clips: list[TrackedDetections],
) -> None:
    """Log the classes. Raises `UserError` if a card's required class, or every class, has no label."""
    contact_sheet = directory.path / artifacts.CONTACT_SHEET
    unlabeled = find_unlabeled_classes(catalog, presence)
    labeled = [kind for kind in catalog.kinds if not kind.spare and kind.name not in unlabeled]
    is_blind = all(kind.fixed for kind in labeled)
    specs = metadata.objects if metadata else {}
    missing = [name for name in unlabeled if name in specs and not specs[name].optional]
    if missing or is_blind:
        descriptions = [describe_unlabeled_class(name, catalog, clips) for name in missing or unlabeled]
        raise UserError(
            "\n".join(descriptions) + f"\nSee {contact_sheet}. Correct the class's looks in the card "
            "(label.card), or record more (record.clips). If it appears only in later play, and other "
            "classes are labeled, give it `optional: true`."
        )
    names = [f"{kind.name} ({kind.capacity})" for kind in labeled]
    logger.info("Objects: %s. See %s", ", ".join(names), contact_sheet)
    if unlabeled:
        logger.info("Not in the recording, so not pretrained: %s.", ", ".join(unlabeled))


def _select_keyframes(tracker: ClipTracker, frames: np.ndarray, max_count: int) -> tuple[slice, slice]:
    """Return the clips and steps of `frames` that hold up to `max_count` keyframes, and log their cost."""
    stride = 1 if tracker.tracker.heavy else tracker.keyframe_interval
    step_count = min(KEYFRAMES_PER_CLIP * stride, frames.shape[1])
    count_per_clip = math.ceil(step_count / stride)
    selection = np.s_[:: math.ceil(len(frames) / (max_count // count_per_clip)), :step_count]
    count = len(frames[selection]) * count_per_clip
    start_time = time.perf_counter()
    tracker.track(frames[len(frames) // 2, :1])
    logger.info(
        "Without a GPU, the model labels %d keyframes (label.cpu_frames), and none during training. "
        "That will take about %.1f minutes.",
        count,
        (time.perf_counter() - start_time) * count / 60,
    )
    return selection
