"""Reads what earlier stages wrote, for the stages that share it."""

from typing import Any

import torch

from insight_toolkit import registry
from insight_toolkit.api import Objects, Task
from insight_toolkit.api.perception import Gauge
from insight_toolkit.config.metadata import load_metadata
from insight_toolkit.perception.gauges import apply_gauge_names, discover_gauges
from insight_toolkit.perception.labeling.catalog import ClassCatalog
from insight_toolkit.perception.labeling.given import GivenObjectLabeler
from insight_toolkit.perception.labeling.labeler import ClipTracker, Labeler
from insight_toolkit.runs import RunDirectory, artifacts


def load_labeler(directory: RunDirectory) -> Labeler:
    """Return the labeler as the label stage left it."""
    catalog = artifacts.read_model(directory, artifacts.CATALOG, ClassCatalog)
    if directory.config.reads_objects:
        return GivenObjectLabeler(catalog)
    return Labeler(ClipTracker(directory.config, directory.read_arrays(artifacts.SAMPLES)["frames"]), catalog)


def load_labeled_clips(directory: RunDirectory) -> tuple[torch.Tensor, Objects]:
    """Return the recording's frames and their labels, each starting with (clips, steps)."""
    labels = directory.read_arrays(artifacts.LABELS)
    frames = torch.from_numpy(directory.read_arrays(artifacts.RECORDING)["frames"])
    return frames, Objects(*(torch.from_numpy(labels[name]).float() for name in Objects._fields))


def load_gauges(directory: RunDirectory) -> tuple[Gauge, ...]:
    """Return the gauges of a run with relational variables, and none for other runs. It writes nothing.

    Before training they are discovered in the recording and named by the card. Afterwards the weights depend
    on them, so they are the stored ones.
    """
    config = directory.config
    if config.variables.style != "relational" or config.reads_objects:
        return ()
    training_state = (artifacts.GAUGES, artifacts.BACKBONE, *artifacts.get_checkpoint_names("train"))
    if any(map(directory.has_file, training_state)):
        return artifacts.read_gauges(directory)
    return discover_named_gauges(directory)


def discover_named_gauges(directory: RunDirectory) -> tuple[Gauge, ...]:
    """Return the gauges in the recording of `directory`, with the names that its card gives them."""
    metadata = load_metadata(directory.config.env, directory.config.label.card)
    gauges = discover_gauges(directory.read_arrays(artifacts.RECORDING)["frames"])
    return apply_gauge_names(gauges, metadata.gauges if metadata else {})


def create_learner(directory: RunDirectory, kind: str, task: Task, weights: str | None = None) -> Any:
    """Return the run's "algorithm" or "symbolic" component for `task`, with the file `weights` loaded."""
    component = getattr(directory.config, kind)
    learner = registry.create_component(kind, component.name, component.options, task).to(task.device)
    if weights:
        directory.load_weights(weights, learner)
    return learner
