"""The command table, and the logging and error handling that all commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from insight_toolkit.cli import (
    card,
    config,
    dsl,
    explain,
    inspect,
    play,
    plugins,
    repair,
    report,
    run,
    scoring,
    sweep,
)
from insight_toolkit.cli.terminal import print_error, print_result
from insight_toolkit.common.errors import UserError
from insight_toolkit.progress import LineProgress, report_progress


class RootCommand(TyperGroup):
    """Prints log records to standard error, and exits 2 on a `UserError` and 130 on Ctrl-C."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with report_progress(LineProgress()):
                return super().invoke(ctx)
        except UserError as error:
            print_error(f"Error: {error}")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            is_resumable = ctx.invoked_subcommand in ("run", "sweep")
            print_error("Interrupted." + " The same command resumes from the last checkpoint." * is_resumable)
            raise typer.Exit(130) from None


app = typer.Typer(
    cls=RootCommand,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_result(f"insight-toolkit {version('insight-toolkit')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Learn to play a game from pixels, write the policy as a formula, and explain it."""


app.command()(run.run)
app.command("evaluate")(scoring.evaluate_run)
app.command("compare")(scoring.compare_runs)
app.command("audit")(repair.audit_run)
app.command("tune")(repair.tune_run)
app.command()(explain.explain)
app.command()(report.report)
app.command()(play.play)
app.command("export")(inspect.export_policy)
app.command("ladder")(inspect.list_policies)
app.command("rename")(inspect.rename_object_class)
app.command("sweep")(sweep.run_sweep_file)
app.command()(dsl.dsl)
app.add_typer(inspect.zoo_app, name="zoo")
app.add_typer(plugins.app, name="plugins")
app.add_typer(card.app, name="card")
app.add_typer(config.app, name="config")


def main() -> None:
    app(prog_name="insight")
