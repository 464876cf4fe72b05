"""Loading on demand, unloading, and `sparkd apply`."""

import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gateway_client import marks
from harness import FAKE_ENGINE, assert_explains, eventually


@pytest.fixture
def harness(local):
    return local


@pytest.fixture
def spark(harness):
    """Makes the head look like a Spark whose available memory follows the memory fractions of the running engines."""
    harness.write("root/dev/nvidia0", "")
    harness.write("root/sys/bus/pci/devices/000f:01:00.0/device", "0x2e12")
    done = threading.Event()

    def follow():
        while not done.wait(0.02):
            with contextlib.suppress(OSError):
                commands = (Path(f"/proc/{it}/cmdline").read_text() for it in harness.processes())
                taken = sum(float(it) for it in re.findall(r"utilization\0([\d.]+)", "".join(commands)))
                harness.set_memory(120 << 10, int((0.97 - taken) * 120) << 10)

    with harness.memory_of_its_own(120 << 10), ThreadPoolExecutor() as pool:
        pool.submit(follow)
        yield
        done.set()


def run(harness, name, *options, fraction=0.6, check=True):
    own = ("--name", name, "--solo", "--node", "spark-1", "-e", f"FAKE_MARK={name}")
    return harness.run(*own, "-o", f"gpu_memory_utilization={fraction}", *options, check=check)


def phases(harness):
    return {it["name"]: it["phase"] for it in harness.cluster.status()["deployments"]}


def test_only_an_on_demand_model_is_started_by_a_request_and_it_unloads_when_idle(harness, gateway):
    harness.run("--solo")
    harness.sparkd("stop", "demo")
    assert gateway.chat().json["error"]["code"] == "model_down"
    harness.run("--solo")
    attempt = harness.status()["attempt"]
    assert "on_demand: false -> true" in harness.run("--solo", "--on-demand", "--idle-timeout", "2s").stderr
    assert harness.status()["attempt"] == attempt
    harness.await_phase("stopped")
    assert gateway.models() == {"demo": "asleep", "fake/model": "asleep"}
    assert gateway.chat("fake/model", stream=True, max_tokens=40, fake_pause_s=0.1).is_whole_stream
    harness.await_phase("stopped")
    assert [len(harness.events(it)) for it in ("idle", "wanted")] == [2, 1]


def test_two_models_that_share_a_port_swap_under_load_with_no_failed_request(either, gateway):
    for name in "ab":
        run(either, name, "--on-demand", "--port", "8000")
    assert phases(either) == {"a": "stopped", "b": "ready"}
    with gateway.under_load("a", "b") as answers:
        eventually(lambda: len(either.events("wanted")) >= 3, 60)
    assert set(marks(answers)) == {"a", "b"}


def test_a_rollback_unloads_what_is_idle_in_its_way(local):
    run(local, "a", "--port", "8000")
    local.sparkd("stop", "a")
    run(local, "b", "--on-demand", "--port", "8000")
    local.sparkd("rollback", "a", "1")
    assert phases(local) == {"a": "ready", "b": "stopped"}


@pytest.mark.usefixtures("needs_namespaces", "spark")
def test_a_run_or_a_request_evicts_only_what_is_in_the_way_of_its_memory(harness, gateway):
    run(harness, "small", "--on-demand", fraction=0.1)
    run(harness, "a", "--on-demand")
    eventually(lambda: harness.cluster.status()["nodes"][0]["memory_available_bytes"] < 40 << 30)
    assert "a is idle, and is unloaded" in run(harness, "b", "--on-demand").stderr
    eventually(lambda: harness.cluster.status()["nodes"][0]["memory_available_bytes"] < 40 << 30)
    assert gateway.chat("a").status == 200
    assert phases(harness) == {"a": "ready", "b": "stopped", "small": "ready"}


def test_a_model_that_cannot_be_loaded_says_why_and_evicts_nothing(harness, gateway):
    run(harness, "a", "--on-demand", "--port", "8000")
    run(harness, "pinned", "--port", "8000")
    answer = gateway.chat("a")
    assert (answer.status, "in use by the deployment pinned" in answer.text) == (503, True)
    assert phases(harness) == {"a": "stopped", "pinned": "ready"}


