import errno
import os

import numpy as np
import pytest
import torch

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import CorruptFileError
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.migrations import FORMAT

CONFIG = RunConfig(env="ALE/Pong-v5")


@pytest.fixture
def directory(tmp_path):
    return RunDirectory.create(tmp_path / "run", CONFIG)


def read_contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_every_file_type_round_trips(directory):
    weights = torch.arange(6.0).view(2, 3)
    directory.write_tensors("a/w.safetensors", {"w": weights, "view": weights.T}, {"step": "7"})
    directory.write_arrays("a.npz", {"frames": np.eye(2, dtype=np.uint8)})
    directory.write_json("a.json", {"é": [1]})
    directory.write_bytes("policy.txt", b"\xef\xbb\xbfa = 1\r\n")
    reopened = RunDirectory.open(directory.path)
    assert reopened.config == CONFIG
    assert reopened.read_tensors("a/w.safetensors")["view"].equal(weights.T)
    assert reopened.read_metadata("a/w.safetensors") == {"step": "7"}
    assert reopened.read_arrays("a.npz")["frames"].tolist() == [[1, 0], [0, 1]]
    assert reopened.read_json("a.json") == {"é": [1]}
    assert reopened.read_text("policy.txt") == "a = 1\n"


def test_a_run_is_never_overwritten_by_another_config(directory):
    before = read_contents(directory.path)
    with pytest.raises(UserError, match="seed: 0 there, 1 now"):
        RunDirectory.create(directory.path, RunConfig(env="ALE/Pong-v5", seed=1))
    assert read_contents(directory.path) == before


def test_an_option_that_a_component_gained_later_may_only_have_its_default(tmp_path):
    old_config = RunConfig(env="ALE/Pong-v5", tracker={"name": "hungarian", "options": {}})
    default = load_run_config("pong").tracker
    RunDirectory.create(tmp_path, old_config)
    assert RunDirectory.create(tmp_path, old_config.model_copy(update={"tracker": default})).path == tmp_path
    with pytest.raises(UserError, match=r"tracker.options.patience: 3 there, 9 now"):
        RunDirectory.create(
            tmp_path, RunConfig(env="ALE/Pong-v5", tracker={"name": "hungarian", "options": {"patience": 9}})
        )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_text_in_another_encoding_asks_for_utf8(directory, encoding):
    directory.write_bytes("policy.txt", "logit_UP = 1  # café\n".encode(encoding))
    with pytest.raises(UserError, match=r"policy\.txt is not UTF-8 text\. Save it with the encoding UTF-8"):
        directory.read_text("policy.txt")


def test_a_file_system_without_locks_is_rejected(tmp_path, monkeypatch):
    def raise_unsupported(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_unsupported)
    with pytest.raises(UserError, match="does not support locks"):
        RunDirectory.create(tmp_path, CONFIG)


def test_a_run_may_resume_on_another_device(directory):
    assert (
        RunDirectory.create(directory.path, RunConfig(env="ALE/Pong-v5", device="cpu")).config.device == "cpu"
    )


@pytest.mark.parametrize("name", [".", "notes.txt", "notes.txt/run"])
def test_a_directory_with_other_files_is_rejected_unchanged(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"other files|Not a directory"):
        RunDirectory.create(tmp_path / name, CONFIG)
    assert read_contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_mistyped_path_suggests_a_sibling(directory):
    with pytest.raises(UserError, match=f"Did you mean '{directory.path}'"):
        RunDirectory.open(directory.path.with_name("rnu"))


@pytest.mark.parametrize("name", ["zoo:absent", "zoo:../recipes", "zoo:"])
def test_the_zoo_holds_only_its_own_agents(name):
    with pytest.raises(UserError, match="The zoo has no agent"):
        RunDirectory.open(name)


def test_a_newer_format_asks_for_an_upgrade(directory):
    directory.write_json("run.json", {"format": FORMAT + 1})
    directory.write_text("config.yaml", "a key of the future: 1")
    with pytest.raises(UserError, match=f"format {FORMAT + 1}.*Upgrade"):
        RunDirectory.open(directory.path)


