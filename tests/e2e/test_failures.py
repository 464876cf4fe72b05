"""Each failure gives its cause and a remedy, and leaves nothing running."""

import socket
import subprocess
import sys

import pytest

from harness import NO_RESTARTS, Harness, assert_explains, eventually
from lab import free_ports


def test_bad_yaml(harness):
    harness.recipe.write_text("model: m\ndefaults:\n  port: 1\n host: x\n")
    assert_explains(harness.run(check=False), 2, "bad YAML", "demo.yaml:4")
    assert harness.cluster.status()["deployments"] == []


def test_a_missing_mod(harness):
    harness.recipe.write_text(harness.recipe.read_text() + "mods: [mods/absent]\n")
    assert_explains(harness.run(check=False), 2, "mods/absent", "not found")
    assert harness.cluster.status()["deployments"] == []


def test_too_few_nodes(harness):
    assert_explains(harness.run("--tp", "3", check=False), 1, "needs 3 nodes", "--tp 2")
    assert harness.cluster.status()["deployments"] == []


def test_a_busy_port(either):
    (port,) = free_ports(1)
    hold = f"import socket, sys; s = socket.create_server(('127.0.0.1', {port})); print(flush=True); sys.stdin.read()"
    with either.cluster.nodes[0].popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert_explains(
            either.run("--port", str(port), check=False),
            1,
            f"port {port}",
            "spark-1",
            "with --port",
            f"pid {holder.pid}",
        )
    either.assert_nothing_runs()


@pytest.mark.usefixtures("needs_own_docker")
def test_a_stopped_docker(harness):
    harness.cluster.nodes[1].stop_docker()
    assert_explains(harness.run(check=False), 1, "Docker does not answer", "spark-2", "systemctl start docker")
    assert harness.processes() == set()
    eventually(lambda: "Docker does not answer" in harness.sparkd("doctor", check=False).stdout)
    harness.cluster.nodes[1].start_docker()
    harness.sparkd("start", "demo")
    assert harness.complete().status == 200


@pytest.mark.usefixtures("needs_own_docker")
def test_a_start_that_found_no_docker_is_removed_or_replaced_without_it(harness):
    harness.cluster.nodes[1].stop_docker()
    assert_explains(harness.run(check=False), 1, "Docker does not answer")
    harness.sparkd("rm", "demo")
    assert harness.report("status")["deployments"] == []

    assert_explains(harness.run(check=False), 1, "--executor local")
    local = Harness(harness.cluster, harness.folder, docker=False)
    local.run()
    assert local.complete().status == 200


@pytest.mark.parametrize("status", [0, 7])
def test_a_rank_that_exits_takes_its_group_down(either, status):
    either.run(*NO_RESTARTS)
    either.ask(f"/fake/exit?rank=1&status={status}", {})
    either.await_phase("failed")
    assert either.status()["reason"] == f"rank 1 on spark-2: the engine exited with status {status}"
    assert f"rank 1 exits on request with status {status}" in either.sparkd("status").stdout
    eventually(lambda: not either.processes())
    assert "exits on request" in either.sparkd("logs", "demo").stdout


def test_an_engine_that_dies_while_starting(either):
    result = either.run("-e", "FAKE_EXIT_AT_START=1:9", check=False)
    assert_explains(result, 1, "exited with status 9", "rank 1 on spark-2", "exits at start")
    either.assert_nothing_runs()


def test_a_controller_on_a_busy_port(cluster, tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        result = cluster.sparkd(
            "controller", "--state-dir", tmp_path, "--listen", address, "--http", "127.0.0.1:0", check=False
        )
    assert_explains(result, 1, address, "--listen")


@pytest.mark.usefixtures("needs_docker")
def test_a_container_restarted_by_hand_fails_its_group(harness):
    harness.run(*NO_RESTARTS)
    harness.cluster.nodes[1].docker("restart", harness.containers("--filter=label=sparkd.rank=1")[0])
    harness.await_phase("failed")
    assert harness.status()["reason"].startswith("rank 1 on spark-2")


@pytest.mark.usefixtures("needs_own_docker")
def test_run_does_not_call_a_rank_ready_that_it_cannot_see(harness):
    harness.run()
    harness.cluster.nodes[1].kill_agent()
    eventually(lambda: harness.status()["reason"])
    assert_explains(harness.run(check=False), 1, "rank 1 on spark-2", "offline")
