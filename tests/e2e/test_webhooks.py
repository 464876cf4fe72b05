"""Failures and recoveries reach a server that the test runs."""

import contextlib
import json
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import pytest

from harness import Metrics, assert_explains, eventually


class Receiver(BaseHTTPRequestHandler):
    """The first request to /flaky fails, and every one to /gone."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        received = self.server.received.setdefault(self.path, [])
        self.send_response(404 if self.path == "/gone" else 503 if self.path == "/flaky" and not received else 204)
        received.append((self.headers, body))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(harness):
    with ThreadingTCPServer((harness.cluster.host_address, 0), Receiver) as server:
        server.received = {}
        server.url = "http://{}:{}".format(*server.server_address)
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()
    for hook in harness.report("webhook", "list")["webhooks"]:
        harness.sparkd("webhook", "rm", hook["name"])


def test_each_format_gets_the_failure_and_the_recovery(harness, receiver):
    formats = {"flaky": "json", "phone": "ntfy", "team": "slack", "guild": "discord"}
    for name, form in formats.items():
        harness.sparkd("webhook", "add", name, f"{receiver.url}/{name}", "--format", form)
    harness.cluster.kill_controller()
    harness.cluster.start_controller()
    harness.run()
    harness.ask("/fake/exit?rank=1&status=3", {})
    eventually(lambda: [it["delivered"] for it in harness.report("webhook", "list")["webhooks"]] == [2] * 4)
    bodies = {name: [body for _, body in receiver.received[f"/{name}"]] for name in formats}
    assert [json.loads(it)["type"] for it in bodies["flaky"]] == ["failed", "failed", "recovered"]
    cause = "demo: rank 1 on spark-2: the engine exited with status 3"
    assert (bodies["phone"][0], receiver.received["/phone"][0][0]["Priority"]) == (cause, "high")
    assert cause in json.loads(bodies["team"][0])["text"]
    assert cause in json.loads(bodies["guild"][0])["content"]
    assert Metrics(harness.cluster).value("sparkd_webhook_events_total", webhook="team", outcome="delivered") == 2


def test_a_wrong_url_explains_itself_and_its_path_is_never_shown(harness, receiver):
    assert_explains(harness.sparkd("webhook", "add", "a", "ftp://x", check=False), 2, "http")
    harness.sparkd("webhook", "add", "a", receiver.url + "/gone")
    result = harness.sparkd("webhook", "test", "a", check=False)
    assert_explains(result, 1, "answers 404")
    assert "/gone" not in result.stderr + harness.sparkd("webhook", "list").stdout


def test_a_deployment_that_is_named_like_a_trial_sends_its_failure(harness, receiver):
    harness.sparkd("webhook", "add", "a", receiver.url + "/a")
    assert harness.run("--name", "x.trial-2", "--apply-mod", harness.mod("bad", "false"), check=False).returncode == 1
    eventually(lambda: receiver.received, 10)
    assert json.loads(receiver.received["/a"][0][1])["type"] == "failed"


def test_webhooks_that_cannot_be_read_are_not_taken_for_none(local, tmp_path):
    state = tmp_path / "state"
    state.mkdir(mode=0o700)
    with (
        contextlib.closing(sqlite3.connect(local.cluster.controller_dir / "sparkd.db")) as whole,
        contextlib.closing(sqlite3.connect(state / "sparkd.db")) as damaged,
    ):
        whole.backup(damaged)
        damaged.executescript("DELETE FROM nodes; INSERT INTO webhooks VALUES ('a', x'ff')")
    loopback = [f"--{it}=127.0.0.1:0" for it in ("listen", "http", "gateway")]
    result = local.cluster.sparkd("controller", "--state-dir", state, *loopback, check=False, timeout=10)
    assert_explains(result, 1, "the database is damaged", "sparkd restore")
