"""Faults that sparkd heals, and slowness that it must not take for one."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from docker_relay import relay
from harness import Metrics, assert_explains, eventually
from lab import wait_until

# This gives a tenth of the usual limits: a probe each second, and a hang after 4 s with evidence or 30 s without.
QUICK = ("-o", "sparkd.hang_timeout_s=30")


def assert_left_alone(harness, seconds):
    before = harness.processes()
    assert not wait_until(lambda: harness.status()["phase"] != "ready", seconds)
    assert (harness.processes(), harness.status()["restarts"]) == (before, 0)


def event_types(harness):
    return [it.split()[3] for it in harness.sparkd("events", "demo").stdout.splitlines()]


@contextlib.contextmanager
def cut(node, link):
    node.run(["ip", "link", "set", link, "down"])
    try:
        yield
    finally:
        node.run(["ip", "link", "set", link, "up"])


def test_a_killed_rank_is_restarted_without_running_its_mod_again(either):
    mod = either.mod("fetch", 'echo -n once >> "$WORKSPACE_DIR/note"')
    either.run("--apply-mod", mod, "-e", "FAKE_READ=note")
    old = either.processes()
    os.kill(either.rank_process(1), signal.SIGKILL)
    failure = either.await_restart()
    assert (failure["kind"], failure["place"]) == ("crash", "rank 1 on spark-2")
    assert "SIGKILL" in either.sparkd("why", "demo").stdout
    assert not old & either.processes()
    assert [list(rank["files"].values()) for rank in either.ranks()] == [["once"]] * 2
    assert "[rank 1 spark-2] sparkd: applying mod fetch" in either.sparkd("logs", "demo", "--failed").stdout
    now = Metrics(either.cluster)
    assert now.value("sparkd_deployment_restarts_total", cause="crash") == 1
    assert now.value("sparkd_deployment_restarts_left") == 4


def test_a_spent_budget_leaves_a_deployment_failed_even_for_the_next_controller(harness):
    harness.run("-o", "sparkd.max_restarts=1")
    os.kill(harness.rank_process(0), signal.SIGKILL)
    harness.await_restart()
    harness.cluster.kill_controller()
    harness.cluster.start_controller()
    os.kill(harness.rank_process(0), signal.SIGKILL)
    harness.await_phase("failed")
    assert "budget of 1 restart is spent" in harness.status()["reason"]
    harness.sparkd("start", "demo")
    assert harness.status()["restarts_left"] == 1


@pytest.mark.parametrize("busy", [False, True])
def test_a_frozen_rank_is_restarted(either, busy):
    either.run(*QUICK)
    with ThreadPoolExecutor() as pool:
        os.kill(either.rank_process(1), signal.SIGSTOP)
        if busy:
            pool.submit(either.complete)
            either.ask("/fake/work?kind=spin&seconds=600", {})
        failure = either.await_restart()
    assert (failure["kind"], failure["place"]) == ("hang", "rank 1 on spark-2")
    assert "frozen" in failure["cause"]


@pytest.mark.usefixtures("needs_docker")
def test_a_container_that_docker_calls_paused_counts_as_frozen(harness):
    """Docker's reply is altered instead of running `docker pause`, so that the tests freeze no cgroup of their host."""
    node = harness.cluster.nodes[1]
    with relay(node, reply=lambda it: it.replace(b'"Paused":false', b'"Paused":true ')) as docker:
        node.agent.stop()
        node.start_agent(env={"DOCKER_HOST": docker})
        harness.run(*QUICK)
        harness.ask("/fake/work?kind=spin&seconds=600", {})
        failure = harness.await_restart()
        harness.sparkd("rm", "demo")
    assert (failure["place"], "frozen" in failure["cause"]) == ("rank 1 on spark-2", True)


def test_an_error_of_docker_is_cleared_though_only_some_requests_are_answered_again(harness, needs_own_docker):
    node, unanswered = harness.cluster.nodes[1], [b"/containers/sparkd-demo", b"/images/"]

    def drop(request):
        if any(it in request for it in unanswered):
            raise OSError
        return request

    def complains():
        return "Docker does not answer" in harness.sparkd("status", "demo").stdout

    harness.run()
    with relay(node, request=drop) as docker:
        node.agent.stop()
        node.start_agent(env={"DOCKER_HOST": docker})
        eventually(complains, 60)
        del unanswered[0]
        eventually(lambda: not complains(), 60)
        unanswered.clear()
        assert harness.status()["restarts"] == 0
        harness.sparkd("rm", "demo")


