import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from insight_toolkit.cli import app


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke_dsl(*arguments):
    return CliRunner().invoke(app, ["dsl", *arguments])


def run_task(*arguments):
    result = invoke_dsl(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def small_training_set(monkeypatch):
    monkeypatch.setattr("insight_toolkit.dsl.digits.tasks.TRAINING_IMAGE_COUNT", 1)


def test_results_are_saved_and_the_perception_transfers_to_minus(tmp_path, small_training_set):
    result = invoke_dsl("sum", "--budget", "0.005")
    assert "scikit-learn bundles" in result.stderr
    directory = tmp_path / "runs" / "dsl-sum-1"
    saved = json.loads((directory / "result.json").read_text())
    assert f"{saved['accuracy']:.2%}" in result.stdout
    assert Image.open(directory / "confusion.png").format == "PNG"
    minus = run_task("minus", "--perception", str(directory), "--budget", "0.005")
    assert minus["symbol_accuracy"] == saved["symbol_accuracy"]


def test_ctrl_c_writes_nothing_and_promises_no_resume(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("insight_toolkit.dsl.digits.tasks.fit", interrupt)
    result = invoke_dsl("sum")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert not list(tmp_path.iterdir())


def test_equal_seeds_give_equal_tables_in_separate_directories(small_training_set):
    first, second = (
        run_task("sum", "--method", "published", "--budget", "0.001", "--seed", "4") for _ in range(2)
    )
    assert first["tables"] == second["tables"]
    assert (first["folder"], second["folder"]) == ("runs/dsl-sum-1", "runs/dsl-sum-2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["product"], "sum-nb"),
        (["sum", "--data", "nowhere"], "nowhere is not a directory"),
        (["sum", "--data", "old"], "train-images-idx3-ubyte"),
        (["sum", "--budget", "nan"], "--budget"),
        (["sum", "--out", "old"], "already contains model.safetensors"),
        (["sum", "--perception", "old"], "for the task minus"),
        (["minus", "--perception", "old"], "Cannot read the model"),
    ],
)
def test_invalid_arguments_exit_2_and_write_nothing(tmp_path, arguments, message):
    model = tmp_path / "old" / "model.safetensors"
    model.parent.mkdir()
    model.write_text("mine")
    result = invoke_dsl(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert sorted(tmp_path.rglob("*")) == [model.parent, model]
    assert model.read_text() == "mine"


@pytest.mark.slow
def test_sum_and_minus_are_learned(tmp_path):
    result = invoke_dsl("sum", "--budget", "0.2", "--out", "sum")
    assert " 9 |  9 10 11 12 13 14 15 16 17 18" in result.stdout
    assert json.loads((tmp_path / "sum" / "result.json").read_text())["accuracy"] > 0.9
    minus = run_task("minus", "--perception", "sum")
    assert minus["tables"][0]["cells"][0] == list(range(0, -10, -1))


@pytest.mark.slow
@pytest.mark.parametrize(("task", "symbols"), [("sum-nb", [10, 10]), ("parity", [2]), ("multidigit", [10])])
def test_the_other_tasks_learn_exact_rules(task, symbols):
    result = run_task(task, "--budget", "0.4")
    assert (result["symbols"], result["rules_right"]) == (symbols, True)
    assert result["symbol_accuracy"] > 0.95
