"""Decides which stages are up to date, and discards the state that a stage invalidates by running again.

A stage writes a start record before it runs and replaces it with its record when it finishes. Both contain
its settings and the hashes of its inputs, so neither outputs nor checkpoints outlive what produced them.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline.hashing import hash_file, hash_inputs
from insight_toolkit.pipeline.stages import STAGES, Stage, get_stage_settings, get_stages
from insight_toolkit.runs import RunDirectory, artifacts, metrics, migrations
from insight_toolkit.runs.artifacts import StageRecord

logger = logging.getLogger(__name__)

LEARNING_STAGES = tuple(stage for stage in STAGES if not stage.describes_policy)


def read_record(stage: Stage, directory: RunDirectory) -> StageRecord | None:
    """Return the record of `stage` if it has finished. An agent copied from the zoo has implicit ones."""
    if stage in LEARNING_STAGES and _is_exported_agent(directory):
        return StageRecord(settings=get_stage_settings(stage, migrations.read_config(directory)))
    return migrations.read_stage_record(directory, stage.record_name)


def _is_exported_agent(files: FileStore) -> bool:
    training_state = (artifacts.RECORDING, *(stage.record_name for stage in LEARNING_STAGES))
    return files.has_file(artifacts.BACKBONE) and not any(map(files.has_file, training_state))


def is_finished(stage: Stage, directory: RunDirectory) -> bool:
    """Return whether `stage` has finished with the inputs that it would read now.

    Raises `UserError` if it ran with other settings, except for fewer `steps`.
    """
    record = read_record(stage, directory)
    if record is None:
        return False
    changes = _get_setting_changes(stage, directory, record)
    for key, value in changes.items():
        if not (key == "steps" and _has_more_steps(directory, record)):
            raise UserError(
                f"The {stage.name} stage in {directory.path} ran with {key}: {record.settings[key]}, and "
                f"the config now says {value}. Change it back, or choose another --out."
            )
    if stage.describes_policy and not all(map(directory.has_file, (artifacts.POLICY, stage.outputs[0]))):
        return False
    return not changes and not get_changed_inputs(stage, directory, record)


def _get_setting_changes(stage: Stage, directory: RunDirectory, record: StageRecord) -> dict[str, Any]:
    current = get_stage_settings(stage, directory.config)
    return {key: value for key, value in current.items() if record.settings.get(key, value) != value}


def _has_more_steps(directory: RunDirectory, record: StageRecord) -> bool:
    steps = record.settings.get("steps")
    return isinstance(steps, int) and steps < directory.config.steps


def get_changed_inputs(stage: Stage, directory: RunDirectory, record: StageRecord) -> list[str]:
    """Return the inputs of `stage` whose content differs from `record`. A deleted file is not a change."""
    current = hash_inputs(stage, directory, record.inputs) if record.inputs else {}
    return [name for name, value in current.items() if record.inputs.get(name, value).sha256 != value.sha256]


def find_first_outdated(stages: Sequence[Stage], directory: RunDirectory) -> int:
    """Return the index of the first of `stages` that must run, or their count if none must.

    A finished stage must run again if a later one needs a file of its that was deleted.
    """
    first = next((i for i, stage in enumerate(stages) if not is_finished(stage, directory)), len(stages))
    for index in reversed(range(first)):
        required = {name for stage in stages[first:] for name in stage.inputs} - {artifacts.POLICY}
        missing = [
            name for name in stages[index].outputs if name in required and not directory.has_file(name)
        ]
        if not missing:
            continue
        train_record = read_record(next(stage for stage in STAGES if stage.name == "train"), directory)
        if train_record and _has_more_steps(directory, train_record):
            raise UserError(
                f"Training cannot continue in {directory.path}, which has no {missing[0]}. "
                "To train from the beginning, choose another --out."
            )
        logger.info("%s: runs again, because %s is missing.", stages[index].name, missing[0])
        first = index
    return first


def start_stage(stage: Stage, directory: RunDirectory) -> StageRecord:
    """Discard the state that running `stage` invalidates, then write and return its start record.

    The stage keeps its own checkpoints only if its inputs and settings are unchanged, or `steps` grew.
    """
    finished = read_record(stage, directory)
    previous = finished or migrations.read_stage_record(directory, stage.start_record_name)
    record = StageRecord(
        format=migrations.FORMAT,
        settings=get_stage_settings(stage, directory.config),
        inputs=hash_inputs(stage, directory, previous.inputs if previous else None),
    )
    if previous is None:
        # Formats 1 and 2 have no start records. There, outputs show that the record was deleted.
        has_outputs = any(map(directory.has_file, stage.outputs))
        keeps_state = migrations.read_format(directory) < 3 and not has_outputs
    else:
        changes = get_changed_inputs(stage, directory, previous)
        changes += _get_setting_changes(stage, directory, previous)
        continues = stage.name == "train" and changes == ["steps"] and _has_more_steps(directory, previous)
        keeps_state = continues or not (changes or finished)
        if keeps_state:
            record.continued_from = previous.settings["steps"] if finished else previous.continued_from
        elif changes:
            logger.info("%s: runs again, because %s changed.", stage.name, " and ".join(changes))
    stages = get_stages(directory.config)
    index = stages.index(stage)
    if stage.describes_policy:
        # The outputs stay until this stage succeeds, since an edited policy may be invalid.
        for outdated in reversed(stages[index:]):
            directory.remove(outdated.record_name)
    else:
        discard_stages(stages[index + keeps_state :], directory)
    directory.write_json(stage.start_record_name, record.model_dump(exclude_none=True))
    _update_directory(directory)
    directory.remove(stage.record_name)
    return record


def finish_stage(stage: Stage, directory: RunDirectory, record: StageRecord, seconds: float) -> None:
    """Replace the start `record` of `stage` with its final one."""
    if stage.describes_policy:
        # A model's narration may have been paid for, and is shown only for the policy that it describes.
        stages = get_stages(directory.config)
        for later in stages[stages.index(stage) + 1 :]:
            directory.remove(later.outputs[0])
    # A component may have downloaded its weights during the stage.
    record.inputs = hash_inputs(stage, directory, record.inputs) | record.inputs
    record.seconds = round(seconds, 1)
    directory.write_json(stage.record_name, record.model_dump(exclude_none=True))
    directory.remove(stage.start_record_name)


def iter_state_files(stages: Iterable[Stage], files: FileStore) -> Iterator[str]:
    """Yield the names of the existing outputs and checkpoints of `stages`."""
    for stage in stages:
        for name in (*stage.outputs, *artifacts.get_checkpoint_names(stage.name)):
            yield from files.list_files(name)


def discard_stages(stages: Sequence[Stage], directory: RunDirectory) -> None:
    """Remove the records, files and metrics of `stages`, after a backup if they have any files."""
    if any(iter_state_files(stages, directory)):
        logger.info("The previous state of the run is kept in %s.", _back_up(directory).path)
    for stage in reversed(stages):
        for name in (stage.record_name, stage.start_record_name, *iter_state_files([stage], directory)):
            directory.remove(name)
    metrics.remove_rows(directory, {stage.name for stage in stages})


def _back_up(directory: RunDirectory) -> FileStore:
    """Copy the run to a new subdirectory, which is a complete run directory itself."""
    paths = (directory.get_path(f"{artifacts.BACKUPS}/{number}") for number in count(1))
    backup = FileStore(next(path for path in paths if not path.exists()))
    names = list(iter_state_files(get_stages(directory.config), directory))
    for name in (artifacts.METRICS, artifacts.STAGE_RECORDS, artifacts.CONFIG, artifacts.MARKER):
        names += directory.list_files(name)
    for name in names:
        backup.copy(name, directory)
    return backup


def _update_directory(directory: RunDirectory) -> None:
    """Bring the stored files to the current format, and the stored config to the current `steps`.

    Each file is replaced atomically and names its own format, so an interruption leaves a valid run.
    """
    is_old_format = migrations.read_format(directory) < migrations.FORMAT
    for stage in STAGES if is_old_format else ():
        for name in (stage.record_name, stage.start_record_name):
            if record := migrations.read_stage_record(directory, name):
                # Inputs that had no hash are taken as unchanged, so that later edits are detected.
                record.inputs = hash_inputs(stage, directory, record.inputs) | record.inputs
                directory.write_json(name, record.model_dump(exclude_none=True))
    stored = migrations.add_new_options(migrations.read_config(directory), directory.config)
    if is_old_format and not directory.has_file(artifacts.ORIGINAL_CONFIG):
        directory.write_bytes(artifacts.ORIGINAL_CONFIG, directory.read_bytes(artifacts.CONFIG))
    if is_old_format or stored.steps != directory.config.steps:
        migrations.write_config(directory, stored.model_copy(update={"steps": directory.config.steps}))
        migrations.write_marker(directory)


def accept_renamed_objects(directory: RunDirectory) -> None:
    """Update the stage records after objects were renamed, so that nothing is trained again.

    The caller holds the directory's lock.
    """
    for stage in LEARNING_STAGES:
        for record_name in (stage.record_name, stage.start_record_name):
            record = migrations.read_stage_record(directory, record_name)
            if record and (names := record.inputs.keys() & {artifacts.CATALOG, artifacts.OBJECT_CLASSES}):
                record.inputs |= {
                    name: hash_file(directory, name) for name in names if directory.has_file(name)
                }
                directory.write_json(record_name, record.model_dump(exclude_none=True))
