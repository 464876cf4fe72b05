"""Keys with rights of their own, names that catch others, and the record of who used what."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway_client import Gateway
from harness import assert_explains, eventually


@pytest.fixture
def gateway(local):
    """Usage outlives its key, so each test has a key of a new name."""
    local.run("--solo")
    return Gateway(local.cluster, f"key-{uuid.uuid4().hex[:8]}")


def requests_of(gateway):
    listed = gateway.cluster.sparkd("requests", "--json", "--key", gateway.name).stdout
    return [json.loads(it) for it in listed.splitlines()]


def test_usage_outlives_the_controller_and_the_key_and_holds_no_text(local, gateway):
    secret = {"messages": [{"role": "user", "content": "a private question"}]}
    gateway.chat(**secret)
    streamed = gateway.chat(stream=True, max_tokens=5, **secret)
    assert "usage" not in streamed.text
    assert "usage" in gateway.chat("fake/model", stream=True, stream_options={"include_usage": True}).text
    gateway.chat("unknown")
    local.cluster.controller.stop()
    assert not any(b"private question" in it.read_bytes() for it in local.cluster.controller_dir.glob("sparkd.db*"))
    local.cluster.start_controller()
    local.sparkd("key", "revoke", gateway.name)

    rows = local.report("usage", "--key", gateway.name)["rows"]
    counted = [(it["model"], it["requests"], it["prompt_tokens"], it["completion_tokens"]) for it in rows]
    assert counted == [("demo", 2, 2, 7), ("fake/model", 1, 1, 3)]
    days = {it["day"] for it in local.report("usage", "--daily", "--days", "2", "--key", gateway.name)["rows"]}
    assert days <= {time.strftime("%F", time.localtime(time.time() - it)) for it in (0, 60)}
    assert days
    assert local.sparkd("usage", "--key", gateway.name).stdout.splitlines()[-1].split() == [
        "(all)",
        "3",
        "0",
        "3",
        "0",
        "10",
    ]
    whole, stream, _, unknown = requests_of(gateway)
    assert (whole["replica"], whole["status"], whole["first_token_seconds"]) == ("demo", 200, None)
    assert 0 <= stream["queue_seconds"] < stream["first_token_seconds"] < stream["seconds"]
    assert stream["tokens_per_second"] == pytest.approx(4 / (stream["seconds"] - stream["first_token_seconds"]))
    assert (unknown["model"], unknown["error"]) == ("unknown", "model_not_found")


def test_requests_are_followed_and_a_clients_text_stays_text(local, gateway):
    gateway.chat()
    with local.start("requests", "--follow", "--key", gateway.name) as following:
        try:
            assert following.stdout.readline().startswith("TIME")
            assert " 200 " in following.stdout.readline()
            gateway.chat("red\x1b[31m\nline")
            line = following.stdout.readline()
            assert "\x1b" not in line
            assert line.rstrip().endswith("model_not_found")
        finally:
            following.terminate()


def test_a_keys_limit_makes_requests_wait_and_the_log_says_so(local, gateway):
    local.sparkd("key", "set", gateway.name, "--max-concurrent", "1", "--priority", "low")
    with ThreadPoolExecutor() as pool:
        with gateway.begin_stream(max_tokens=10**6):
            second = pool.submit(gateway.chat)
            eventually(lambda: gateway.metric("requests_waiting", deployment="demo") == 1)
            assert Gateway(local.cluster).chat().status == 200
        assert second.result().status == 200
    assert requests_of(gateway)[-1]["notes"] == [f"waited: the key {gateway.name} is at its limit of 1 request at once"]


def test_a_keys_models_hold_against_patterns_and_across_a_restart(local, gateway):
    local.sparkd("alias", "set", "claude-*", "demo", "--forced", "seed=1")
    local.sparkd("alias", "set", "*", "demo", "--forced", "seed=2")
    seeds = [gateway.chat(it).json["fake_request"].get("seed") for it in ("claude-haiku-5", "gpt-9", "demo")]
    assert seeds == [1, 2, None]
    assert [(it["model"], it["requests"]) for it in local.report("usage", "--key", gateway.name)["rows"]] == [
        ("demo", 3)
    ]
    assert set(gateway.models()) == {"demo", "fake/model"}
    assert "no model `typo`" in local.sparkd("key", "set", gateway.name, "--model", "claude-*,typo").stderr
    local.sparkd("key", "set", gateway.name, "--priority", "high")
    local.cluster.kill_controller()
    local.cluster.start_controller()
    (key,) = local.report("key", "list")["keys"]
    assert (key["priority"], key["max_concurrent"], key["models"]) == ("high", None, ["claude-*", "typo"])
    assert [gateway.chat(it).status for it in ("claude-haiku-5", "typo", "demo")] == [200, 403, 403]
    assert_explains(local.sparkd("key", "set", gateway.name, "--priority", "7", check=False), 2, "high, normal or low")
    assert_explains(local.sparkd("config", "set", "cors_origins", "page.example/a", check=False), 2, "not an origin")


@pytest.mark.usefixtures("needs_namespaces")
def test_a_conversation_stays_with_its_replica(local, gateway):
    local.run("--solo", "--replicas", "2")
    histories = [[{"role": "user", "content": it}] for it in ("one", "two")]
    for history in (*histories, *histories[::-1], histories[0]):
        gateway.chat(messages=history)
        history.extend([{"role": "assistant", "content": "yes"}, {"role": "user", "content": "go on"}])
    for _ in range(2):
        gateway.ask("/v1/chat/completions", {"model": "demo"}, {"x-api-key": gateway.key, "X-Session-Id": "a"})
    one, two, *rest = (it["replica"] for it in requests_of(gateway))
    assert one != two
    assert rest == [two, one, one, one, one]
