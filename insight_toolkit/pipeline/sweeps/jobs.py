"""Plans a sweep as a tree of jobs, so that stages with equal settings run once."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.common.yaml_io import read_yaml
from insight_toolkit.config import RunConfig
from insight_toolkit.config.layers import make_setting_layer
from insight_toolkit.config.schema import flatten
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.reuse import find_run
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, artifacts, migrations
from insight_toolkit.runs.policy_edits import find_learned_size, read_current_policy

logger = logging.getLogger(__name__)

LAST_STAGE = runner.STAGES[-1]


class Job(BaseModel):
    """Runs the stages up to `until` in the sweep's subdirectory `name`, starting from a copy of `parent`."""

    config: RunConfig
    name: str
    until: str
    parent: "Job | None" = None

    @property
    def log_name(self) -> str:
        return f"logs/{Path(self.name).name}.log"

    def is_finished(self, sweep_directory: Path, until: str | None = None) -> bool:
        """Return whether its stages, or only those up to `until`, are finished."""
        directory = RunDirectory(sweep_directory / self.name, self.config)
        stages = runner.get_stages_until(until or self.until, self.config)
        try:
            # The results describe the learned policy, so an edit is no reason to evaluate again.
            is_evaluated = directory.has_file(artifacts.EVALUATION)
            if is_evaluated and find_learned_size(directory, read_current_policy(directory)) is None:
                stages = tuple(stage for stage in stages if not stage.describes_policy)
            return all(runner.is_finished(stage, directory) for stage in stages)
        except UserError:
            return False  # The job will run, and fail with this error without stopping the others.


def get_directory_name(config: RunConfig, stage: runner.Stage = LAST_STAGE) -> str:
    """Return a name that hashes the settings of `stage`, so that an edited sweep finds its earlier runs."""
    digest = hashlib.sha256(json.dumps(runner.get_stage_settings(stage, config), sort_keys=True).encode())
    return _format_directory_name(config, stage, digest.hexdigest()[:10])


def _format_directory_name(config: RunConfig, stage: runner.Stage, digest: str) -> str:
    name = f"{runner.get_short_name(config.env)}-seed{config.seed}-{digest}"
    return name if stage == LAST_STAGE else f"shared/{name}-{stage.name}"


def _iter_old_runs(config: RunConfig, stage: runner.Stage, sweep_directory: Path) -> Iterator[Path]:
    """Yield the directories for the same game, seed and `stage` that were started in an earlier format."""
    for path in sorted(sweep_directory.glob(_format_directory_name(config, stage, "*"))):
        files = FileStore(path)
        with suppress(UserError):
            if migrations.read_format(files) < migrations.FORMAT or files.has_file(artifacts.ORIGINAL_CONFIG):
                yield path


def find_directory_name(config: RunConfig, sweep_directory: Path, stage: runner.Stage = LAST_STAGE) -> str:
    """Return `get_directory_name`, or the run's name under the config keys of an earlier release."""
    name = get_directory_name(config, stage)
    if (sweep_directory / name).exists():
        return name
    path = find_run(_iter_old_runs(config, stage, sweep_directory), config, stage.name)
    return path.relative_to(sweep_directory).as_posix() if path else name


def adopt_migrated_config(config: RunConfig, explicit_keys: Set[str], sweep_directory: Path) -> RunConfig:
    """Return `config`, or the migrated config of the run that an earlier release made for it.

    They may differ only in settings that this release added, and that are not among the `explicit_keys`.
    """
    if (sweep_directory / get_directory_name(config)).exists():
        return config
    settings, matches = config.get_settings(), []
    for path in _iter_old_runs(config, LAST_STAGE, sweep_directory):
        files = FileStore(path)
        with suppress(UserError):
            stored = migrations.add_new_options(migrations.read_config(files), config)
            name = (
                artifacts.ORIGINAL_CONFIG if files.has_file(artifacts.ORIGINAL_CONFIG) else artifacts.CONFIG
            )
            fixed_keys = flatten(read_yaml(files.require_file(name))).keys() | explicit_keys
            stored_settings = stored.get_settings()
            changed = [
                key for key in settings | stored_settings if settings.get(key) != stored_settings.get(key)
            ]
            if fixed_keys.isdisjoint(changed):
                matches.append((path.name, {key: stored_settings.get(key) for key in changed}))
    if not matches:
        return config
    name, changes = min(matches, key=lambda match: len(match[1]))
    for key, value in changes.items():
        logger.warning("%s is from an earlier release, and keeps %s: %s.", name, key, value)
    # Of the stored config, which is untrusted, only those values are used.
    layers = [make_setting_layer(key, value, name) for key, value in changes.items()]
    return load_run_config(config.model_dump(mode="json"), overrides=layers) if layers else config


def plan_jobs(configs: Iterable[RunConfig], sweep_directory: Path) -> list[Job]:
    """Return the pending jobs for `configs`. A parent that is not among them is finished."""
    unique_configs = {get_directory_name(config): config for config in configs}
    state_jobs = [
        Job(config=config, name=name, until=LAST_STAGE.name)
        for name, config in unique_configs.items()
        if config.reads_state
    ]
    pixel_configs = [config for config in unique_configs.values() if not config.reads_state]
    pending_jobs = [job for job in state_jobs if not job.is_finished(sweep_directory)]
    return [*_plan_subtree(pixel_configs, 0, None, sweep_directory), *pending_jobs]


def _plan_subtree(
    configs: list[RunConfig], first_index: int, parent: Job | None, root: Path
) -> Iterator[Job]:
    for group in _group_configs(configs, first_index):
        last_index = first_index
        while runner.STAGES[last_index] != LAST_STAGE and len(_group_configs(group, last_index + 1)) == 1:
            last_index += 1
        stage = runner.STAGES[last_index]
        job = Job(config=group[0], name=find_directory_name(group[0], root, stage), until=stage.name)
        descendants = [] if stage == LAST_STAGE else list(_plan_subtree(group, last_index + 1, job, root))
        is_needed = stage == LAST_STAGE or any(child.parent == job for child in descendants)
        if is_needed and not job.is_finished(root):
            inherits = parent and not job.is_finished(root, parent.until)
            yield job.model_copy(update={"parent": parent if inherits else None})
        yield from descendants


def _group_configs(configs: list[RunConfig], stage_index: int) -> list[list[RunConfig]]:
    groups = defaultdict(list)
    for config in configs:
        groups[get_directory_name(config, runner.STAGES[stage_index])].append(config)
    return list(groups.values())
