"""Renames an object class of a run. No weights depend on names, so nothing is retrained."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from pydantic import TypeAdapter, ValidationError

from insight_toolkit.api import Kind, Scene, Task
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.files import CorruptFileError
from insight_toolkit.common.validation import validate_data
from insight_toolkit.config.metadata import Name
from insight_toolkit.observations.exclusion import VariableFilter
from insight_toolkit.observations.features import build_feature_extractors
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.observations.features.schema import build_record_schema
from insight_toolkit.perception.labeling.catalog import ClassCatalog
from insight_toolkit.perception.preview import render_contact_sheet
from insight_toolkit.pipeline.invalidation import accept_renamed_objects
from insight_toolkit.pipeline.stages import STAGES
from insight_toolkit.runs import RunDirectory, artifacts, migrations

Write = Callable[[], None]


def rename_object(directory: RunDirectory, old: str, new: str) -> None:
    """Rename the class `old` to `new` in a run that has finished the label stage.

    Raises `UserError` for an invalid name before any file changes. An interrupted call can be repeated.
    """
    with directory.lock():
        is_trained = directory.has_file(artifacts.OBJECT_CLASSES)
        if is_trained:
            old_kinds = artifacts.read_object_classes(directory)
        else:
            old_kinds = artifacts.read_model(directory, artifacts.CATALOG, ClassCatalog).kinds
        _validate_names(old, new, [kind.name for kind in old_kinds])
        kinds = tuple(replace(kind, name=new) if kind.name == old else kind for kind in old_kinds)
        writes = list(_plan_policy_writes(directory, old_kinds, kinds))
        if directory.has_file(artifacts.RECORDING) and directory.has_file(artifacts.LABELS):
            frames = directory.read_arrays(artifacts.RECORDING)["frames"]
            contact_sheet = render_contact_sheet(kinds, frames, **directory.read_arrays(artifacts.LABELS))
            writes.append(partial(directory.write_bytes, artifacts.CONTACT_SHEET, contact_sheet))
        # The file that the old names were read from is written last, so that the call can be repeated.
        writes += _plan_catalog_writes(directory, old, new)
        for write in writes:
            write()
        if is_trained:
            artifacts.write_object_classes(directory, kinds)
        accept_renamed_objects(directory)


def _validate_names(old: str, new: str, names: list[str]) -> None:
    if old not in names:
        hint = format_suggestion(old, names) or f" It has: {', '.join(names)}."
        raise UserError(f"The run has no object named '{old}'.{hint}")
    if PLAYER in (old, new):
        raise UserError(f"The name '{PLAYER}' is reserved: every dx_ and dy_ variable is relative to it.")
    if new in names:
        raise UserError(f"The run already has an object named '{new}'.")
    try:
        TypeAdapter(Name).validate_python(new)
    except ValidationError:
        raise UserError(
            f"'{new}' cannot be a name. Use up to 40 lower-case letters, digits and single underscores, "
            "starting with a letter, as in enemy_2."
        ) from None


def _plan_catalog_writes(directory: RunDirectory, old: str, new: str) -> Iterator[Write]:
    for name in filter(directory.has_file, (artifacts.LABELER_STATE, artifacts.CATALOG)):
        content = directory.read_json(name)
        data = content.get("catalogue", content) if isinstance(content, dict) else content
        class_names = list(validate_data(ClassCatalog, data, directory.path / name).things)
        if old in class_names:
            _validate_names(old, new, class_names)
            data["things"] = {new if key == old else key: spec for key, spec in data["things"].items()}
            yield partial(directory.write_json, name, content)


def _rename_exclusions(directory: RunDirectory, new_names: dict[str, str], exclude: tuple[str, ...]) -> None:
    """Apply `new_names` to `variables.exclude` in the stage records, and store `exclude` in the config."""
    for name in (name for stage in STAGES for name in (stage.record_name, stage.start_record_name)):
        record = migrations.read_stage_record(directory, name)
        if record and isinstance(stored := record.settings.get("variables.exclude"), list):
            record.settings["variables.exclude"] = [new_names.get(str(each), each) for each in stored]
            directory.write_json(name, record.model_dump(exclude_none=True))
    variables = directory.config.variables.model_copy(update={"exclude": exclude})
    directory.config = directory.config.model_copy(update={"variables": variables})
    stored_config = migrations.read_config(directory)
    migrations.write_config(directory, stored_config.model_copy(update={"variables": variables}))


def _plan_policy_writes(
    directory: RunDirectory, old_kinds: tuple[Kind, ...], new_kinds: tuple[Kind, ...]
) -> Iterator[Write]:
    """Yield a write for each existing file that contains policy text or `variables.exclude`."""
    env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
    gauges = artifacts.read_gauges(directory)

    def build_task(kinds: tuple[Kind, ...]) -> Task:
        scene = Scene(env_info.height, env_info.width, kinds, torch.device("cpu"), gauges)
        extractors = build_feature_extractors(directory.config.variables, scene, env_info.actions)
        variables = tuple(variable for extractor in extractors for variable in extractor.variables)
        return Task(variables, env_info.actions, scene.device, records=build_record_schema(extractors))

    old_task, new_task = build_task(old_kinds), build_task(new_kinds)
    pairs = list(zip(old_task.variables, new_task.variables, strict=True))
    names = [new.name for _, new in pairs]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"The new name would give two objects the variable {duplicate}. Choose another.")
    code_names = {old.name: new.name for old, new in pairs}
    attribute_names = {old.quantity: new.quantity for old, new in pairs if old.direction}
    attribute_names |= zip(old_task.records.collections, new_task.records.collections, strict=True)
    comment_names = code_names | attribute_names | {old.object: new.object for old, new in pairs}
    class_names = {old.name: new.name for old, new in zip(old_kinds, new_kinds, strict=True)}
    exclusion_names = code_names | attribute_names | class_names
    exclude = tuple(exclusion_names.get(name, name) for name in directory.config.variables.exclude)
    if exclude:
        yield partial(_rename_exclusions, directory, exclusion_names, exclude)

    def rewrite_token(match: re.Match[str]) -> str:
        replacements = {"#": comment_names, ".": attribute_names}.get(match[0][0], code_names)
        return re.sub(r"\w+", lambda word: replacements.get(word[0], word[0]), match[0])

    rewrite = partial(re.sub, r"#.*|(\. *)?\w+", rewrite_token)
    if directory.has_file(artifacts.POLICY):
        text = rewrite(directory.read_text(artifacts.POLICY))
        VariableFilter(new_task, new_kinds, exclude).task.parse(text, f"{artifacts.POLICY} after renaming")
        yield partial(directory.write_text, artifacts.POLICY, text)
    for name in directory.list_files(artifacts.POLICIES):
        # The backup of an edited policy may be in any encoding, and its other bytes must be preserved.
        text = rewrite(directory.read_bytes(name).decode(errors="surrogateescape"))
        yield partial(directory.write_bytes, name, text.encode(errors="surrogateescape"))
    if directory.has_file(artifacts.EVALUATION):
        # The scores stay valid only while the evaluated text equals policy.txt.
        evaluation = directory.read_json(artifacts.EVALUATION)
        if isinstance(evaluation, dict) and "policy" in evaluation:
            evaluation["policy"] = rewrite(str(evaluation["policy"]))
            yield partial(directory.write_json, artifacts.EVALUATION, evaluation)
    for name in filter(directory.has_file, artifacts.get_checkpoint_names("extract")):
        with suppress(CorruptFileError):  # Resuming also ignores a corrupt checkpoint.
            metadata = directory.read_metadata(name)
            candidates = json.loads(metadata["state"])
            renamed = [candidate | {"text": rewrite(candidate["text"])} for candidate in candidates]
            if renamed != candidates:
                metadata["state"] = json.dumps(renamed)
                yield partial(directory.write_tensors, name, directory.read_tensors(name), metadata)
