"""/metrics and `sparkd top`, with the fake engine."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios

import pytest

from harness import BINARY, NO_RESTARTS, Metrics, assert_explains, eventually
from lab import Mode, fetch


def engine(harness, name, **labels):
    return Metrics(harness.cluster).value(f"sparkd_engine_{name}", deployment="demo", **labels)


def test_series_follow_nodes_and_deployments(harness):
    cluster = harness.cluster
    harness.run()
    harness.sparkd("restart", "demo")
    eventually(lambda: engine(harness, "metrics_up") == 1)
    now = Metrics(cluster)
    assert [now.value("sparkd_deployment_phase", phase=it) for it in ("ready", "failed")] == [1, 0]
    assert now.value("sparkd_deployment_restarts_total", cause="requested") == 1
    assert min(now.value("sparkd_deployment_startup_seconds", phase=it) for it in ("preparing", "starting")) > 0
    memory = [now.value(f"sparkd_node_memory_{it}_bytes", node="spark-2") for it in ("available", "total")]
    assert 0 < memory[0] < memory[1]

    harness.sparkd("stop", "demo")
    left = {name for name, _, _ in Metrics(cluster).select(".*", deployment="demo")}
    kept = "info phase serving restarts_total restarts_left hung nccl_on_sockets last_start_seconds open"
    kept += " last_start_phase_seconds last_start_fast"
    of_gateway = {"sparkd_gateway_requests_in_flight", "sparkd_gateway_requests_waiting"}
    assert left == {f"sparkd_deployment_{it}" for it in kept.split()} | of_gateway
    harness.sparkd("rm", "demo")
    assert not Metrics(cluster).select(".*", deployment="demo")
    cluster.nodes[1].kill_agent()
    eventually(lambda: Metrics(cluster).value("sparkd_node_up", node="spark-2") == 0)
    left = {name for name, _, _ in Metrics(cluster).select(".*", node="spark-2")}
    assert left == {"sparkd_node_up", "sparkd_node_heartbeat_age_seconds"}


def test_an_engine_is_read_again_after_both_daemons_restart(harness):
    harness.run()
    harness.cluster.kill_controller()
    harness.cluster.nodes[0].kill_agent()
    harness.cluster.start_controller()
    harness.complete()
    harness.cluster.nodes[0].start_agent()
    eventually(lambda: engine(harness, "generation_tokens_total") == 4)
    assert Metrics(harness.cluster).value("vllm:generation_tokens_total", deployment="demo", node="spark-1") == 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [("garbage", "line 1: it is not"), ("endless", "over 2 MiB"), ("silent", "timed out"), ("absent", "answers 404")],
)
def test_a_broken_reply_harms_nothing_else(harness, fault, message):
    harness.run()
    harness.ask(f"/fake/metrics?fault={fault}", {})
    eventually(lambda: engine(harness, "metrics_up") == 0)
    assert message in harness.status()["traffic"]["trouble"]
    assert engine(harness, "generation_tokens_total") is None
    assert (harness.status()["phase"], harness.complete().status) == ("ready", 200)
    assert [value for _, _, value in Metrics(harness.cluster).select("sparkd_node_up")] == [1, 1]


def test_scrapes_do_not_crowd_out_the_log(either):
    either.run("--solo", *NO_RESTARTS)
    for _ in range(200):
        either.ask("/metrics")
    tail = either.sparkd("logs", "demo", "--tail", "2").stdout.splitlines()
    assert tail == either.sparkd("logs", "demo").stdout.splitlines()[-2:]
    assert "Application startup complete" in tail[0]
    either.ask("/fake/exit?rank=0&status=3", {})
    either.await_phase("failed")
    assert "Application startup complete" in "".join(either.status()["failure"]["last_lines"])


def test_beyond_loopback_every_route_needs_the_token(cluster):
    # Without namespaces, a name that is not loopback's stands in for another machine.
    outside = {"Host": "head.example"} if cluster.mode in (Mode.LOCAL, Mode.SHARED_DOCKER) else {}
    access = cluster.web_access()
    for path in ("/", "/metrics", "/status.json"):
        for token, status in (("", 401), (access["token"][:-1], 401), (access["token"], 200)):
            reply = fetch(f"http://{access['address']}{path}", headers={**outside, "Authorization": f"Bearer {token}"})
            assert (reply.status, "spark-1" in reply.text) == (status, status == 200 and path != "/")


def test_top_prints_once_for_programs(harness):
    harness.run()
    eventually(lambda: harness.status()["traffic"])
    rows = [line.split() for line in harness.sparkd("top").stdout.splitlines()]
    assert ["demo", "ready", "0", "0", "25%"] in [row[:5] for row in rows]
    assert ["spark-2", "online"] in [row[:2] for row in rows]
    (line,) = harness.sparkd("top", "--json", "--once").stdout.splitlines()
    assert json.loads(line)["deployments"][0]["traffic"]["kv_cache_usage_ratio"] == 0.25
    assert_explains(harness.sparkd("top", "--interval", "0", check=False), 2, "--interval")


def test_top_is_live_outlasts_the_controller_and_restores_the_terminal(harness):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    modes = termios.tcgetattr(theirs)

    def await_text(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 30)[0] and len(seen) < 50_000, seen[-2000:]
            seen += os.read(ours, 4096)

    env = harness.cluster.env | {"TERM": "xterm"}
    top = subprocess.Popen([BINARY, "top"], stdin=theirs, stdout=theirs, env=env)
    try:
        await_text(b"No deployments")
        harness.run()
        await_text(b"ready")
        harness.cluster.kill_controller()
        await_text(b"Trying again")
        harness.cluster.start_controller()
        await_text(b"ready")
        harness.run("--name", "broken", "-e", "FAKE_EXIT_AT_START=1:3", "-e", "FAKE_LAST_WORDS=farewell", check=False)
        await_text(b"broken")
        for keys, shown in (
            (b"\x1b[A", b"> broken"),
            (b"w", b"exited with status 3"),
            (b"l", b"[1] ERROR"),
            (b"q\x1b[B", b"> demo"),
            (b"sy", b"sparkd stop demo? [y/N]"),  # A yes that comes before the question does not count.
            (b"n", b"s stop"),
            (b"r", b"sparkd restart demo? [y/N]"),
            (b"y", b"demo is told to restart"),
        ):
            os.write(ours, keys)
            await_text(shown)
        eventually(lambda: harness.status()["restarts"] == 1)
        assert harness.events("stop") == []
        for keys, shown in ((b"s", b"[y/N]"), (b"y", b"stopped")):
            os.write(ours, keys)
            await_text(shown)
        os.write(ours, b"q")
        await_text(b"\x1b[?1049l")
        assert top.wait(30) == 0
        assert termios.tcgetattr(theirs) == modes
    finally:
        top.kill()
        os.close(ours)
        os.close(theirs)
