import csv

import pytest
from PIL import Image

from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline.sweeps import export
from insight_toolkit.pipeline.sweeps.results import CellResult, RunResult, aggregate_cells

NAMES = ["=1+1", "@SUM(A1)", "$\\frac$ \x1b[2J", "-3"]


def make_cell(name, scores, env="Game", **flags):
    runs = [RunResult(seed, "f", {"score": score, "terms": 5}, **flags) for seed, score in enumerate(scores)]
    return CellResult(env, {"key": name}, [*runs, RunResult(9, "f", error="+failed, badly")])


@pytest.fixture(scope="module")
def result_files(tmp_path_factory):
    files = FileStore(tmp_path_factory.mktemp("results"))
    cells = list(map(make_cell, NAMES, ([1, 2, 3], [-4e-6], [])))
    export.write_results([*cells, make_cell(NAMES[3], [5, 5], is_edited=True, learned_nothing=True)], files)
    return files


def read_csv(files, name):
    return list(csv.DictReader(files.read_text(name).splitlines()))


def test_intervals_are_bootstrapped_over_the_finished_runs(result_files):
    three, one, none, _ = read_csv(result_files, "results.csv")
    assert (three["runs"], three["failed"]) == ("3", "1")
    assert (three["score"], three["score_low"], three["score_high"]) == ("2.0", "1.0", "3.0")
    assert (one["score"], one["score_low"], none["score"]) == ("-4e-06", "", "")
    assert [row["iqm"] for row in read_csv(result_files, "aggregate.csv")] == ["2.0", "-4e-06", "5.0"]


def test_too_few_seeds_are_noted_even_beside_a_row_without_an_interval():
    notes = export.build_tables([make_cell("a", [1]), make_cell("b", [1, 2, 3])])[0].notes
    assert notes[1:] == [
        "One seed gives no interval.",
        "An interval from 3 seeds is too narrow: use 10 or more.",
    ]
    assert len(export.build_tables([make_cell("a", range(10))])[0].notes) == 1


def test_edited_runs_and_runs_that_learned_nothing_are_marked_in_every_file(result_files):
    for name, count in (("results.csv", "2"), ("runs.csv", "1")):
        first, *_, last = [row for row in read_csv(result_files, name) if row["score"]]
        assert (first["edited"], last["edited"], last["learned_nothing"]) == ("0", count, count)
    assert "2 edited, 2 learned nothing" in result_files.read_text("results.tex")


def test_names_stay_text_in_a_spreadsheet(result_files):
    names = [row["key"] for row in read_csv(result_files, "results.csv")]
    assert names == ["'=1+1", "'@SUM(A1)", "$\\frac$ \\x1b[2J", "-3"]
    assert read_csv(result_files, "runs.csv")[3]["error"] == "'+failed, badly"


def test_each_setting_is_aggregated_over_its_games_unless_one_has_no_finished_run():
    cells = [
        make_cell("a", [14.6, 14.6], "ALE/Pong-v5"),
        make_cell("b", [14.6, 14.6], "ALE/Pong-v5"),
        make_cell("a", [0, 0], "ALE/Freeway-v5"),
        make_cell("b", [], "ALE/Freeway-v5"),
    ]
    [(settings, aggregate)] = aggregate_cells(cells)
    assert (settings, aggregate.iqm.mean, aggregate.resampled) == ({"key": "a"}, 0.5, "runs")


def test_the_plot_draws_each_mean_with_its_interval(result_files):
    assert Image.open(result_files.path / "results.png").format == "PNG"
    point, _, [bar] = export.plot_results([make_cell("a", [1, 2, 6])]).axes[0].containers[0]
    assert list(point.get_xdata()) == [3]
    assert bar.get_segments()[0][:, 0] == pytest.approx([1, 6])
