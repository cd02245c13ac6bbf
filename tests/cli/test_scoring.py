import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.common.statistics import bootstrap_interval
from insight_toolkit.runs import zoo

ALWAYS_LEFT = "logit_A0 = 0\nlogit_A1 = 1\nlogit_A2 = 0\n"


def invoke_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def invoke_json(*arguments):
    result = invoke_cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def copy_short_agent(name, directory):
    """Copy a shipped agent, with episodes of 40 steps and few distinct starts."""
    zoo.copy_agent(name, directory)
    config = directory / "config.yaml"
    config.write_text(config.read_text().replace("108000", "160").replace("noops: 30", "noops: 3"))
    return directory


def test_evaluate_reproduces_the_stored_score(trained_run):
    result, stored = (
        invoke_json("evaluate", trained_run),
        json.loads((trained_run / "evaluation.json").read_text()),
    )
    assert all(result[key] == stored[key] for key in ("mean", "std", "interval", "returns", "terms"))
    assert result["sticky_chance"] == 0
    assert not {"original", "deterministic"} & result.keys()


def test_an_edited_policy_is_scored_beside_the_original_with_a_paired_interval(run_copy):
    (run_copy / "policy.txt").write_text(ALWAYS_LEFT)
    result = invoke_json("evaluate", run_copy, "--episodes", 23)
    differences = np.subtract(result["returns"], result["original"]["returns"])
    assert len(differences) == 23
    assert result["mean"] < 0 < result["original"]["mean"]
    assert result["difference"] == {
        "mean": differences.mean(),
        "interval": list(bootstrap_interval(differences)),
    }
    assert "ladder" in invoke_cli("evaluate", run_copy).stdout


def test_the_seed_determines_the_episodes(run_copy):
    (run_copy / "policy.txt").write_text(ALWAYS_LEFT)
    default, zero, one = (
        invoke_json("evaluate", run_copy, *flags)["returns"] for flags in ([], ["--seed", 0], ["--seed", 1])
    )
    assert default == zero != one


@pytest.mark.slow
def test_atari_is_scored_with_sticky_actions_and_then_by_distinct_starts(tmp_path):
    run = copy_short_agent("pong", tmp_path / "pong")
    result = invoke_json("evaluate", run, "--episodes", 5)
    assert (result["sticky_chance"], len(result["returns"])) == (0.25, 5)
    assert 1 <= result["deterministic"]["start_count"] == len(result["deterministic"]["returns"]) <= 3
    output = invoke_cli("evaluate", run, "--episodes", 2, "--sticky", 0)
    assert f"over {result['deterministic']['start_count']} distinct start" in output.stdout
    assert "episodes repeat" in output.stderr


def test_an_invalid_policy_line_is_reported(run_copy):
    (run_copy / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = x_playr\nlogit_A2 = 0\n")
    result = invoke_cli("evaluate", run_copy)
    assert result.exit_code == 2
    assert "line 2" in result.stderr
    assert "x_player" in result.stderr


@pytest.mark.parametrize("flag", [("--episodes", 0), ("--sticky", 1.5), ("--sticky", "nan"), ("--seed", -1)])
def test_values_out_of_range_are_rejected(trained_run, flag):
    result = invoke_cli("evaluate", trained_run, *flag)
    assert result.exit_code == 2
    assert "must be" in result.stderr


def test_compare_pairs_runs_of_different_seeds_on_the_first_runs_episodes(run_copy, tmp_path):
    (run_copy / "policy.txt").write_text(ALWAYS_LEFT)
    config = shutil.copytree(run_copy, tmp_path / "other") / "config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 7"))
    result = invoke_json("compare", run_copy, config.parent, "--episodes", 12)
    first, second = result["policies"]
    assert first["returns"] == second["returns"]
    assert first["interval"][0] < first["interval"][1]
    assert (first["difference"], second["difference"]) == (None, {"mean": 0, "interval": [0, 0]})
    assert len(result["random"]["Catch-v0"]["returns"]) == 12
    assert result["aggregate"] is None


def test_a_policy_file_uses_its_own_run_the_only_other_run_or_the_named_run(run_copy, tmp_path):
    inside, outside = run_copy / "ladder/left.txt", tmp_path / "left.txt"
    inside.write_text(ALWAYS_LEFT)
    outside.write_text(ALWAYS_LEFT)
    learned, *files = invoke_json("compare", run_copy, inside, outside, "--seed", 3)["policies"]
    files += invoke_json("compare", outside, outside, "--run", run_copy, "--seed", 3)["policies"]
    assert all(file["returns"] == files[0]["returns"] for file in files)
    assert files[0]["difference"]["interval"][1] < 0
    assert files[0]["difference"]["mean"] == pytest.approx(files[0]["mean"] - learned["mean"])
    assert r"\begin{tabular}" in invoke_cli("compare", inside, run_copy, "--latex").stdout


def test_compare_warns_if_the_runs_define_different_episodes(trained_run, run_copy):
    config = run_copy / "config.yaml"
    config.write_text(config.read_text().replace("108000", "20"))
    assert "rules.max_frames: 20" in invoke_cli("compare", trained_run, run_copy).stderr


def test_different_games_are_aggregated_and_not_paired(tmp_path):
    runs = [copy_short_agent(name, tmp_path / name) for name in ("pong", "freeway")]
    result = invoke_json("compare", *runs, "--episodes", 2)
    pong, freeway = result["policies"]
    assert pong["difference"] is freeway["difference"] is None
    expected = (pong["mean"] + 20.7) / 35.3, freeway["mean"] / 29.6
    assert [game["human_normalized"]["mean"] for game in (pong, freeway)] == pytest.approx(expected)
    assert result["aggregate"]["iqm"]["mean"] == pytest.approx(np.mean(expected))
    table = invoke_cli("compare", *runs, "--episodes", 1).stdout
    assert "2 games" in table
    assert "Difference" not in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("zoo:pong", "two or more"),
        ("zoo:pong zoo:pong --json --latex", "cannot be combined"),
        ("zoo:pong absent.txt", "absent.txt"),
        ("mine.txt mine.txt", "with --run"),
        ("zoo:pong zoo:freeway mine.txt", "with --run"),
        ("zoo:pong mine.txt", "mine.txt, line 1"),
        ("zoo:pong zoo:pong --run zoo:pong", "no argument is a policy file"),
        ("zoo:pong zoo:pong --episodes 0", "must be"),
    ],
)
def test_compare_rejects_invalid_arguments_before_it_plays(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("logit_UP = x_unknown\n")
    result = invoke_cli("compare", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
