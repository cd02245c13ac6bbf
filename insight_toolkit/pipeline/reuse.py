"""Finds and copies the finished stages of other runs, which are untrusted data."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline import invalidation
from insight_toolkit.pipeline.hashing import hash_file
from insight_toolkit.pipeline.stages import STAGES, get_stage_settings, get_stages_until
from insight_toolkit.runs import RunDirectory, artifacts, metrics, migrations

logger = logging.getLogger(__name__)

LAST_PERCEPTION_STAGE = "pretrain"


def find_run(candidates: Iterable[Path], config: RunConfig, until: str | None = None) -> Path | None:
    """Return the first run among `candidates` whose migrated config equals `config` up to stage `until`."""
    for path in candidates:
        with suppress(UserError):
            if not _describe_differences(RunDirectory(path, config), until):
                return path
    return None


def _describe_differences(directory: RunDirectory, until: str | None) -> list[str]:
    stage = get_stages_until(until)[-1]
    stored = migrations.add_new_options(migrations.read_config(directory), directory.config)
    return migrations.describe_changes(
        get_stage_settings(stage, stored), get_stage_settings(stage, directory.config)
    )


def reuse_perception(source: str | Path, path: str | Path, config: RunConfig) -> None:
    """Start the run of `config` at `path` with the perception stages of the run `source`, of any seed.

    Raises `UserError` if `source` does not match `config`, or `path` already has other perception.
    """
    if config.reads_state:
        raise UserError("A run from state has no perception to reuse. Omit --perception-from.")
    other = _open_source(source, config, LAST_PERCEPTION_STAGE)
    other.read_tensors(artifacts.PRETRAINED)
    target = RunDirectory(Path(path).expanduser(), config)
    stages = get_stages_until(LAST_PERCEPTION_STAGE)
    is_started = target.has_file(artifacts.PRETRAINED) and target.has_file(stages[-1].record_name)
    if is_started and hash_file(target, artifacts.PRETRAINED) != hash_file(other, artifacts.PRETRAINED):
        raise UserError(f"{target.path} already has other perception than {source}. Choose another --out.")
    if not is_started:
        copy_stages(source, path, config, LAST_PERCEPTION_STAGE)
        logger.info("Reusing the perception of %s.", source)


def copy_stages(source: str | Path, path: str | Path, config: RunConfig, until: str) -> None:
    """Replace the state of the run of `config` at `path` with the stages of `source` up to `until`.

    Raises `UserError`, before writing anything, unless those stages are finished and match `config`.
    """
    other, stages = _open_source(source, config, until), get_stages_until(until)
    names = list(invalidation.iter_state_files(stages, other))
    target = RunDirectory.create(path, config)
    with target.lock():
        invalidation.discard_stages(STAGES, target)
        for name in names:
            target.copy(name, other)
        stage_names = [stage.name for stage in stages]
        metrics.write_rows(target, [row for row in other.read_metrics() if row.get("stage") in stage_names])
        # The records go last, so that an interrupted copy is not taken for finished stages.
        for stage in stages:
            if record := invalidation.read_record(stage, other):
                record.settings = get_stage_settings(stage, config)
                target.write_json(stage.record_name, record.model_dump(exclude_none=True))


def _open_source(source: str | Path, config: RunConfig, until: str) -> RunDirectory:
    """Return `source` with `config` in place of its own, so that no path or component of its is used."""
    opened, stages = RunDirectory.open(source), get_stages_until(until)
    if len(stages) <= len(get_stages_until(LAST_PERCEPTION_STAGE)):
        config = config.model_copy(update={"seed": opened.config.seed})
    other = RunDirectory(opened.path, config, read_only=True)
    problem = f"The stages of {source} cannot be reused"
    if differences := _describe_differences(other, until):
        raise UserError("\n".join([f"{problem}, because its settings differ:", *differences]))
    for stage in stages:
        record = invalidation.read_record(stage, other)
        if record and (changed := invalidation.get_changed_inputs(stage, other, record)):
            raise UserError(f"{problem}: {changed[0]} differs from what its {stage.name} stage read.")
        if not invalidation.is_finished(stage, other):
            raise UserError(f"{problem}: its {stage.name} stage has not finished.")
    required = {name for later in STAGES[len(stages) :] for name in later.inputs}
    for name in (name for stage in stages for name in stage.outputs if name in required):
        if not other.has_file(name):
            raise UserError(f"{problem}: it has no {name}.")
    if (env_id := artifacts.read_model(other, artifacts.ENV_INFO, EnvInfo).id) != config.env:
        raise UserError(f"{problem}: its {artifacts.ENV_INFO} is for {env_id}, not {config.env}.")
    return other
