"""Reads the config, stage records and scores of every run format through one chain of migrations.

Since format 3 each of these files shows its own format, so a directory can be upgraded one file at a time.
"""

import re
from collections.abc import Callable, Mapping
from functools import reduce
from importlib import metadata
from typing import Any

from pydantic_core import to_jsonable_python

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.common.validation import validate_data
from insight_toolkit.common.yaml_io import dump_yaml, read_yaml
from insight_toolkit.config import RunConfig
from insight_toolkit.config.layers import make_setting_layer, merge_values
from insight_toolkit.config.schema import flatten
from insight_toolkit.runs.artifacts import CONFIG, MARKER, POLICY, InputHash, StageRecord, read_model

type Config = dict[str, Any]

CONFIG_HEADER = "# insight-toolkit run format "
MAX_LISTED_CHANGES = 10


def _get_options(config: Config, kind: str, name: str) -> Config:
    """Return the options in `config`, to be modified in place, if its `kind` is the component `name`."""
    match config.get(kind):
        case {"name": actual_name, "options": dict(options)} if actual_name == name:
            return options
    return {}


def _migrate_format_1(config: Config) -> Config:
    """Set the values that format 1 implied, where the default of format 2 differs."""
    ppo, eql = _get_options(config, "algorithm", "ppo"), _get_options(config, "symbolic", "eql")
    ppo |= {"decay": 0.9, "compound": False} | ppo
    eql.setdefault("drafts", 0)
    eql.pop("rivals", None)
    variables = {"last_action": False, "surroundings": False}
    return merge_values({"variables": variables, "train": {"sticky_share": 0.5, "windfall": 0}}, config)


def _migrate_format_2(config: Config) -> Config:
    """Rename and remove the keys that format 3 changed."""
    _get_options(config, "symbolic", "eql").pop("race_share", None)
    if isinstance(train := config.get("train"), dict):
        if "point" in train:
            train["reward_scale"] = train.pop("point")
        if "windfall" in train:  # The power transform is the closest to clipping with exceptions.
            train["reward_transform"] = "power" if train.pop("windfall") else "clip"
    return config


MIGRATIONS: tuple[Callable[[Config], Config], ...] = (_migrate_format_1, _migrate_format_2)
"""Element `i` takes a config from format `i + 1` to the next, and may modify it in place. The settings of a
stage record are migrated too, so any key or section may be absent."""
FORMAT = len(MIGRATIONS) + 1


def read_format(files: FileStore) -> int:
    """Return the format version of a run directory. Raises `UserError` if it is invalid or too new."""
    marker = files.read_json(MARKER)
    version = marker.get("format") if isinstance(marker, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{files.path / MARKER} names no format version.")
    if version > FORMAT:
        raise UserError(
            f"{files.path} is in run format {version}, and this insight-toolkit reads up to format {FORMAT}. "
            "Upgrade it to open the run."
        )
    return version


def write_marker(files: FileStore) -> None:
    files.write_json(MARKER, {"format": FORMAT, "toolkit": metadata.version("insight-toolkit")})


def migrate_config(config: Any, version: int) -> Any:
    """Return the data of a config.yaml of format `version` in the current format."""
    for migrate in MIGRATIONS[version - 1 :] if isinstance(config, dict) else ():
        config = migrate(config)
    return config


def read_config_data(files: FileStore, name: str = CONFIG) -> Any:
    """Return the migrated data of the config file `name` in a run directory."""
    version = read_format(files)
    if header := re.match(rf"{CONFIG_HEADER}([1-9]\d?)\b".encode(), files.read_bytes(name)):
        version = int(header[1])
    config = migrate_config(read_yaml(files.require_file(name)), version)
    return {"observation": "pixels"} | config if isinstance(config, dict) else config


def read_config(files: FileStore) -> RunConfig:
    """Return the migrated config of a run directory, without loading the components that it names."""
    return validate_data(RunConfig, read_config_data(files), files.path / CONFIG)


def write_config(files: FileStore, config: RunConfig) -> None:
    files.write_text(CONFIG, f"{CONFIG_HEADER}{FORMAT}\n{dump_yaml(config.model_dump(mode='json'))}")


def read_stage_record(files: FileStore, name: str) -> StageRecord | None:
    """Return the stage record `name` in the current format, or None if it is missing or invalid."""
    try:
        record = read_model(files, name, StageRecord)
        layers = [make_setting_layer(key, value, name).data for key, value in record.settings.items()]
    except UserError:
        return None
    config = migrate_config(reduce(merge_values, layers, {}), record.format or read_format(files))
    if record.policy:
        record.inputs[POLICY] = InputHash(sha256=record.policy)
    return record.model_copy(update={"format": FORMAT, "settings": flatten(config), "policy": None})


def add_new_options(stored: RunConfig, current: RunConfig) -> RunConfig:
    """Return `stored` with the default of each option in `current` that its component has gained since.

    Plugins gain options without a new format, so this is the last step of every migration.
    """
    data = stored.model_dump(mode="json")
    for kind in registry.KINDS:
        old, new = getattr(stored, kind), getattr(current, kind)
        if old and new and old.name == new.name:
            for name in sorted(new.options.keys() - old.options.keys()):
                field = registry.load_component(kind, new.name).Options.model_fields.get(name)
                if field and not field.is_required():
                    default = field.get_default(call_default_factory=True)
                    data[kind]["options"][name] = to_jsonable_python(default)
    return RunConfig.model_validate(data)


def describe_changes(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Return a line for each of the first few settings that differ between `stored` and `current`."""
    return [
        f"  {key}: {stored.get(key, 'unset')} there, {current.get(key, 'unset')} now"
        for key in {**stored, **current}
        if stored.get(key) != current.get(key)
    ][:MAX_LISTED_CHANGES]


def migrate_evaluation(data: Any, on_atari: bool) -> Any:
    """Return the content of an evaluation.json in the current format. Before 3, no main score was sticky."""
    if not isinstance(data, dict) or "interval" in data or not isinstance(data.get("sticky"), dict):
        return data
    from insight_toolkit.common.statistics import bootstrap_interval

    def migrate_score(score: dict[str, Any]) -> dict[str, Any]:
        kept = {key: score[key] for key in ("mean", "std", "returns", "action") if key in score}
        return kept | {
            "interval": bootstrap_interval(score["returns"]),
            "sticky_probability": score.get("chance", 0),
        }

    scores = {key: migrate_score(data[key]) for key in ("sticky", "neural", "constant") if key in data}
    if on_atari:
        return (
            data
            | scores
            | scores["sticky"]
            | {"deterministic": migrate_score(data), "has_repeated_starts": True}
        )
    return data | scores | migrate_score(data)


def migrate_policy_index(data: Any, on_atari: bool) -> Any:
    """Return the content of a ladder.json of any format in the current one."""
    for entry in data["rungs"]:
        if "sticky_score" in entry:
            sticky_score = entry.pop("sticky_score")
            entry["score"] = sticky_score if on_atari else entry["score"]
    return data
