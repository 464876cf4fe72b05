"""Real coding agents and chat pages, against an engine that follows a script."""

import json
import os
import threading
import time
from pathlib import Path

import pytest

from harness import Harness, eventually

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("needs_namespaces")]

TASK = "Work out six times seven"
# The first keep-alive comes after 10 s. Over 300 s shows that no client's own timer ends the wait.
LOAD_S = int(os.environ.get("SPARKD_TEST_LOAD_S", "11"))


class Script(Harness):
    def __init__(self, cluster, folder):
        super().__init__(cluster, folder, docker=False, programs=Path(__file__).with_name("scripted_engine"))
        self.run("--solo", "-e", f"SCRIPT_FOLDER={folder}", "--", "--tool-call-parser", "hermes")
        self.began = max((it["id"] for it in self.all_requests()), default=0)

    def reload(self):
        """Restarts the engine, and lets it finish once a request has waited for LOAD_S."""

        def finish():
            eventually(lambda: any(it["waiting"] for it in self.report("gateway")["models"]), 300)
            time.sleep(LOAD_S)
            slow.unlink()

        slow = self.write("slow", "")
        self.sparkd("restart", "demo", "--detach")
        threading.Thread(target=finish, daemon=True).start()

    def all_requests(self):
        return [json.loads(it) for it in self.sparkd("requests", "--json", "-n", "100").stdout.splitlines()]

    def requests(self):
        return [it for it in self.all_requests() if it["id"] > self.began]

    def received(self):
        return [json.loads(it) for it in (self.folder / "requests.jsonl").read_text().splitlines()]


@pytest.fixture
def script(cluster, tmp_path):
    return Script(cluster, tmp_path)


@pytest.fixture
def agent(agent_kind, script):
    with agent_kind(script.cluster, script.folder) as made:
        yield made


def assert_done(agent, output):
    assert ("Done, with result-42." if agent.has_tools else "Done.") in output, output


@pytest.mark.parametrize("written", [False, True], ids=["started", "written"])
def test_a_tool_is_called_and_its_result_comes_back(agent_kind, script, written):
    with agent_kind(script.cluster, script.folder, written=written) as agent:
        assert_done(agent, agent.ask(TASK))
    requests = script.requests()
    assert {(it["key"].startswith(agent.name), it["model"], it["error"]) for it in requests} == {(True, "demo", None)}
    assert all(it["prompt_tokens"] > 0 for it in requests if "count_tokens" not in it["path"])


def test_a_request_waits_through_a_load(agent, script):
    script.reload()
    assert_done(agent, agent.ask(TASK))
    requests = script.requests()
    assert {it["status"] for it in requests} == {200}
    longest = max(requests, key=lambda it: it["queue_seconds"])
    assert longest["queue_seconds"] >= LOAD_S
    assert longest["notes"] == ["waited: demo is restarting"]


@pytest.mark.parametrize("after_a_load", [False, True], ids=["at once", "after a load"])
def test_an_overflow_is_known_for_one(agent, script, after_a_load):
    """The agents that can shorten their history do so, and then finish. The others tell their user."""
    has_history = agent.name != "codex"  # After more than a turn or two, Codex does not count its context as full.
    if has_history:
        agent.ask("Hello")
    script.write("overflow", "")
    if after_a_load:  # The stream has begun then, so the error is an event.
        script.reload()
    output = agent.ask(TASK, again=has_history)
    if agent.name == "codex":
        assert "ran out of room" in output
        output = agent.ask("Go on", again=True)
    assert "context_length_exceeded" in [it["error"] for it in script.requests()]
    if agent.name in ("claude-code", "codex"):
        prompts = [it["body"].get("messages") or it["body"].get("input") for it in script.received()]
        assert any("summary" in json.dumps(it[-2:]) for it in prompts if it)
        assert "Done" in output
    else:
        assert {"aider": "has hit a token limit", "open-webui": "maximum context length"}[agent.name] in output


def test_a_turn_outlives_a_restart_of_the_engine(agent, script):
    script.write("crash", "")
    output = agent.ask(TASK)
    if agent.name == "open-webui":  # It keeps what has come, and leaves a second try to its user.
        output = agent.ask(TASK)
    assert_done(agent, output)
    assert "engine_lost" in [it["error"] for it in script.requests()]
    assert script.requests()[-1]["status"] == 200
    eventually(lambda: script.status()["restarts"] == 1)
