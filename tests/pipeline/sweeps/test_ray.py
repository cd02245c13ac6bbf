"""A sweep on a real Ray cluster of two nodes, which talk over loopback only."""

import csv
import socket
import tempfile
from contextlib import suppress

import psutil
import pytest
from processes import (
    SHORT_RUN_OVERRIDES,
    make_toy_environ,
    run_command,
    start_process,
    wait_until,
    write_yaml,
)
from typer.testing import CliRunner

from insight_toolkit.cli import app

# Without the last one, Ray swaps 127.0.0.1 for the address of the route to a public DNS server.
LOOPBACK_ENVIRON = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    for name, value in (LOOPBACK_ENVIRON | make_toy_environ(tmp_path)).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    # Even with the dashboard and usage statistics off, this server asks cloud metadata addresses where it is.
    monkeypatch.setattr(Node, "start_api_server", lambda *_, **__: None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    running = []
    with tempfile.TemporaryDirectory(prefix="ray") as short_path:
        try:
            for gcs_options in ({"gcs_server_port": port}, {"gcs_address": f"127.0.0.1:{port}"}):
                parameters = RayParams(
                    **gcs_options,
                    node_ip_address="127.0.0.1",
                    num_cpus=1,
                    num_gpus=1,
                    resources={"TPU": 0},
                    object_store_memory=80 * 2**20,
                    include_dashboard=False,
                    include_log_monitor=False,
                    no_monitor=True,
                    temp_dir=short_path,
                )
                running.append(Node(parameters, head=not running, shutdown_at_exit=False))
            yield running
        finally:
            for node in reversed(running):
                kill_node(node)


def get_node_processes(node):
    raylets = [psutil.Process(info.process.pid) for info in node.all_processes.get("raylet", ())]
    return [process for raylet in raylets for process in raylet.children(recursive=True)]


def kill_node(node):
    processes = get_node_processes(node)
    node.kill_all_processes(check_alive=False, wait=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def get_workers(node):
    workers = []
    for process in get_node_processes(node):
        with suppress(psutil.Error):
            workers += [process] * ("insight_toolkit.pipeline.sweeps.worker" in process.cmdline())
    return workers


@pytest.mark.slow
def test_a_sweep_finishes_though_a_worker_and_then_a_node_are_killed(tmp_path, tiny_config, nodes):
    head, other = nodes
    output_directory, game = tmp_path / "out", tiny_config.pop("env")
    config = tiny_config | SHORT_RUN_OVERRIDES | {"steps": 100_000}
    sweep = {"games": game, "seeds": [0, 1], "config": config, "resources": {"cpus": 1, "gpus": 0.5}}
    command = (
        "sweep",
        write_yaml(tmp_path / "s.yaml", sweep),
        "--out",
        output_directory,
        "--ray",
        head.gcs_address,
    )

    def count_resumptions():
        return sum(log.read_text().count("Resuming from step") for log in output_directory.glob("logs/*"))

    with start_process(*command) as process:
        wait_until(
            lambda: len({path.parent for path in output_directory.glob("*/train-checkpoint-*")}) == 2, process
        )
        [_], [worker] = get_workers(head), get_workers(other)
        assert worker.environ()["CUDA_VISIBLE_DEVICES"] == "0"
        worker.parent().kill()
        wait_until(lambda: count_resumptions() == 1, process)
        assert get_workers(other)
        kill_node(other)
        stdout, stderr = process.communicate(timeout=900)
    assert process.returncode == 0, stderr
    assert "2/2" in stdout
    assert count_resumptions() == 2
    assert [
        run["error"] for run in csv.DictReader((output_directory / "runs.csv").read_text().splitlines())
    ] == ["", ""]
    assert "2 already done" in run_command(*command).stderr


@pytest.mark.parametrize(
    ("address", "message"), [("127.0.0.1:{}", "No Ray cluster answers"), ("local", "HOST:PORT")]
)
def test_an_invalid_address_is_rejected_and_nothing_is_written(tmp_path, address, message):
    pytest.importorskip("ray")
    sweep = write_yaml(tmp_path / "s.yaml", {"games": "Catch-v0"})
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        arguments = [
            sweep,
            "--out",
            tmp_path / "out",
            "--ray",
            address.format(closed_socket.getsockname()[1]),
        ]
        result = CliRunner().invoke(app, ["sweep", *map(str, arguments)])
    assert result.exit_code == 2
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [sweep]