def test_a_load_that_fails_is_told_and_not_repeated(harness, gateway):
    harness.run("--solo", "--on-demand", "-d", "-e", "FAKE_START_DELAY=1", "-e", "FAKE_EXIT_AT_START=0:3")
    for _ in range(2):
        assert "demo has failed" in gateway.chat().json["error"]["message"]
    assert harness.events("wanted") == []


def cluster_file(harness, mark="one", more=""):
    shared = f"recipe: ../demo.yaml, tp: 1, executor: local, options: {{host: {host(harness)}}}"
    path = f"PATH: '{FAKE_ENGINE}:/usr/bin:/bin'"
    return harness.write(
        "files/cluster.yaml",
        f"""\
deployments:
  main: {{{shared}, env: {{{path}, FAKE_MARK: {mark}}}}}
  rare: {{{shared}, env: {{{path}}}, on_demand: true, idle_timeout: 1h}}
aliases:
  coding: {{model: main, defaults: {{temperature: 0.6}}}}
{more}""",
    )


def host(harness):
    return "0.0.0.0" if harness.cluster.mode.has_namespaces else "127.0.0.1"


def actions(harness, *arguments):
    return {it["name"]: it["action"] for it in harness.report("apply", "-f", *arguments)["items"]}


@pytest.mark.usefixtures("needs_namespaces")
def test_apply_brings_about_what_the_file_says(harness, gateway):
    file = cluster_file(harness, more="  spare: rare")
    assert set(actions(harness, file, "--diff").values()) == {"create"}
    assert phases(harness) == {}
    harness.sparkd("apply", "-f", file)
    assert phases(harness) == {"main": "ready", "rare": "stopped"}
    assert harness.sparkd("apply", "-f", file).stdout == "The cluster is as the file says.\n"
    assert [gateway.chat(it).status for it in ("coding", "spare")] == [200, 200]

    cluster_file(harness, "two")
    assert "variable FAKE_MARK: one -> two" in harness.sparkd("apply", "-f", file, "--diff").stdout
    assert gateway.chat("coding").json["fake_mark"] == "one"
    assert actions(harness, file) == {"spare": "unlisted", "main": "update", "rare": "none", "coding": "none"}
    assert gateway.chat("coding").json["fake_mark"] == "two"
    file.write_text("aliases: {}")
    assert set(actions(harness, file, "--prune", "--yes").values()) == {"remove"}
    assert (phases(harness), gateway.models()) == ({}, {})


def test_a_file_with_a_fault_changes_nothing_and_one_failed_start_keeps_no_other_back(harness):
    for more, place in (("  x: {modle: main}", "cluster.yaml:6"), ("  x: {url: 'ftp://a'}", "cluster.yaml:6")):
        assert_explains(harness.sparkd("apply", "-f", cluster_file(harness, more=more), check=False), 2, place)
    assert phases(harness) == {}
    result = harness.sparkd(
        "apply", "-f", cluster_file(harness, "one, FAKE_EXIT_AT_START: '0:1'"), "--json", check=False
    )
    assert_explains(result, 1, "except for main")
    assert [it["name"] for it in json.loads(result.stdout)["items"] if it["failure"]] == ["main"]
    assert phases(harness) == {"main": "failed", "rare": "stopped"}


def test_prune_deletes_nothing_if_the_file_cannot_be_brought_about(harness):
    harness.run("--solo")
    file = cluster_file(harness, "one, FAKE_EXIT_AT_START: '0:1'")
    too_large = harness.write("files/large.yaml", file.read_text().replace("tp: 1", "tp: 3"))
    assert_explains(harness.sparkd("apply", "-f", too_large, "--prune", check=False), 1, "too few nodes")
    assert phases(harness) == {"demo": "ready"}
    assert_explains(harness.sparkd("apply", "-f", file, "--prune", "--yes", check=False), 1, "sparkd start demo")
    assert phases(harness)["demo"] == "stopped"
