"""The controller takes an update through a deployment's replicas, whatever becomes of the client or of itself."""

import json
import signal
import subprocess

import pytest

from harness import BINARY, assert_explains, eventually
from lab import fetch

pytestmark = pytest.mark.usefixtures("needs_namespaces")


def version(mark, *more):
    return ("--solo", "--replicas", "2", "-e", f"FAKE_MARK={mark}", *more)


def marks_served(harness):
    """Returns what each replica's engine says of itself, or its phase if it is not ready."""
    chat = {"model": "fake/model", "messages": [{"role": "user", "content": "hello"}]}
    return [
        json.loads(fetch(it["endpoint"] + "/v1/chat/completions", chat).text)["fake_mark"]
        if it["phase"] == "ready"
        else it["phase"]
        for it in harness.cluster.status()["deployments"]
    ]


def await_marks(harness, *marks):
    eventually(
        lambda: all(it["phase"] == "ready" and not it["reason"] for it in harness.cluster.status()["deployments"])
    )
    assert marks_served(harness) == list(marks)


def test_an_update_finishes_after_ctrl_c_and_across_a_restart_of_the_controller(local):
    local.run(*version("old"))
    gate = local.folder / "gate"
    held = version("new", "-e", f"FAKE_COMPLETIONS_FAIL_UNTIL={gate}")
    argv = [BINARY, "run", local.recipe, *local.options, *held]
    with subprocess.Popen(argv, env=local.cluster.env, stderr=subprocess.PIPE, text=True) as client:
        next(line for line in client.stderr if "rank 0" in line and "starting" in line)
        client.send_signal(signal.SIGINT)
        assert "Detached" in client.stderr.read()
    local.cluster.kill_controller()
    local.cluster.start_controller()
    eventually(lambda: local.status()["reason_code"] == "rolling_out")
    assert marks_served(local) == ["starting", "old"]
    gate.touch()
    await_marks(local, "new", "new")


def test_a_detached_update_takes_one_replica_at_a_time(local):
    local.run(*version("old"))
    gate = local.folder / "gate"
    detached = local.run(*version("new", "-e", f"FAKE_COMPLETIONS_FAIL_UNTIL={gate}"), "-d")
    assert "demo.replica-2 waits for its turn" in detached.stdout
    local.await_phase("starting")
    assert marks_served(local) == ["starting", "old"]
    gate.touch()
    await_marks(local, "new", "new")


@pytest.mark.parametrize("node", [0, 1])
def test_a_rollback_after_a_failed_update_leaves_all_on_the_last_good_revision(local, node):
    local.run(*version("older"))
    local.run(*version("good"))
    # All nodes share this machine's files, so `mkdir` fails for the second replica that runs it.
    first = local.folder / "first"
    bad = version("bad", "--apply-mod", local.mod("fussy", f"mkdir {first}" if node else "exit 1"))
    assert_explains(local.run(*bad, check=False), 1, "fussy")
    assert marks_served(local) == ["bad" if node else "good", "good"]
    local.sparkd("rollback", "demo")
    await_marks(local, "good", "good")


def test_rollback_on_failure_returns_the_replica_that_was_updated_too(local):
    local.run(*version("good"))
    first = local.folder / "first"
    bad = version("bad", "--apply-mod", local.mod("fussy", f"mkdir {first}"), "--rollback-on-failure")
    assert_explains(local.run(*bad, check=False), 1, "revision 1 serves again on every replica")
    assert marks_served(local) == ["good", "good"]