def test_a_full_disk_keeps_the_old_file_and_leaves_no_temporary_file(directory, monkeypatch):
    def raise_no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    directory.write_text("policy.txt", "old")
    before = read_contents(directory.path)
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(UserError, match=r"policy\.txt: No space left"):
        directory.write_text("policy.txt", "new")
    assert read_contents(directory.path) == before


def test_the_lock_is_exclusive_and_removes_temporary_files(directory):
    temporary_path = directory.path / ".policy.txt.0000.partial"
    temporary_path.touch()
    with directory.lock():
        assert not temporary_path.exists()
        with pytest.raises(UserError, match="Another process"):
            RunDirectory.create(directory.path, CONFIG)
    RunDirectory.create(directory.path, CONFIG)


@pytest.mark.parametrize("kind", ["tensors", "arrays", "json"])
def test_a_truncated_file_is_reported_as_damaged(directory, kind):
    getattr(directory, f"write_{kind}")(
        "f", {"a": {"tensors": torch.ones(9), "arrays": np.ones(9), "json": 1}[kind]}
    )
    directory.write_bytes("f", directory.read_bytes("f")[:-4])
    with pytest.raises(CorruptFileError, match="f is damaged"):
        getattr(directory, f"read_{kind}")("f")


def test_pickled_arrays_and_deeply_nested_json_are_rejected(directory):
    np.savez(directory.path / "a.npz", a=np.array([{}], object))
    directory.write_text("a.json", "[" * 200_000)
    with pytest.raises(CorruptFileError, match="allow_pickle"):
        directory.read_arrays("a.npz")
    with pytest.raises(CorruptFileError):
        directory.read_json("a.json")


@pytest.mark.parametrize(
    ("link", "use"),
    [
        ("policy.txt", lambda directory: directory.read_text("policy.txt")),
        ("report.html", lambda directory: directory.write_text("report.html", "x")),
        ("metrics.jsonl", lambda directory: directory.log_metrics("train", step=1)),
        ("config.yaml", lambda directory: RunDirectory.open(directory.path)),
        (".lock", lambda directory: directory.lock().__enter__()),
        ("ladder", lambda directory: directory.write_text("ladder/secret", "x")),
        ("ladder", lambda directory: directory.remove("../outside/secret")),
    ],
)
def test_nothing_is_read_or_written_outside_the_directory(directory, tmp_path, link, use):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("mine")
    (directory.path / link).unlink(missing_ok=True)
    (directory.path / link).symlink_to(outside if link == "ladder" else outside / "secret")
    with pytest.raises(UserError, match="leads outside"):
        use(directory)
    assert read_contents(outside) == {outside / "secret": b"mine"}


def test_an_opened_directory_has_no_llm_and_no_wandb(tmp_path):
    llm = {"name": "not_installed", "options": {"api_base": "http://127.0.0.1:1"}}
    RunDirectory.create(tmp_path, RunConfig(env="ALE/Pong-v5", llm=llm, wandb=True))
    config = RunDirectory.open(tmp_path).config
    assert (config.llm, config.wandb) == (None, False)


def test_metrics_stay_valid_json_after_nan_and_a_partial_line(directory):
    directory.log_metrics("train", step=np.int64(1), loss=torch.tensor(torch.nan))
    with (directory.path / "metrics.jsonl").open("a") as file:
        file.write('{"stage": "tra')
    assert directory.read_metrics() == [{"stage": "train", "step": 1, "loss": None}]
    directory.log_metrics("train", step=2)
    assert directory.read_text("metrics.jsonl").splitlines()[1:] == ['{"stage": "train", "step": 2}']


def test_steps_that_a_resumed_run_repeated_count_once(directory):
    for stage, step in (("train", 10), ("train", 20), ("train", 30), ("train", 15), ("extract", 5)):
        directory.log_metrics(stage, step=step)
    assert [row["step"] for row in directory.read_metrics()] == [10, 15, 5]
