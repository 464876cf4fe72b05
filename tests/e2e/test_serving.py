"""The main flow, with the fake engine."""

import json
import os
import signal
import subprocess
import uuid

import pytest

from harness import BINARY, NO_RESTARTS, assert_explains, eventually
from lab.commands import run


def test_run_stop_start_restart_and_remove(either):
    result = either.run("-e", "FAKE_CHILDREN=1", "-e", "FAKE_IGNORE_TERM=1")
    status = either.status()
    assert result.stdout == f"demo is ready at {status['endpoint']}\n"
    assert "rank 0 on spark-1" in result.stderr
    assert "rank 1 on spark-2" in result.stderr
    assert [(it["rank"], it["node"]) for it in status["ranks"]] == [(0, "spark-1"), (1, "spark-2")]
    assert either.complete().status == 200
    assert len(either.processes()) >= 6

    either.sparkd("stop", "demo")
    either.assert_nothing_runs()
    assert either.status()["phase"] == "stopped"

    either.sparkd("start", "demo")
    first = either.processes()
    either.sparkd("restart", "demo")
    assert either.complete().status == 200
    assert first.isdisjoint(either.processes())
    assert either.status()["restarts"] == 1

    either.sparkd("rm", "demo")
    assert either.cluster.status()["deployments"] == []
    assert not either.docker or either.containers("--all") == []
    assert [list((node.state_dir / "ranks").iterdir()) for node in either.cluster.nodes] == [[], []]
    events = [json.loads(line)["type"] for line in either.sparkd("events", "demo", "--json").stdout.splitlines()]
    assert " ".join(events).endswith(
        "run starting ready stop stopped start starting ready restart stopped starting ready remove stopped removed"
    )


def test_ready_means_that_a_completion_came_back(harness):
    gate = harness.cluster.folder / "gate"
    gate.mkdir(exist_ok=True)
    harness.run("-d", "-v", f"{gate}:{gate}", "-e", f"FAKE_COMPLETIONS_FAIL_UNTIL={gate}/open")
    eventually(lambda: "answers 500" in harness.status()["ranks"][0]["activity"])
    assert (harness.status()["phase"], harness.status()["endpoint"]) == ("starting", "")
    (gate / "open").touch()
    harness.await_phase("ready")


def test_a_model_that_only_transcribes_becomes_ready(local):
    local.run("-e", "FAKE_TRANSCRIBES=1")
    assert (local.status()["phase"], local.complete().status) == ("ready", 404)


def test_values_reach_every_rank_byte_for_byte(either):
    values = [
        "",
        " a  b ",
        "$HOME `id` $(id) 'q' \"q\" \\",
        "one\ntwo\n",
        "{port} {{x}}",
        os.fsdecode(b"\xff\xc3"),
        "end",
        "#",
    ]
    variables = {f"V{number}": value for number, value in enumerate(values)} | {"A_TOKEN": values[2] + values[5]}
    either.run(
        *(word for name, value in variables.items() for word in ("-e", f"{name}={value}")), "--", "--odd", *values
    )
    ranks = either.ranks()
    assert len(ranks) == 2
    for rank in ranks:
        start = rank["argv"].index("--odd") + 1
        assert rank["argv"][start : start + len(values)] == values
        assert {name: rank["environ"].get(name) for name in variables} == variables


def test_ranks_meet_over_the_fastest_link(harness, needs_own_docker):
    harness.run()
    for rank, node in zip(harness.ranks(), harness.cluster.nodes, strict=True):
        assert rank["environ"]["VLLM_HOST_IP"] == node.fabric_address
        assert rank["environ"]["GLOO_SOCKET_IFNAME"] == "fabric0"
        assert "NCCL_NET" not in rank["environ"]


