"""A whole run of a toy game, made once and shared."""

import copy
import shutil
import signal

import pytest
import torch
import toy_games  # noqa: F401

# The tests' tensors are small, and on a busy machine torch's spinning workers slow them many times over.
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

TINY = {
    "env": "Catch-v0",
    "steps": 40_000,
    "device": "cpu",
    "record": {"clips": 24, "steps": 16, "skip": 4},
    "pretrain": {"batches": 200},
    "train": {"environments": 32, "horizon": 32},
    "algorithm": {"name": "ppo", "options": {"width": 32, "gamma": 0.9, "minibatches": 4, "epochs": 4}},
    "symbolic": {
        "name": "eql",
        "options": {"units": {"gate": 4}, "rounds": {}, "exchanges": 1},
    },
    "extract": {"sizes": [12, 25], "games": 4, "share": 0.25},
    "evaluate": {"episodes": 6},
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def tiny_config():
    """The settings of `trained_run`, as a dict that a test may change."""
    return copy.deepcopy(TINY)


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """The path of a run that has been scored. Tests only read it; `run_copy` is a copy to change."""
    from insight_toolkit.pipeline import runner
    from insight_toolkit.pipeline.validation import load_run_config

    return runner.run_pipeline(load_run_config(TINY), tmp_path_factory.mktemp("catch"), until="evaluate").path


@pytest.fixture
def run_copy(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")