# Beside the other lanes, a spinning engine can get so little of a processor that it seems to rest.
@pytest.mark.parametrize("kind", [pytest.param("spin", marks=pytest.mark.alone), "compile"])
def test_a_long_prefill_or_compile_survives(harness, kind):
    for node in harness.cluster.nodes:
        (node.home / ".triton").mkdir(exist_ok=True)
    try:
        harness.run(*QUICK)
        harness.ask(f"/fake/work?kind={kind}&seconds=18", {})
        assert_left_alone(harness, 18)
        assert harness.complete().status == 200
    finally:
        harness.sparkd("rm", "demo")
        for node in harness.cluster.nodes:
            shutil.rmtree(node.home / ".triton")


def test_an_engine_that_was_put_to_sleep_is_left_alone(local):
    local.run(*QUICK, "--", "--enable-sleep-mode")
    local.ask("/sleep", {})
    assert_left_alone(local, 12)


def test_a_flood_of_one_warning_is_no_progress_and_is_kept_within_limits(either):
    either.run("-o", "sparkd.hang_timeout_s=10")
    either.ask("/fake/work?kind=flood&seconds=600", {})
    failure = either.await_restart(timeout_s=120)
    assert failure["kind"] == "hang"
    kept = either.cluster.nodes[0].state_dir / "failures" / failure["attempt"] / "log"
    assert 0.5 < kept.stat().st_size / 2**20 < 1.1


def test_a_recipe_can_choose_a_warning(harness):
    harness.run(*QUICK, "-o", "sparkd.on_hang=warn")
    worker = harness.rank_process(1)
    os.kill(worker, signal.SIGSTOP)
    eventually(lambda: harness.status()["hung"])
    assert Metrics(harness.cluster).value("sparkd_deployment_hung") == 1
    os.kill(worker, signal.SIGCONT)
    eventually(lambda: not harness.status()["hung"])
    assert (event_types(harness)[-2:], harness.rank_process(1)) == (["hung", "recovered"], worker)


def test_a_stuck_start_is_ended_and_not_retried(harness):
    result = harness.run("-o", "sparkd.hang_timeout_s=5", "-e", "FAKE_START_DELAY=600", check=False)
    assert_explains(result, 1, "the start is stuck", "Starting to load model")
    told = harness.sparkd("why", "demo").stdout
    assert "never been ready" in told and told.count(" in pass_time\n") == 2
    harness.assert_nothing_runs()


def test_running_out_of_memory_with_cold_caches_is_tried_once_more(harness):
    for node in harness.cluster.nodes:
        shutil.rmtree(node.state_dir / "caches/.triton", ignore_errors=True)
    mod = harness.mod("compiles", "mkdir -p ~/.triton; touch ~/.triton/kernel")
    words = "FAKE_LAST_WORDS=torch.OutOfMemoryError: CUDA out of memory."
    result = harness.run("--apply-mod", mod, "-e", "FAKE_EXIT_AT_START=1:1", "-e", words, check=False)
    assert_explains(result, 1, "tried again", "the GPU ran out of memory", "lower gpu_memory_utilization")
    assert [it["signature"] for it in harness.report("why", "demo")["failures"]] == ["gpu-memory"] * 2


def test_a_restart_waits_for_its_port_and_names_who_has_it(harness):
    harness.run()
    head, worker = harness.cluster.nodes
    port = harness.status()["endpoint"].rsplit(":", 1)[1]
    worker.kill_agent()
    os.kill(harness.rank_process(0), signal.SIGKILL)
    eventually(lambda: "waits for spark-2 to come back" in harness.status()["reason"])
    hold = f"import socket, sys; s = socket.create_server(('127.0.0.1', {port})); print(flush=True); sys.stdin.read()"
    with head.popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        worker.start_agent()
        eventually(lambda: f"pid {holder.pid}" in harness.status()["reason"])
        assert harness.status()["restarts_left"] == 5
    harness.await_restart()


@pytest.mark.usefixtures("needs_own_docker")
def test_a_deployment_comes_back_after_docker_is_restarted(harness):
    harness.run()
    harness.cluster.nodes[1].stop_docker()
    harness.cluster.nodes[1].start_docker()
    assert harness.await_restart()["place"] == "rank 1 on spark-2"


@pytest.mark.usefixtures("needs_namespaces")
def test_losing_only_the_control_link_stops_nothing(harness):
    harness.run(*QUICK)
    with cut(harness.cluster.nodes[1], "mgmt0"):
        eventually(lambda: "offline" in harness.status()["reason"])
        assert_left_alone(harness, 8)
        assert harness.complete().status == 200
    harness.cluster.nodes[1].wait_online()
    assert_left_alone(harness, 3)


