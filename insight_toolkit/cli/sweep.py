"""`insight sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from insight_toolkit.cli.progress import show_progress
from insight_toolkit.cli.terminal import print_error, print_result, show_result_table


def run_sweep_file(
    file: Annotated[Path, typer.Argument(metavar="SWEEP.yaml", help="The games, seeds and settings.")],
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="The sweep directory [default: runs/sweeps/SWEEP]"),
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or auto.")
    ] = None,
) -> None:
    """Run games x seeds x settings, and compare their scores.

    Running it again skips finished runs. It exits 1 if any run failed.
    """
    from insight_toolkit.pipeline.sweeps import export
    from insight_toolkit.pipeline.sweeps.grid import read_grid
    from insight_toolkit.pipeline.sweeps.scheduling import run_sweep

    output_directory = output_directory or Path("runs", "sweeps", file.stem)
    with show_progress():
        cells = run_sweep(read_grid(file), output_directory, ray)
    for table in export.build_tables(cells):
        show_result_table(table)
        print_result()
    for name in export.RESULT_FILES:
        print_result(str(output_directory / name))
    if failed_count := sum(cell.count_runs()["failed"] for cell in cells):
        print_error(f"{failed_count} of the runs failed; see {export.RUNS}. The same command retries them.")
        raise typer.Exit(1)
