"""Writes a sweep's results as tables, CSV files and a plot."""

import csv
import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from insight_toolkit.common.files import FileStore
from insight_toolkit.common.text import escape_control_characters
from insight_toolkit.pipeline.comparison.aggregation import Estimate, describe_small_sample
from insight_toolkit.pipeline.comparison.tables import Table, TableCell
from insight_toolkit.pipeline.sweeps.results import METRICS, CellResult, aggregate_cells

SUMMARY, RUNS, AGGREGATE = "results.csv", "runs.csv", "aggregate.csv"
LATEX, PLOT = "results.tex", "results.png"
RESULT_FILES = (SUMMARY, RUNS, AGGREGATE, LATEX, PLOT)


def write_results(cells: Sequence[CellResult], files: FileStore) -> None:
    """Write each of `RESULT_FILES` to `files`."""
    keys = ["game", *cells[0].settings]
    estimate_keys = [key for metric in METRICS for key in _flatten_estimate(metric, None)]
    summary, runs = [], []
    for cell in cells:
        labels: dict[str, object] = {"game": cell.env, **cell.settings}
        summary.append(labels | cell.count_runs())
        for metric in METRICS:
            summary[-1] |= _flatten_estimate(metric, cell.estimate_mean(metric))
        for run in cell.runs:
            flags = {"edited": int(run.is_edited), "learned_nothing": int(run.learned_nothing)}
            runs.append(
                {**labels, "seed": run.seed, **run.metrics, "folder": run.directory, "error": run.error}
                | flags
            )
    aggregates = [
        {**settings, "games": len(aggregate.games), "runs": aggregate.run_count}
        | {"human_normalized": int(aggregate.is_normalized), **_flatten_estimate("iqm", aggregate.iqm)}
        for settings, aggregate in aggregate_cells(cells)
    ]
    flag_keys = ["edited", "learned_nothing"]
    files.write_text(SUMMARY, _format_csv([*keys, "runs", "failed", *estimate_keys, *flag_keys], summary))
    files.write_text(RUNS, _format_csv([*keys, "seed", *METRICS, "folder", "error", *flag_keys], runs))
    aggregate_keys = [*keys[1:], "games", "runs", "human_normalized", *_flatten_estimate("iqm", None)]
    files.write_text(AGGREGATE, _format_csv(aggregate_keys, aggregates))
    files.write_text(LATEX, "\n".join(table.format_latex() for table in build_tables(cells)))
    # Matplotlib warns about glyphs that its font lacks.
    with files.open_for_writing(PLOT) as file, warnings.catch_warnings(action="ignore"):
        plot_results(cells).savefig(file, format="png", dpi=110)


def build_tables(cells: Sequence[CellResult]) -> list[Table]:
    """Return a table with a row for each of `cells` and, if there are any, one of interquartile means."""
    rows: list[dict[str, TableCell]] = []
    for cell in cells:
        counts = cell.count_runs()
        means = {key: Estimate(estimate.mean) for key in METRICS if (estimate := cell.estimate_mean(key))}
        rows.append(
            {
                "Game": cell.env,
                **cell.settings,
                "Runs": f"{counts['runs']}/{len(cell.runs)}",
                "Score": cell.estimate_mean("score"),
                "Human-normalized": cell.estimate_mean("human_normalized"),
                "Not sticky": means.get("deterministic_score"),
                "Random": means.get("random_score"),
                "Terms": means.get("terms"),
                "Notes": _describe_flags(counts),
            }
        )
    notes = ["Means over seeds, with 95% bootstrap intervals."]
    seed_counts = {cell.count_runs()["runs"] for cell in cells}
    notes += describe_small_sample(1, "seed") if 1 in seed_counts else []
    notes += describe_small_sample(min(seed_counts - {0, 1}), "seed") if seed_counts - {0, 1} else []
    if any(run.is_edited for cell in cells for run in cell.runs):
        notes.append("Where policy.txt was edited, the results are those of the policy that the run learned.")
    tables = [Table(rows, notes)]
    if aggregates := aggregate_cells(cells):
        rows = [
            {
                **settings,
                "Games": len(aggregate.games),
                "Runs": aggregate.run_count,
                aggregate.label: aggregate.iqm,
            }
            for settings, aggregate in aggregates
        ]
        extra_notes = dict.fromkeys(
            note for _, each in aggregates for note in each.notes if note not in notes
        )
        heading = "Interquartile means over games and seeds, with 95% stratified bootstrap intervals."
        tables.append(Table(rows, [heading, *extra_notes]))
    return tables


def _describe_flags(counts: Mapping[str, int]) -> str:
    flags = [key for key in ("edited", "learned_nothing") if counts[key]]
    return ", ".join(f"{counts[key]} {key.replace('_', ' ')}" for key in flags)


def plot_results(cells: Sequence[CellResult]) -> Figure:
    """Draw the scores of `cells` in one panel for each game, because games have different scales."""
    by_game: dict[str, list[CellResult]] = {}
    for cell in cells:
        by_game.setdefault(cell.env, []).append(cell)
    height = min(0.7 + 0.9 * len(by_game) + 0.45 * len(cells), 250)
    figure = Figure(figsize=(9, height), layout="constrained")
    panels = figure.subplots(len(by_game), squeeze=False).flat
    for axes, (game, game_cells) in zip(panels, by_game.items(), strict=True):
        for metric, offset, color in (("score", -0.13, "C0"), ("random_score", 0.13, "C7")):
            for index, cell in enumerate(game_cells):
                if estimate := cell.estimate_mean(metric):
                    values, y = cell.get_values(metric), index + offset
                    axes.plot(values, [y] * len(values), "x", color=color, alpha=0.45)
                    errors = estimate.interval and [
                        [abs(bound - estimate.mean)] for bound in estimate.interval
                    ]
                    axes.errorbar(estimate.mean, y, xerr=errors, fmt="o", color=color, capsize=3)
            axes.plot([], [], "o", color=color, label=metric.replace("_", " "))
        axes.set_yticks(range(len(game_cells)), list(map(_format_tick_label, game_cells)), parse_math=False)
        axes.set_ylim(len(game_cells) - 0.5, -0.5)
        axes.set_title(game, loc="left", parse_math=False)
        axes.grid(axis="x", alpha=0.3)
    title = "Means with 95% bootstrap intervals; a cross is one seed"
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, title=title
    )
    return figure


def _format_tick_label(cell: CellResult) -> str:
    settings, counts = ", ".join(f"{key}={value}" for key, value in cell.settings.items()), cell.count_runs()
    details = ", ".join(filter(None, [f"n={counts['runs']}", _describe_flags(counts)]))
    return textwrap.fill(escape_control_characters(f"{settings} ({details})".strip()), 50, max_lines=3)


def _flatten_estimate(name: str, estimate: Estimate | None) -> dict[str, object]:
    low, high = (estimate and estimate.interval) or (None, None)
    return {name: estimate and estimate.mean, f"{name}_low": low, f"{name}_high": high}


def _format_csv(keys: Sequence[str], rows: Sequence[Mapping[str, object]]) -> str:
    stream = io.StringIO()
    lines = [keys, *([row.get(key) for key in keys] for row in rows)]
    csv.writer(stream).writerows(map(_escape_csv_cell, line) for line in lines)
    return stream.getvalue()


def _escape_csv_cell(cell: object) -> object:
    """Prevent a spreadsheet from evaluating text as a formula."""
    if isinstance(cell, float):
        return float(f"{cell:.8g}")
    if not isinstance(cell, str):
        return cell
    text = escape_control_characters(cell)
    try:
        float(text)
    except ValueError:
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return text