@pytest.mark.usefixtures("needs_namespaces")
def test_a_short_cut_of_the_fabric_is_sat_out_and_a_long_one_is_healed(harness):
    harness.run("-o", "sparkd.hang_timeout_s=90")
    with cut(harness.cluster.nodes[1], "fabric0"):
        assert_left_alone(harness, 15 * 90 / 300)
    assert harness.complete().status == 200
    with cut(harness.cluster.nodes[1], "fabric0"):
        eventually(lambda: harness.report("why", "demo")["failures"], 60)
    assert "every rank is idle" in harness.await_restart(timeout_s=120)["cause"]


@pytest.mark.usefixtures("needs_own_docker")
def test_a_deployment_returns_after_a_reboot_of_everything_but_not_after_two_freezes(harness, reboot):
    harness.run()
    reboot(clean=True)
    assert harness.await_restart(1)["kind"] == "reboot"
    reboot(clean=False)
    assert harness.await_restart(2)["kind"] == "unclean_reboot"
    reboot(clean=False)
    harness.await_phase("failed")
    assert "to protect the machine" in harness.status()["reason"]
    assert "gave-up" in event_types(harness)


@pytest.mark.usefixtures("needs_own_docker")
def test_an_update_that_a_power_cut_ends_says_what_returns(harness, reboot):
    harness.run()
    with harness.start("run", harness.recipe, *harness.options, "-e", "FAKE_START_DELAY=600") as client:
        eventually(
            lambda: (it := harness.status())["revision"] == 2 and it["phase"] == "starting" and not it["endpoint"]
        )
        reboot(clean=False, returning=1)
        assert "the revision that served last returns once the nodes are back" in client.communicate(timeout=90)[0]
    reboot(clean=True)
    eventually(lambda: (it := harness.status())["revision"] == 1 and it["phase"] == "ready", 60)


@pytest.fixture
def small_disks(harness):
    """Puts the state of the controller and of the second agent on 8 MiB each. The earlier state returns afterwards."""
    cluster = harness.cluster
    folders = [cluster.controller_dir, cluster.nodes[1].state_dir]
    cluster.controller.stop()
    cluster.nodes[1].agent.stop()
    with contextlib.ExitStack() as undo:
        for number, folder in enumerate(folders):
            ignored = shutil.ignore_patterns("*.sock", "caches", "failures", "blobs")
            copy = shutil.copytree(folder, harness.folder / str(number), ignore=ignored)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
            undo.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
            shutil.copytree(copy, folder, dirs_exist_ok=True)
        undo.callback(cluster.controller.stop)
        undo.callback(cluster.nodes[1].agent.stop)
        cluster.reset()
        undo.callback(harness.sparkd, "rm", "--all")
        yield folders


@pytest.mark.usefixtures("needs_own_docker")
def test_a_full_state_disk_stops_nothing_and_only_delays_a_restart(harness, small_disks):
    harness.run(*QUICK)
    for folder in small_disks:
        with pytest.raises(OSError, match="No space"):
            (folder / "filler").write_bytes(bytes(9 << 20))
    assert_left_alone(harness, 3)
    os.kill(harness.rank_process(0), signal.SIGKILL)
    eventually(lambda: "No space" in harness.status()["reason"])
    assert (harness.status()["phase"], harness.status()["restarts_left"]) == ("restarting", 5)
    for folder in small_disks:
        (folder / "filler").unlink()
    harness.await_restart()


@pytest.mark.usefixtures("needs_own_docker")
def test_the_heads_full_disk_is_named(harness, small_disks):
    harness.run(*QUICK)
    filler = small_disks[0] / "filler"
    os.kill(harness.rank_process(0), signal.SIGKILL)
    harness.await_restart()
    # The second round takes the room that the controller gives up in the first.
    for number in range(2):
        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        harness.sparkd("key", "create", f"key{number}", check=False)
    os.kill(harness.rank_process(0), signal.SIGKILL)
    eventually(lambda: "disk" in harness.status()["reason"])
    assert str(small_disks[0]) in harness.status()["reason"]
    assert "disk" in harness.findings()["database"]["message"]
    filler.unlink()
    eventually(lambda: (harness.status()["phase"], harness.status()["restarts"]) == ("ready", 2), 60)
    assert "database" not in harness.findings()
