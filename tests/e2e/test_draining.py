"""Requests through the gateway while deployments are stopped, restarted and updated."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from http.client import IncompleteRead

import pytest

from gateway_client import marks
from harness import assert_explains, eventually

DONE = b"data: [DONE]\n\n"


def assert_cut(stream):
    with pytest.raises(IncompleteRead) as cut:
        stream.read()
    assert b"engine_lost" in cut.value.partial
    assert DONE not in cut.value.partial


@pytest.fixture
def harness(local):
    return local


def test_a_stop_waits_for_a_stream_and_takes_no_new_request(harness, gateway):
    harness.run()
    with gateway.begin_stream(max_tokens=10**6) as stream:
        stop = harness.start("stop", "demo")
        assert "is finishing 1 request" in stop.stdout.readline()
        assert gateway.chat().status == 503
        assert all(stream.readline() for _ in range(100))
        assert (harness.status()["phase"], stop.poll()) == ("stopping", None)
    assert stop.communicate(timeout=30)[0] == "demo is stopped\n"


@pytest.mark.parametrize(("setting", "flags"), [("300", ["--now"]), ("1", [])])
def test_a_drain_ends_on_request_or_at_its_limit(harness, gateway, setting, flags):
    harness.run("--solo", "-o", f"sparkd.drain_timeout_s={setting}")
    with gateway.begin_stream(max_tokens=10**6) as stream:
        harness.sparkd("stop", "demo", *flags)
        assert_cut(stream)
    harness.assert_nothing_runs()


def test_the_controller_finishes_its_streams_before_it_ends(harness, gateway):
    harness.run("--solo")
    with gateway.begin_stream(max_tokens=60, fake_pause_s=0.03) as stream:
        harness.cluster.controller.stop(30)
        assert stream.read().endswith(DONE)
    assert "finishing 1 request" in harness.cluster.controller.log.read_text()
    harness.cluster.start_controller()
    assert gateway.chat().status == 200


@pytest.mark.parametrize("expose", ["recipe", "gateway"])
@pytest.mark.usefixtures("needs_namespaces")
def test_an_update_fails_no_request_and_a_failed_one_leaves_the_old_serving(either, gateway, expose):
    common = ("--expose", expose, "-o", "sparkd.wait_timeout_s=0")
    either.run(*common, "-e", "FAKE_MARK=old")
    endpoint = either.status()["endpoint"]
    with gateway.under_load("demo") as answers:
        assert_explains(either.run(*common, "-e", "FAKE_EXIT_AT_START=1:3", check=False), 1, "still serves")
        assert set(marks(answers)) == {"old"}
        either.run(*common, "-e", "FAKE_MARK=new")
        eventually(lambda: marks(answers)[-1] == "new")
    assert (either.status()["endpoint"] == endpoint) == (expose == "recipe")
    assert either.report("run", either.recipe, *either.options, *common, "-e", "FAKE_MARK=new")["unchanged"]


def test_requests_wait_out_a_restart_and_a_crash(harness, gateway):
    harness.run()
    with gateway.under_load("demo"):
        harness.sparkd("restart", "demo")
    with ThreadPoolExecutor() as pool:
        harness.ask("/fake/work?kind=spin&seconds=600", {})
        held = pool.submit(gateway.chat)
        eventually(lambda: gateway.metric("requests_in_flight", deployment="demo") == 1)
        os.kill(harness.rank_process(0), signal.SIGKILL)
        assert held.result().status == 200
    assert gateway.metric("resent_total", model="demo") == 1


def test_a_stream_that_has_begun_is_never_sent_again(harness, gateway):
    harness.run("--solo")
    with gateway.begin_stream(max_tokens=10**6) as stream:
        harness.ask("/fake/exit?rank=0&status=1", {})
        assert_cut(stream)
    harness.await_restart()
    assert gateway.metric("resent_total", model="demo") == 0


def test_chat_fails_if_its_reply_breaks_off(harness, gateway):
    harness.run("--solo")
    chat = harness.start("chat", "demo", "Hello", "--max-tokens", "1000000")
    assert chat.stdout.read(2) == "0 "
    harness.sparkd("stop", "demo", "--now")
    assert ("broke off" in chat.communicate(timeout=30)[0], chat.returncode) == (True, 1)
    assert gateway.metric("requests_in_flight", deployment="demo") == 0


def test_a_request_that_has_waited_its_limit_gets_503_with_retry_after(harness, gateway):
    harness.run("--solo", "-d", "-e", "FAKE_START_DELAY=600", "-o", "sparkd.wait_timeout_s=1")
    answer = gateway.chat()
    assert (answer.status, answer.headers["Retry-After"]) == (503, "10")
    assert "demo is starting" in answer.json["error"]["message"]


def test_the_real_clients_sit_out_keep_alive_comments_and_see_the_error_after_them(harness, gateway):
    harness.run("--solo", "--name", "slow", "-d", "-e", "FAKE_START_DELAY=600", "-o", "sparkd.wait_timeout_s=12")
    gateway.use_real_clients("waiting")


def test_while_memory_falls_near_the_floor_further_requests_get_429(harness, gateway):
    def is_refused():
        return (it := gateway.chat()).status == 429 and "spark-1 is near its memory floor" in it.text

    with harness.memory_of_its_own(30_000):
        harness.run("--solo")
        with gateway.begin_stream(max_tokens=10**6, fake_pause_s=0.1), ThreadPoolExecutor(1) as pool:
            refused = pool.submit(eventually, is_refused)
            for available in range(1020, 600, -10):
                harness.set_memory(30_000, available)
                if wait([refused], 0.25).done:
                    break
            refused.result()
        harness.set_memory(30_000, 20_000)
        eventually(lambda: gateway.chat().status == 200)