@pytest.mark.usefixtures("needs_docker")
def test_a_quiet_rank_does_not_hold_back_the_log_of_another(harness):
    harness.run()
    harness.sparkd("exec", "demo", "--", "bash", "-c", "for it in {1..20000}; do echo line $it; done >/proc/1/fd/1")
    argv = ["timeout", "60", BINARY, "logs", "-f", "demo"]
    with subprocess.Popen(argv, env=harness.cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        assert any(line.endswith("] line 20000\n") for line in follower.stdout)
        follower.terminate()


def test_logs_follow_every_rank_until_it_ends(either):
    either.run()
    with subprocess.Popen(
        [BINARY, "logs", "-f", "demo"], env=either.cluster.env, stdout=subprocess.PIPE, text=True
    ) as follower:
        request = json.loads(either.complete().text)["id"]
        labels = set()
        while len(labels) < 2:
            line = follower.stdout.readline()
            assert line
            if request in line:
                labels.add(line.split("]")[0])
        assert labels == {"[rank 0 spark-1", "[rank 1 spark-2"}
        either.sparkd("stop", "demo")
        follower.communicate(timeout=30)
    assert follower.returncode == 0
    (line,) = either.sparkd("logs", "demo", "--rank", "1", "--tail", "1", "--json").stdout.splitlines()
    assert json.loads(line)["node"] == "spark-2"


def test_ctrl_c_only_detaches(harness):
    argv = [BINARY, "run", harness.recipe, *harness.options, "-e", "FAKE_START_DELAY=2"]
    with subprocess.Popen(argv, env=harness.cluster.env, stderr=subprocess.PIPE, text=True) as client:
        next(line for line in client.stderr if "rank 0" in line)
        client.send_signal(signal.SIGINT)
        assert "Detached" in client.stderr.read()
    harness.await_phase("ready")


def test_secrets_reach_the_engine_and_nothing_else(either):
    # The mark is random, because a model in a node's state folder has ordinary words in its vocabulary.
    mark = uuid.uuid4().hex
    arguments = [*NO_RESTARTS, "-e", f"HF_TOKEN=hf_{mark}", "--", "--api-key", f"key-{mark}"]
    shown = [either.run(*arguments), either.sparkd("plan", either.recipe, *arguments)]
    assert either.complete().status == 401
    assert either.complete(headers={"Authorization": f"Bearer key-{mark}"}).status == 200
    assert [rank["environ"]["HF_TOKEN"] for rank in either.ranks()] == [f"hf_{mark}"] * 2
    assert "--api-key ***" in either.sparkd("logs", "demo").stdout

    either.ask("/fake/exit?rank=0&status=1", {})
    either.await_phase("failed")
    shown += [either.sparkd(*words) for words in (["logs", "demo"], ["status"], ["status", "--json"], ["events"])]
    if either.docker:
        node = either.cluster.nodes[0]
        shown.append(node.docker("inspect", *node.docker("ps", "-aq", "--filter=label=sparkd.node").stdout.split()))
    texts = [it.stdout + it.stderr for it in shown] + [either.cluster.controller.log.read_text()]
    for node in either.cluster.nodes:
        # An engine's own log is the one file that may hold what the engine printed.
        files = [it for it in node.state_dir.rglob("*") if it.is_file() and it.name != "log"]
        assert [it for it in (*files, node.agent.log) if mark.encode() in it.read_bytes()] == []
    assert [text for text in texts if mark in text] == []


@pytest.mark.usefixtures("needs_docker")
def test_compile_caches_outlast_the_container(harness):
    count = harness.mod("count", 'echo run >> ~/.cache/vllm/"$TEST_MARK"')
    for _ in range(2):
        harness.run("--apply-mod", count, "-e", "FAKE_READ=/root/.cache/vllm/$TEST_MARK")
        files = [list(rank["files"].values()) for rank in harness.ranks()]
        harness.sparkd("rm", "demo")
    assert files == [["run\nrun\n"]] * 2


@pytest.mark.usefixtures("needs_docker")
def test_a_container_is_unprivileged_but_may_use_io_uring(harness):
    probe = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.syscall(425, 0, 0); print(ctypes.get_errno())"
    outside = run(["python3", "-c", probe]).stdout.strip()
    harness.run(
        "--apply-mod",
        harness.mod("probe", f"test $(python3 -c '{probe}') = {outside}; if unshare -U true; then exit 1; fi"),
    )
    assert "unshare failed: Operation not permitted" in harness.sparkd("logs", "demo").stdout


@pytest.mark.usefixtures("needs_docker")
def test_security_options_mean_what_they_do_to_docker_run(harness):
    rule = {"names": ["mknod", "mknodat"], "action": "SCMP_ACT_ERRNO"}
    profile = harness.write("profile.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    harness.run("--solo", "-o", f"security_opt=seccomp={profile}", "-o", "security_opt=systempaths=unconfined")
    said = harness.sparkd("exec", "demo", "--", "sh", "-c", "mkfifo /pipe; cat /proc/mounts")
    assert "Operation not permitted" in said.stderr
    assert " /proc/sys " not in said.stdout
    relative = harness.run("--solo", "-o", "security_opt=seccomp=no-such-profile.json", check=False)
    assert_explains(relative, 1, "/no-such-profile.json")
