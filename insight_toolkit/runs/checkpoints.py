"""Checkpoints that survive an interrupted write: two files alternate, and the newest complete one is used."""

import json
import time
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from insight_toolkit.common.errors import DivergenceError
from insight_toolkit.common.files import CorruptFileError, FileStore
from insight_toolkit.common.seeding import GlobalGenerators
from insight_toolkit.runs.artifacts import get_checkpoint_names

INTERVAL_SECONDS = 20.0
STATE_PREFIX = "state."


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


class CheckpointManager:
    """Saves and restores one stage: the weights of `modules`, tracked objects and the global generators."""

    def __init__(self, files: FileStore, stage: str, modules: Mapping[str, nn.Module]) -> None:
        self._files, self._stage = files, stage
        self._modules = nn.ModuleDict(modules)
        self._names = get_checkpoint_names(stage)
        self._objects: dict[str, Stateful] = {}
        self._restored_states: dict[str, Any] = {}
        self._save_count = 0
        self._last_save_time = time.monotonic()

    def restore(self) -> Any:
        """Load the modules from the newest checkpoint, and return the position saved with it, or None."""
        checkpoints = []
        for name in filter(self._files.has_file, self._names):
            try:
                checkpoints.append((self._files.read_metadata(name), self._files.read_tensors(name)))
            except CorruptFileError:
                continue
        if not checkpoints:
            return None
        metadata, tensors = max(checkpoints, key=lambda checkpoint: int(checkpoint[0]["count"]))
        self._modules.load_state_dict(
            {key: tensors[key] for key in tensors if not key.startswith(STATE_PREFIX)}
        )
        self._restored_states = _unpack(json.loads(metadata.get("objects", "null")), tensors) or {}
        self._save_count = int(metadata["count"])
        return json.loads(metadata["state"])

    def track(self, **objects: Stateful) -> None:
        """Load any restored state of `objects` and the generators, and include them in later saves."""
        self._objects = {**objects, "generators": GlobalGenerators()}
        for name, tracked in self._objects.items():
            if name in self._restored_states:
                tracked.load_state_dict(self._restored_states.pop(name))

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._last_save_time >= INTERVAL_SECONDS

    def save(self, position: Any) -> None:
        """Write a checkpoint with `position`, any JSON data. Raises `DivergenceError` for a NaN weight."""
        tensors = self._modules.state_dict()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise DivergenceError(self._stage)
        objects = _pack({name: tracked.state_dict() for name, tracked in self._objects.items()}, tensors)
        self._save_count += 1
        metadata = {
            "count": str(self._save_count),
            "state": json.dumps(position),
            "objects": json.dumps(objects),
        }
        self._files.write_tensors(self._names[self._save_count % 2], tensors, metadata)
        self._last_save_time = time.monotonic()

    def clear(self) -> None:
        for name in filter(self._files.has_file, self._names):
            self._files.remove(name)


def _pack(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Return `value` as JSON data that keeps its container types, moving arrays into `tensors`."""
    if isinstance(value, Tensor | np.ndarray):
        tensors[key := f"{STATE_PREFIX}{len(tensors)}"] = torch.as_tensor(value)
        return {"tensor" if isinstance(value, Tensor) else "array": key}
    if isinstance(value, Mapping):
        return {"dict": [[key, _pack(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_pack(item, tensors) for item in value]}
    return value


def _unpack(data: Any, tensors: Mapping[str, Tensor]) -> Any:
    match data:
        case {"tensor": key}:
            return tensors[key]
        case {"array": key}:
            return tensors[key].numpy()
        case {"dict": items}:
            return {key: _unpack(item, tensors) for key, item in items}
        case {"list": items}:
            return [_unpack(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, tensors) for item in items)
    return data
