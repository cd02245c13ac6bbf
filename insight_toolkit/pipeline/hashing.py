"""Hashes what a stage reads: earlier stages' files, the card, prompt templates and named weights."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.config import RunConfig
from insight_toolkit.config.metadata import load_metadata
from insight_toolkit.pipeline.stages import Stage
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import InputHash

CARD_INPUT = "the card"
UNREAD_CARD_FIELDS: dict[str, Any] = {
    "record": {"goal", "objects", "complete"},
    "label": {"goal": True, "controls": True, "objects": {"__all__": {"description"}}},
    "explain": set(),
}
"""For each stage that reads the card, the fields that do not affect its result."""
WEIGHT_OPTIONS = ("weights", "model", "checkpoint", "normalization")
"""The component options whose value is hashed by content if it is a local file or directory."""


def hash_inputs(
    stage: Stage, directory: RunDirectory, previous: Mapping[str, InputHash] | None = None
) -> dict[str, InputHash]:
    """Return the hash of each existing input of `stage`, by the name that messages show.

    Weights whose sizes and modification times are those in `previous` are not read again.
    """
    config = directory.config
    names = filter(directory.has_file, (*stage.inputs, *stage.optional_inputs))
    hashes = {name: hash_file(directory, name) for name in names}
    if stage.name in UNREAD_CARD_FIELDS:
        card = load_metadata(config.env, config.label.card)
        data = card and card.model_dump(exclude=UNREAD_CARD_FIELDS[stage.name], exclude_defaults=True)
        hashes[CARD_INPUT] = InputHash(sha256=_hash_data(data))
    if "explain" in stage.config_keys and config.llm and config.explain.prompts:
        prompts = sorted(config.explain.prompts.expanduser().glob("*.txt"))
        hashes["explain.prompts"] = _hash_paths(prompts, None)
    for key, paths in _find_weights(stage, config):
        hashes[key] = _hash_paths(paths, (previous or {}).get(key))
    return hashes


def hash_file(files: FileStore, name: str) -> InputHash:
    return InputHash(sha256=_hash_content(files.require_file(name)))


def _find_weights(stage: Stage, config: RunConfig) -> Iterator[tuple[str, list[Path]]]:
    for kind in registry.KINDS:
        component = getattr(config, kind)
        for option in WEIGHT_OPTIONS if component and kind in stage.config_keys else ():
            value = component.options.get(option)
            # Unlike Path.exists, os.path.exists never raises for a model name that is not a valid path.
            if isinstance(value, str) and value and os.path.exists(value):  # noqa: PTH110
                paths = [Path(value), *sorted(Path(value).glob("[!.]*"))]
                yield f"{kind}.options.{option}", paths


def _hash_paths(paths: list[Path], previous: InputHash | None) -> InputHash:
    paths = list(filter(Path.is_file, paths))
    stat = _hash_data([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths])
    if previous and previous.stat == stat:
        return previous
    return InputHash(sha256=_hash_data([(path.name, _hash_content(path)) for path in paths]), stat=stat)


def _hash_content(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _hash_data(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()
