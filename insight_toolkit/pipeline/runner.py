"""Runs the stages in order, from the first one that is not up to date."""

import importlib
import logging
import re
import time
from contextlib import ExitStack
from pathlib import Path

from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline.invalidation import find_first_outdated, finish_stage, is_finished, start_stage
from insight_toolkit.pipeline.stages import STAGES, Stage, get_stage_settings, get_stages_until
from insight_toolkit.pipeline.validation import check_env
from insight_toolkit.progress import Progress, report_progress
from insight_toolkit.runs import RunDirectory, artifacts

__all__ = [
    "STAGES",
    "Stage",
    "get_short_name",
    "get_stage_settings",
    "get_stages_until",
    "is_finished",
    "run_pipeline",
]

logger = logging.getLogger(__name__)


def get_short_name(env: str) -> str:
    """Return "pong" for "ALE/Pong-v5": a name that is safe in a path."""
    return re.sub(r"\W+", "-", re.sub(r"^.*[/:]|-v\d+$", "", env)).lower()


def run_pipeline(
    config: RunConfig,
    out: str | Path | None = None,
    until: str | None = None,
    progress: Progress | None = None,
    perception_from: str | Path | None = None,
) -> RunDirectory:
    """Start or continue the run of a validated `config` in `out`, by default runs/<game>.

    `until` names the last stage to run, and `perception_from` a run whose perception stages are reused.
    """
    from insight_toolkit.common.devices import resolve_device
    from insight_toolkit.common.seeding import seed_global_generators
    from insight_toolkit.pipeline.reuse import reuse_perception

    stages = get_stages_until(until, config)
    progress = progress or Progress()
    path = Path("runs", get_short_name(config.env)) if out is None else out
    resolve_device(config.device)
    check_env(config.env, config.rules)
    with report_progress(progress), ExitStack() as stack:
        if perception_from is not None:
            reuse_perception(perception_from, path, config)
        directory = RunDirectory.create(path, config)
        stack.enter_context(directory.lock())
        _restore_deleted_policy(directory)
        first = find_first_outdated(stages, directory)
        for stage in stages[:first]:
            logger.info("%s: already done", stage.name)
        for index, stage in enumerate(stages[first:], first):
            record = start_stage(stage, directory)
            if index == first:  # Only now are the invalidated rows gone from the metrics.
                stack.enter_context(directory.mirror_metrics())
            progress.start(stage.name)
            module = importlib.import_module(f"insight_toolkit.pipeline.stages.{stage.name}")
            if hasattr(module, "validate_config"):
                module.validate_config(directory)
            # Seeding each stage makes its result independent of whether this process ran the earlier ones.
            seed_global_generators(config.seed, index)
            start_time = time.monotonic()
            module.run_stage(directory)
            finish_stage(stage, directory, record, time.monotonic() - start_time)
    return directory


def _restore_deleted_policy(directory: RunDirectory) -> None:
    if directory.has_file(artifacts.POLICY_INDEX) and not directory.has_file(artifacts.POLICY):
        size = artifacts.PolicyIndex.read(directory).chosen
        artifacts.activate_policy(directory, size)
        logger.info(
            "%s was missing, and is restored from %s.", artifacts.POLICY, artifacts.get_policy_name(size)
        )
