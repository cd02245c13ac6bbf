"""`insight config`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.run import Overrides, Recipe, Source
from insight_toolkit.cli.terminal import print_result
from insight_toolkit.common.errors import UserError

app = typer.Typer(help="Write and check config files.", no_args_is_help=True)


@app.command()
def init(
    source: Source = "pong",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a new file instead of printing.")
    ] = None,
    recipe: Recipe = None,
    overrides: Overrides = None,
) -> None:
    """Print a config with every setting filled in and described."""
    from insight_toolkit.config.export import format_commented_yaml
    from insight_toolkit.pipeline.validation import load_run_config

    text = format_commented_yaml(load_run_config(source, recipe, overrides or ()))
    if out is None:
        print_result(text.rstrip())
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}.") from None
    print_result(f"Wrote {out}. Run it with: insight run {out}")


@app.command()
def check(source: Source, recipe: Recipe = None, overrides: Overrides = None) -> None:
    """Check a config as `insight run` would, and start nothing."""
    from insight_toolkit import registry
    from insight_toolkit.common import devices
    from insight_toolkit.pipeline.teachers import check_run
    from insight_toolkit.pipeline.validation import load_run_config

    config = load_run_config(source, recipe, overrides or ())
    devices.resolve_device(config.device)
    check_run(config)
    kinds = [kind for kind in registry.KINDS if kind not in config.unused_sections and getattr(config, kind)]
    names = ["direct search from state"] * config.reads_state
    names += [f"{kind} {getattr(config, kind).name}" for kind in kinds]
    print_result(
        f"The config is valid: {config.env}, {config.steps:,} steps, seed {config.seed}; {', '.join(names)}."
    )


@app.command()
def schema() -> None:
    """Print the JSON Schema of config files, for completion in an editor."""
    from insight_toolkit.config.export import build_json_schema

    print_result(json.dumps(build_json_schema(), indent=2))
