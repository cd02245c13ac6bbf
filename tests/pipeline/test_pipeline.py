"""The runner's decisions, with stub stages that write random content, and then with real stages."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from fake_plugins import installed, manifest, write_plugin
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import hashing, invalidation, reuse, runner
from insight_toolkit.pipeline.rename import rename_object
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, artifacts, zoo

NAMES = [stage.name for stage in runner.STAGES]
CARD = """
goal: Catch
controls: {A1: {name: LEFT}}
objects: {ball: {description: It falls, looks: [{colors: ['#f0f0f0']}]}}
"""
FILE_READERS = """
from insight_toolkit import api

class Options(api.Options):
    weights: str

def make_stub(interface):
    return type("Stub", (interface,), dict.fromkeys(interface.__abstractmethods__) | {"Options": Options})

Segmenter, Llm = make_stub(api.Segmenter), make_stub(api.Llm)
"""
WEIGHTS = {"segmenter": "model", "llm": "publisher/name"}


@pytest.fixture
def stubs(monkeypatch, tmp_path):
    """Replace the stages. `executed` lists those that run, and `resumed` those that find a checkpoint."""
    state = SimpleNamespace(executed=[], resumed=[], failing=None)
    for stage in runner.STAGES:

        def run_stage(directory, stage=stage):
            state.executed.append(stage.name)
            checkpoint = artifacts.get_checkpoint_names(stage.name)[0]
            if stage.name in ("train", "extract"):
                state.resumed += [stage.name] * directory.has_file(checkpoint)
                directory.write_text(checkpoint, "state")
                directory.log_metrics(stage.name, attempt=len(state.executed))
            if stage.name == state.failing:
                state.failing = None
                raise KeyboardInterrupt
            for name in stage.outputs:
                directory.write_text(name, str(torch.rand(()).item()))

        module_name = f"insight_toolkit.pipeline.stages.{stage.name}"
        monkeypatch.setitem(sys.modules, module_name, SimpleNamespace(run_stage=run_stage))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.chdir(tmp_path)
    Path("card.yaml").write_text(CARD)
    return state


def run_catch(*overrides, **keywords):
    return insight_toolkit.run("Catch-v0", "run", overrides=["label.card=card.yaml", *overrides], **keywords)


def edit_file(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def read_files(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


def test_each_stage_runs_once_in_order_in_the_default_directory(stubs, tmp_path):
    insight_toolkit.run("MsPacman", until="label")
    assert stubs.executed == ["record", "label"]
    insight_toolkit.run("ms_pacman")
    insight_toolkit.run("runs/mspacman/config.yaml")
    assert stubs.executed == NAMES
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["mspacman"]
    assert not Path("runs/mspacman/backups").exists()


def test_the_default_directory_name_has_no_module():
    assert runner.get_short_name("minigrid:MiniGrid-Empty-5x5-v0") == "minigrid-empty-5x5"


def test_a_stage_is_seeded_alike_whether_or_not_the_run_was_stopped(stubs):
    insight_toolkit.run("Catch-v0", "stopped", until="train")
    texts = [
        insight_toolkit.run({"env": "Catch-v0", "seed": seed}, out).read_text("policy.txt")
        for out, seed in (("stopped", 0), ("whole", 0), ("other", 1))
    ]
    assert texts[0] == texts[1] != texts[2]


CHANGES = {
    "policy edited": (lambda: Path("run/policy.txt").write_text("edited"), "evaluate"),
    "report deleted": (lambda: Path("run/report.html").unlink(), "report"),
    "first record deleted": (lambda: Path("run/stamps/record.json").unlink(), "record"),
    "train record deleted": (lambda: Path("run/stamps/train.json").unlink(), "train"),
    "record truncated": (lambda: Path("run/stamps/extract.json").write_text('{"sett'), "extract"),
    "labels replaced": (lambda: Path("run/labels.npz").write_text("other"), "pretrain"),
    "weights replaced": (lambda: Path("run/algorithm.safetensors").write_text("other"), "extract"),
    "card control": (lambda: edit_file("card.yaml", "LEFT", "WEST"), "record"),
    "card color": (lambda: edit_file("card.yaml", "f0f0f0", "ff0000"), "label"),
    "card object added": (lambda: edit_file("card.yaml", "{ball:", "{bat: {looks: [{}]}, ball:"), "label"),
    "card description": (lambda: edit_file("card.yaml", "It falls", "It drops"), "explain"),
    "card comment": (lambda: edit_file("card.yaml", "Catch", "Catch  # comment"), None),
    "unneeded file deleted": (lambda: Path("run/recording.npz").unlink(), None),
    "needed file deleted": (
        lambda: [Path("run", name).unlink() for name in ("labels.npz", "stamps/train.json")],
        "label",
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_an_outdated_stage_reruns_from_scratch_with_all_later_stages(stubs, case):
    change, first = CHANGES[case]
    path = run_catch().path
    change()
    before = read_files(path)
    stubs.executed.clear()
    directory = run_catch()
    run_catch()
    assert stubs.executed == (NAMES[NAMES.index(first) :] if first else [])
    assert stubs.resumed == []
    assert [row["stage"] for row in directory.read_metrics()] == ["train", "extract"]
    assert read_files(path / "backups/1") == (before if "extract" in stubs.executed else {})


def test_later_outputs_are_removed_and_an_edited_policy_is_kept(stubs, caplog):
    run_catch().write_text("policy.txt", "edited")
    edit_file("card.yaml", "f0f0f0", "ff0000")
    directory = run_catch(until="label")
    assert list(invalidation.iter_state_files(runner.STAGES[2:], directory)) == []
    assert directory.read_metrics() == []
    assert directory.read_text("backups/1/policy.txt") == "edited"
    assert "label: runs again, because the card changed." in caplog.messages
    assert f"The previous state of the run is kept in {Path('run/backups/1')}." in caplog.messages


def test_the_report_of_a_policy_is_removed_once_its_successor_is_evaluated(stubs):
    directory = run_catch()
    directory.write_text("policy.txt", "edited")
    stubs.failing = "evaluate"
    with pytest.raises(KeyboardInterrupt):
        run_catch()
    assert directory.has_file("evaluation.json") and directory.has_file("report.html")
    assert not run_catch(until="evaluate").has_file("report.html")


@pytest.mark.parametrize(
    ("change", "resumed"),
    [
        (lambda: None, ["train"]),
        (lambda: edit_file("run/config.yaml", "steps: 3000000", "steps: 4000000"), ["train"]),
        (lambda: edit_file("run/config.yaml", "horizon: 64", "horizon: 8"), []),
        (lambda: Path("run/pretrained.safetensors").write_text("other"), []),
    ],
)
def test_a_checkpoint_is_resumed_only_with_its_own_inputs(stubs, change, resumed):
    stubs.failing = "train"
    with pytest.raises(KeyboardInterrupt):
        run_catch("steps=3e6", "train.horizon=64")
    change()
    insight_toolkit.run("run/config.yaml", "run")
    assert stubs.resumed == resumed


def test_weights_and_prompts_are_compared_by_content_and_read_only_if_modified(stubs, tmp_path, monkeypatch):
    for kind in ("segmenter", "llm"):
        entry = manifest(kind, "stub", f"stub_{kind}.parts:{kind.title()}")
        write_plugin(tmp_path / "site", f"stub-{kind}", entry, parts=FILE_READERS)
    for path in map(Path, ("model/weights.bin", "prompts/decision.txt")):
        path.parent.mkdir()
        path.write_text("first")
    components = [f"{kind}={{name: stub, options: {{weights: {name}}}}}" for kind, name in WEIGHTS.items()]

    def get_executed():
        stubs.executed.clear()
        run_catch(*components, "explain.prompts=prompts")
        return stubs.executed

    with installed(tmp_path / "site"):
        assert get_executed() == NAMES
        with monkeypatch.context() as patch:
            read_paths, hash_content = [], hashing._hash_content
            patch.setattr(
                hashing, "_hash_content", lambda path: read_paths.append(path) or hash_content(path)
            )
            assert get_executed() == []
            assert Path("prompts/decision.txt") in read_paths and Path("model/weights.bin") not in read_paths
        os.utime("model/weights.bin", (0, 0))
        assert get_executed() == []
        Path("prompts/decision.txt").write_text("other")
        assert get_executed() == ["explain", "report"]
        Path("model/weights.bin").write_text("other")
        assert get_executed() == NAMES[1:]


def test_more_steps_resume_training_and_extract_from_scratch(stubs):
    before = read_files(run_catch("steps=100").path)
    stubs.executed.clear()
    directory = run_catch("steps=200")
    insight_toolkit.run("run/config.yaml", "run")
    assert (stubs.executed, stubs.resumed) == (NAMES[3:], ["train"])
    assert [row["stage"] for row in directory.read_metrics()] == ["train", "train", "extract"]
    assert read_files(directory.path / "backups/1") == before
    with pytest.raises(UserError, match="steps: 200 there, 100 now"):
        run_catch("steps=100")


def test_an_edited_config_is_detected_by_the_stage_records(stubs):
    run_catch(until="record")
    edit_file("run/config.yaml", "seed: 0", "seed: 5")
    with pytest.raises(UserError, match=r"record stage .* ran with seed: 0"):
        insight_toolkit.run("run/config.yaml", "run")


def test_a_zoo_copy_is_evaluated_and_never_trained(stubs):
    zoo.copy_agent("pong", Path("run"))
    before = read_files(Path("run"))
    with pytest.raises(UserError, match="Training cannot continue"):
        insight_toolkit.run("run/config.yaml", "run", overrides=["steps=1e9"])
    assert read_files(Path("run")) == before
    for _ in range(2):
        insight_toolkit.run("run/config.yaml", "run")
    assert stubs.executed == ["evaluate", "explain", "report"]
    for name in map(Path, ("policy.txt", "backbone.safetensors", "metrics.jsonl")):
        assert ("run" / name).read_bytes() == before[name]


def test_every_setting_belongs_to_a_stage():
    config = load_run_config("pong")
    assert runner.get_stage_settings(runner.STAGES[-1], config) == config.get_settings()


def test_every_file_of_a_real_run_belongs_to_a_stage(trained_run):
    directory = RunDirectory.open(trained_run)
    declared = {*invalidation.iter_state_files(runner.STAGES, directory), *directory.list_files("stamps")}
    undeclared = {name.as_posix() for name in read_files(trained_run)} - declared
    assert undeclared == {"config.yaml", "run.json", "metrics.jsonl"}


def test_a_deleted_policy_is_restored(run_copy, trained_run):
    (run_copy / "policy.txt").unlink()
    insight_toolkit.run(run_copy / "config.yaml", run_copy, until="evaluate")
    assert read_files(run_copy) == read_files(trained_run)


def test_a_renamed_object_needs_no_training_and_keeps_its_name_when_training_continues(run_copy):
    directory = RunDirectory.open(run_copy)
    old_name = artifacts.read_object_classes(directory)[1].name
    rename_object(directory, old_name, "fruit")
    invalidation.accept_renamed_objects(directory)
    assert all(runner.is_finished(stage, directory) for stage in runner.get_stages_until("extract"))
    overrides = [f"steps={directory.config.steps + 2000}"]
    insight_toolkit.run(run_copy / "config.yaml", run_copy, overrides=overrides, until="train")
    assert artifacts.read_object_classes(directory)[1].name == "fruit"


def test_a_new_seed_trains_on_the_perception_of_another_run(trained_run, tiny_config, tmp_path, caplog):
    config = tiny_config | {"seed": 1, "steps": 2000}
    for _ in range(2):
        directory = insight_toolkit.run(config, tmp_path / "new", until="train", perception_from=trained_run)
    assert caplog.messages.count("pretrain: already done") == 2
    assert caplog.messages.count("train: already done") == 1
    assert (
        directory.read_bytes("pretrained.safetensors")
        == (trained_run / "pretrained.safetensors").read_bytes()
    )
    assert [row["stage"] for row in directory.read_metrics()] == ["pretrain", "train"]
    assert not directory.has_file("policy.txt")


def replace_with_link(path):
    shutil.move(path, path.parents[1] / path.name)
    path.symlink_to(path.parents[1] / path.name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: edit_file(run / "config.yaml", "Catch-v0", "ALE/Pong-v5"), "env: ALE/Pong-v5 there"),
        (lambda run: edit_file(run / "config.yaml", "  card: true", "  card: x"), "label.card: x there"),
        (lambda run: edit_file(run / "game.json", "Catch-v0", "os:G-v0"), "game.json is for os:G-v0"),
        (lambda run: (run / "stamps/pretrain.json").unlink(), "pretrain stage has not finished"),
        (lambda run: (run / "recording.npz").unlink(), "has no recording.npz"),
        (lambda run: (run / "labels.npz").write_text("other"), "labels.npz differs"),
        (lambda run: (run / "pretrained.safetensors").write_text("other"), "wrong format"),
        (lambda run: replace_with_link(run / "contact_sheet.png"), "leads outside"),
    ],
)
def test_perception_that_does_not_match_is_rejected_before_writing(run_copy, trained_run, change, message):
    change(run_copy)
    output_directory = run_copy.with_name("new")
    arguments = [trained_run / "config.yaml", "--out", output_directory, "--perception-from", run_copy]
    result = CliRunner().invoke(app, ["run", *map(str, arguments)])
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not output_directory.exists()


def test_existing_perception_is_not_replaced(run_copy, trained_run):
    (run_copy / "pretrained.safetensors").write_text("other")
    with pytest.raises(UserError, match="already has other perception"):
        insight_toolkit.run(run_copy / "config.yaml", run_copy, perception_from=trained_run)


def test_copied_stages_are_finished_and_later_ones_are_left_out(trained_run, tiny_config, tmp_path):
    config = load_run_config(tiny_config, overrides=["evaluate.episodes=3"])
    reuse.copy_stages(trained_run, tmp_path / "new", config, "extract")
    directory = RunDirectory.open(tmp_path / "new")
    assert [stage.name for stage in runner.STAGES if runner.is_finished(stage, directory)] == NAMES[:5]
    assert not directory.has_file("evaluation.json")
    with pytest.raises(UserError, match="seed: 0 there, 1 now"):
        reuse.copy_stages(trained_run, tmp_path / "other", config.model_copy(update={"seed": 1}), "extract")


def test_the_summary_has_the_score_and_says_if_nothing_was_learned(run_copy):
    def get_summary():
        arguments = ["run", str(run_copy / "config.yaml"), "--out", str(run_copy), "--until", "evaluate"]
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    summary = get_summary()
    assert f"Score {artifacts.Evaluation.read(RunDirectory.open(run_copy))} over" in summary
    assert "Nothing was learned" not in summary
    (run_copy / "policy.txt").write_text("logit_A0 = 1\nlogit_A1 = 0\nlogit_A2 = 0\n")
    assert "Nothing was learned" in get_summary()
