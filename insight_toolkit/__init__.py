"""Learns to play from pixels, writes the policy as a formula, and explains it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insight_toolkit.common.errors import UserError

if TYPE_CHECKING:
    from gymnasium import Env

    from insight_toolkit.agent import Agent
    from insight_toolkit.config import RunConfig
    from insight_toolkit.progress import Progress
    from insight_toolkit.runs import RunDirectory

__all__ = ["UserError", "load", "run"]


def run(
    config: "str | Path | Mapping[str, Any] | RunConfig | Callable[..., Env]",
    out: str | Path | None = None,
    *,
    recipe: str | None = None,
    overrides: Sequence[str] = (),
    until: str | None = None,
    progress: "Progress | None" = None,
    perception_from: "str | Path | RunDirectory | None" = None,
    teacher: Callable[[Any], Any] | None = None,
) -> "RunDirectory":
    """Do what `insight run` does with `config` (a game, a file or the settings), and return the run.

    `config`, or its `env`, may be a function that returns a new environment.
    `teacher` is a function from an observation to an action, which the formula imitates before it is tuned.
    `out` is the run directory, `overrides` are KEY=VALUE strings, and `until` names the last stage to run.
    `perception_from` is a run whose record, label and pretrain stages are reused.
    Raises `UserError` for an invalid config or directory.
    """
    from insight_toolkit.config import RunConfig
    from insight_toolkit.envs.factory import resolve_env_id
    from insight_toolkit.pipeline import runner, teachers
    from insight_toolkit.pipeline.validation import load_run_config
    from insight_toolkit.runs import RunDirectory

    if isinstance(config, RunConfig):
        resolve_env_id(config.env)  # It may be the config of an opened run, which names untrusted modules.
    source = config.model_dump(mode="json") if isinstance(config, RunConfig) else config
    source = {"env": source} if callable(source) else source
    other_run = perception_from.path if isinstance(perception_from, RunDirectory) else perception_from
    if teacher is None:
        run_config = load_run_config(source, recipe, overrides)
    else:
        run_config = teachers.load_config_with_function(source, recipe, overrides, teacher)
    with teachers.provide_function(teacher):
        return runner.run_pipeline(run_config, out, until, progress, other_run)


def load(run: "str | Path | RunDirectory", env: "Callable[..., Env] | None" = None) -> "Agent":
    """Return the agent of the run directory `run`, or of `zoo:NAME`. Raises `UserError` if it has none.

    For a run that was trained from a factory function, `env` is that function, which `agent.watch` needs.
    """
    from insight_toolkit import agent
    from insight_toolkit.envs.functions import restore_factory
    from insight_toolkit.runs import RunDirectory

    loaded = agent.load_agent(run.path if isinstance(run, RunDirectory) else run)
    if env is not None:
        restore_factory(loaded.env_info.id, env)
    return loaded
