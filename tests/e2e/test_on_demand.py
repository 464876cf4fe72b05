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
def bench(local):
    return local


@pytest.fixture
def spark(bench):
    """Makes the head look like a Spark whose available memory follows the memory fractions of the running engines."""
    bench.write("root/dev/nvidia0", "")
    bench.write("root/sys/bus/pci/devices/000f:01:00.0/device", "0x2e12")
    done = threading.Event()

    def follow():
        while not done.wait(0.02):
            with contextlib.suppress(OSError):
                commands = (Path(f"/proc/{it}/cmdline").read_text() for it in bench.processes())
                taken = sum(float(it) for it in re.findall(r"utilization\0([\d.]+)", "".join(commands)))
                bench.set_memory(120 << 10, int((0.97 - taken) * 120) << 10)

    with bench.memory_of_its_own(120 << 10), ThreadPoolExecutor() as pool:
        pool.submit(follow)
        yield
        done.set()


def run(bench, name, *options, fraction=0.6, check=True):
    own = ("--name", name, "--solo", "--node", "spark-1", "-e", f"FAKE_MARK={name}")
    return bench.run(*own, "-o", f"gpu_memory_utilization={fraction}", *options, check=check)


def phases(bench):
    return {it["name"]: it["phase"] for it in bench.cluster.status()["deployments"]}


def test_only_an_on_demand_model_is_started_by_a_request_and_it_unloads_when_idle(bench, gateway):
    bench.run("--solo")
    bench.sparkd("stop", "demo")
    assert gateway.chat().json["error"]["code"] == "model_down"
    bench.run("--solo")
    attempt = bench.status()["attempt"]
    assert "on_demand: false -> true" in bench.run("--solo", "--on-demand", "--idle-timeout", "2s").stderr
    assert bench.status()["attempt"] == attempt
    bench.await_phase("stopped")
    assert gateway.models() == {"demo": "asleep", "fake/model": "asleep"}
    assert gateway.chat("fake/model", stream=True, max_tokens=40, fake_pause_s=0.1).is_whole_stream
    bench.await_phase("stopped")
    assert [len(bench.events(it)) for it in ("idle", "wanted")] == [2, 1]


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
def test_a_run_or_a_request_evicts_only_what_is_in_the_way_of_its_memory(bench, gateway):
    run(bench, "small", "--on-demand", fraction=0.1)
    run(bench, "a", "--on-demand")
    eventually(lambda: bench.cluster.status()["nodes"][0]["memory_available_bytes"] < 40 << 30)
    assert "a is idle, and is unloaded" in run(bench, "b", "--on-demand").stderr
    eventually(lambda: bench.cluster.status()["nodes"][0]["memory_available_bytes"] < 40 << 30)
    assert gateway.chat("a").status == 200
    assert phases(bench) == {"a": "ready", "b": "stopped", "small": "ready"}


def test_a_model_that_cannot_be_loaded_says_why_and_evicts_nothing(bench, gateway):
    run(bench, "a", "--on-demand", "--port", "8000")
    run(bench, "pinned", "--port", "8000")
    answer = gateway.chat("a")
    assert (answer.status, "in use by the deployment pinned" in answer.text) == (503, True)
    assert phases(bench) == {"a": "stopped", "pinned": "ready"}


def test_a_load_that_fails_is_told_and_not_repeated(bench, gateway):
    bench.run("--solo", "--on-demand", "-d", "-e", "FAKE_START_DELAY=1", "-e", "FAKE_EXIT_AT_START=0:3")
    for _ in range(2):
        assert "demo has failed" in gateway.chat().json["error"]["message"]
    assert bench.events("wanted") == []


def cluster_file(bench, mark="one", more=""):
    shared = f"recipe: ../demo.yaml, tp: 1, executor: local, options: {{host: {host(bench)}}}"
    path = f"PATH: '{FAKE_ENGINE}:/usr/bin:/bin'"
    return bench.write(
        "files/cluster.yaml",
        f"""\
deployments:
  main: {{{shared}, env: {{{path}, FAKE_MARK: {mark}}}}}
  rare: {{{shared}, env: {{{path}}}, on_demand: true, idle_timeout: 1h}}
aliases:
  coding: {{model: main, defaults: {{temperature: 0.6}}}}
{more}""",
    )


def host(bench):
    return "0.0.0.0" if bench.cluster.mode.has_namespaces else "127.0.0.1"


def actions(bench, *arguments):
    return {it["name"]: it["action"] for it in bench.report("apply", "-f", *arguments)["items"]}


@pytest.mark.usefixtures("needs_namespaces")
def test_apply_brings_about_what_the_file_says(bench, gateway):
    file = cluster_file(bench, more="  spare: rare")
    assert set(actions(bench, file, "--diff").values()) == {"create"}
    assert phases(bench) == {}
    bench.sparkd("apply", "-f", file)
    assert phases(bench) == {"main": "ready", "rare": "stopped"}
    assert bench.sparkd("apply", "-f", file).stdout == "The cluster is as the file says.\n"
    assert [gateway.chat(it).status for it in ("coding", "spare")] == [200, 200]

    cluster_file(bench, "two")
    assert "variable FAKE_MARK: one -> two" in bench.sparkd("apply", "-f", file, "--diff").stdout
    assert gateway.chat("coding").json["fake_mark"] == "one"
    assert actions(bench, file) == {"spare": "unlisted", "main": "update", "rare": "none", "coding": "none"}
    assert gateway.chat("coding").json["fake_mark"] == "two"
    file.write_text("aliases: {}")
    assert set(actions(bench, file, "--prune", "--yes").values()) == {"remove"}
    assert (phases(bench), gateway.models()) == ({}, {})


def test_a_file_with_a_fault_changes_nothing_and_one_failed_start_keeps_no_other_back(bench):
    for more, place in (("  x: {modle: main}", "cluster.yaml:6"), ("  x: {url: 'ftp://a'}", "cluster.yaml:6")):
        assert_explains(bench.sparkd("apply", "-f", cluster_file(bench, more=more), check=False), 2, place)
    assert phases(bench) == {}
    result = bench.sparkd("apply", "-f", cluster_file(bench, "one, FAKE_EXIT_AT_START: '0:1'"), "--json", check=False)
    assert_explains(result, 1, "except for main")
    assert [it["name"] for it in json.loads(result.stdout)["items"] if it["failure"]] == ["main"]
    assert phases(bench) == {"main": "failed", "rare": "stopped"}


def test_prune_deletes_nothing_if_the_file_cannot_be_brought_about(bench):
    bench.run("--solo")
    file = cluster_file(bench, "one, FAKE_EXIT_AT_START: '0:1'")
    too_large = bench.write("files/large.yaml", file.read_text().replace("tp: 1", "tp: 3"))
    assert_explains(bench.sparkd("apply", "-f", too_large, "--prune", check=False), 1, "too few nodes")
    assert phases(bench) == {"demo": "ready"}
    assert_explains(bench.sparkd("apply", "-f", file, "--prune", "--yes", check=False), 1, "sparkd start demo")
    assert phases(bench)["demo"] == "stopped"
