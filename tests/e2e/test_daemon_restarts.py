"""Engines go on serving while the controller and the agents are killed, restarted or restored."""

import os
import shutil
import signal
import subprocess

from harness import BINARY, NO_RESTARTS, eventually
from lab import fetch, wait_until


def steady_status(harness):
    """Returns the status, with only whether each rank's memory is known. The amount changes as the engine works."""
    status = harness.status()
    return status | {"ranks": [it | {"memory_bytes": bool(it["memory_bytes"])} for it in status["ranks"]]}


def test_killing_every_daemon_leaves_the_engine_untouched(either):
    either.run()
    # A rate needs two samples.
    eventually(lambda: (either.status()["traffic"] or {}).get("generation_tokens_per_second") == 0)
    eventually(lambda: all(it["memory_bytes"] for it in either.status()["ranks"]))
    before = steady_status(either)
    processes = either.processes()
    either.cluster.kill_controller()
    for node in either.cluster.nodes:
        node.kill_agent()
    assert fetch(before["endpoint"] + "/v1/completions", {"model": "fake/model", "prompt": "a"}).status == 200

    either.cluster.start_controller()
    for node in either.cluster.nodes:
        node.start_agent()
    wait_until(lambda: steady_status(either) == before, 30, longest_pause_s=0.5)
    assert steady_status(either) == before
    assert either.processes() == processes
    either.sparkd("stop", "demo")
    either.assert_nothing_runs()


def test_an_exit_while_the_agent_was_away_is_found_with_its_status(either):
    either.run(*NO_RESTARTS)
    node = either.cluster.nodes[1]
    node.kill_agent()
    either.ask("/fake/exit?rank=1&status=5", {})
    eventually(lambda: len(either.processes()) == 1)
    assert either.status()["phase"] == "ready"
    node.start_agent()
    either.await_phase("failed")
    assert "exited with status 5" in either.status()["reason"]


def test_a_launch_goes_on_after_every_daemon_was_killed_in_its_midst(either):
    slow = either.mod("slow", 'echo -n once >> "$WORKSPACE_DIR/note"; sleep 2')
    either.run("-d", "--apply-mod", slow, "-e", "FAKE_READ=note")
    eventually(lambda: [it["activity"] for it in either.status()["ranks"]] == ["applying mod slow"] * 2)
    either.cluster.kill_controller()
    for node in either.cluster.nodes:
        node.kill_agent()
        node.start_agent(wait=False)
    either.cluster.start_controller()
    either.await_phase("ready")
    assert [list(rank["files"].values()) for rank in either.ranks()] == [["once"]] * 2


def test_stop_succeeds_with_a_node_offline_and_reaches_it_later(harness):
    harness.run()
    node = harness.cluster.nodes[1]
    node.kill_agent()
    assert "spark-2 has not confirmed" in harness.sparkd("stop", "demo").stderr
    assert len(harness.processes()) == 1
    node.start_agent()
    eventually(lambda: not harness.processes())


def test_a_restored_backup_stops_nothing(harness):
    cluster = harness.cluster
    cluster.controller.stop()
    backup = shutil.copytree(cluster.controller_dir, harness.folder / "backup", ignore=shutil.ignore_patterns("*.sock"))
    cluster.start_controller()
    for node in cluster.nodes:
        node.wait_online()
    harness.run()
    processes = harness.processes()

    cluster.controller.stop()
    shutil.rmtree(cluster.controller_dir)
    shutil.copytree(backup, cluster.controller_dir)
    cluster.start_controller()
    for node in cluster.nodes:
        node.wait_online()
    assert harness.status()["phase"] == "orphaned"
    assert harness.processes() == processes
    harness.sparkd("stop", "demo")
    harness.assert_nothing_runs()


def test_stop_right_after_the_controller_has_started_waits_for_the_nodes(harness):
    harness.run()
    harness.cluster.kill_controller()
    agents = [node.agent.process.pid for node in harness.cluster.nodes]
    for pid in agents:
        os.kill(pid, signal.SIGSTOP)
    harness.cluster.start_controller()
    with subprocess.Popen([BINARY, "stop", "demo"], env=harness.cluster.env, stderr=subprocess.PIPE, text=True) as stop:
        harness.status()
        for pid in agents:
            os.kill(pid, signal.SIGCONT)
        assert stop.stderr.read() == ""
    harness.assert_nothing_runs()
