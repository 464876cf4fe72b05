"""Engines that are slow, quiet or short of memory, yet healthy, must be left alone."""

import json
import time

import pytest

from harness import assert_explains, eventually

SHORT = ("--tp", "1", "-o", "sparkd.hang_timeout_s=5")


def test_a_start_that_computes_in_silence_is_reported_and_waited_for(local):
    local.run(*SHORT, "-d", "-e", "FAKE_START_DELAY=12", "-e", "FAKE_START_WORK=spin")
    eventually(lambda: "the start is slow" in local.status()["reason"])
    local.await_phase("ready")
    assert len(local.events("slow-start")) == 1


def test_a_start_that_draws_within_one_line_is_waited_for(either):
    for work in ("bar", "dots"):
        drawing = ("--name", work, "-e", "FAKE_START_DELAY=13", "-e", f"FAKE_START_WORK={work}")
        either.run(*SHORT, "-d", *drawing)
    eventually(lambda: all(it["phase"] in ("ready", "failed") for it in either.cluster.status()["deployments"]))
    assert [it["phase"] for it in either.cluster.status()["deployments"]] == ["ready", "ready"]


def test_a_busy_start_fails_after_a_fatal_line(local):
    script = "echo 'ERROR EngineCore failed to start.'; while :; do :; done"
    result = local.sparkd("run", "--name", "demo", *local.options, *SHORT[2:], "--", "sh", "-c", script, check=False)
    assert_explains(result, 1, "fatal error")


@pytest.mark.parametrize("through", ["gateway", "engine"])
def test_tokens_that_flow_from_one_slot_are_progress(local, gateway, through):
    local.run(*SHORT, "-e", "FAKE_ONE_SLOT=1")
    request = {"model": "fake/model", "messages": [], "stream": True, "max_tokens": 14, "fake_pause_s": 1}
    ask = gateway.ask if through == "gateway" else local.ask
    assert ask("/v1/chat/completions", request).text.endswith("data: [DONE]\n\n")
    assert (local.status()["phase"], local.status()["restarts"]) == ("ready", 0)


def test_a_client_that_leaves_after_the_last_event_has_been_served(local, gateway):
    local.run("--tp", "1")
    for _ in range(20):
        with gateway.begin_stream(max_tokens=2, fake_linger_s=0.2) as stream:
            while stream.readline() != b"data: [DONE]\n":
                pass
    eventually(lambda: gateway.metric("requests_total", code="200", model="demo") == 20)
    assert gateway.metric("requests_total", code="499") is None


@pytest.mark.parametrize("available_mib", [2560, 1433, 972])
def test_memory_that_stands_still_neither_kills_nor_refuses(local, gateway, available_mib):
    log = local.write("root/dev/kmsg", "")
    with local.memory_of_its_own(100 << 10):
        local.run("--tp", "1")
        local.set_memory(100 << 10, available_mib)
        time.sleep(1.5)  # The agent's next report has the new figure.
        with log.open("a") as file:
            file.write("4,1,1,-;NVRM: Out of memory [NV_ERR_NO_MEMORY]\n")
        assert gateway.chat().status == 200
        with gateway.begin_stream(max_tokens=8, fake_pause_s=0.5):
            assert gateway.chat().status == 200
        assert (local.status()["phase"], local.status()["restarts"]) == ("ready", 0)
        assert json.loads(local.complete().text)["model"] == "fake/model"
