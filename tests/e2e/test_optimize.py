"""`sparkd optimize`, against an engine whose speed follows its settings. test_real_optimize.py has the real engine."""

import json
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gateway_client import Gateway
from harness import RECIPE, Harness, Metrics, assert_explains, eventually, new_cluster
from lab import memory_available

TUNABLE = Path(__file__).with_name("tunable_engine")
# A short budget makes each trial's load last a second.
OPTIMIZE = ("optimize", "demo", "--name=o", "--budget=4m")


def served(cluster, folder, *options, docker=False):
    harness = Harness(cluster, folder, docker, TUNABLE)
    harness.write("demo.yaml", RECIPE.replace("tensor_parallel: 2", "tensor_parallel: 1"))
    harness.run("-e", "TOKEN_S=0.004", *options)
    return harness


def optimize(harness, *options, objective="throughput", check=True):
    """The shared cluster's history has other tests' requests, so the load is a profile's."""
    return harness.cluster.sparkd(*OPTIMIZE, "--for", objective, "--profile=chat", *options, check=check, timeout=300)


def result_of(harness):
    return harness.report("optimize", "show", "o")["optimization"]


def states(harness):
    return [it["state"] for it in result_of(harness)["trials"]]


def assert_serves_as_before(harness, revision=1):
    (deployment,) = harness.cluster.status()["deployments"]
    assert (deployment["name"], deployment["phase"], deployment["revision"]) == ("demo", "ready", revision)
    assert harness.report("job", "list")["jobs"] == []
    assert harness.complete().status == 200


@pytest.fixture
def unused_cluster(choice, request):
    """A cluster whose gateway has seen no request."""
    request.getfixturevalue("fake_model")
    with new_cluster(choice.mode, 1) as cluster:
        yield cluster


def test_the_owners_own_load_finds_a_limit_that_is_too_low_and_rollback_undoes_the_change(unused_cluster, tmp_path):
    cluster, gateway = unused_cluster, Gateway(unused_cluster)
    harness = served(cluster, tmp_path, "--", "--max-num-seqs", "1", "--no-enable-prefix-caching")

    def client(number):
        for turn in range(4):
            messages = [
                {"role": "system", "content": "Be brief. " * 200},
                {"role": "user", "content": f"{number} {turn}"},
            ]
            assert gateway.chat(messages=messages, max_tokens=40).status == 200

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))
    plan = ("optimize", "demo", "--for=throughput", "--dry-run")
    eventually(lambda: harness.report(*plan)["optimization"]["load"]["history_requests"] == 16)
    planned = harness.report(*plan)["optimization"]
    load = planned["load"]
    assert (load["profile"], load["concurrency"], load["reply_tokens"]) == (None, 4, 40)
    assert 0.7 < load["shared_tokens"] / load["prompt_tokens"] < 1
    assert {it["key"]: it["values"] for it in planned["candidates"]}["enable_prefix_caching"] == ["true"]

    keep = "--keep=enable-prefix-caching,max_num_batched_tokens"
    done = cluster.sparkd(*OPTIMIZE, "--for=throughput", "--apply", keep, timeout=300)
    assert "demo is away meanwhile" in done.stderr
    assert "sparkd set demo -o max_num_seqs=4\n" in done.stdout
    assert "█" in done.stdout
    result = result_of(harness)
    assert (result["verdict"], result["ratio"] > 2, result["applied_revision"]) == ("better", True, 2)
    assert [it["failed"] for it in result["trials"][1]["checks"]] == [0] * 7
    assert_serves_as_before(harness, revision=2)
    assert "would not change" in harness.sparkd(*shlex.split(result["command"])[1:], "--dry-run").stdout
    assert Metrics(cluster).value("sparkd_experiments", kind="optimize", phase="succeeded") == 1

    assert "Nothing better was found" in harness.sparkd(*plan[:3], "--budget=4m", keep).stdout
    harness.sparkd("rollback", "demo")
    assert_serves_as_before(harness)


def test_faster_settings_that_damage_answers_or_crash_are_ruled_out_with_the_reason(cluster, tmp_path):
    harness = served(cluster, tmp_path)
    done = optimize(harness, "--apply", "--try", "env.DEFECT=tools,leak,loop,crash", "--keep=max_num_batched_tokens")
    assert states(harness) == ["passed", "rejected", "rejected", "rejected", "failed"]
    trials = result_of(harness)["trials"]
    assert trials[1]["score"] > trials[0]["score"]
    for reason in (
        "env.DEFECT=tools was rejected by the quality gate: tool arguments: 12 of 12 failed, against 0",
        "env.DEFECT=leak was rejected by the quality gate: special tokens: 4 of ",
        "env.DEFECT=loop was rejected by the quality gate: loops: 4 of 26 failed",
        "env.DEFECT=crash failed: ",
        "Nothing better was found",
    ):
        assert reason in done.stdout
    assert_serves_as_before(harness)


def test_a_faster_loader_is_found_and_only_offered(cluster, tmp_path):
    harness = served(cluster, tmp_path, "-e", "START_S=3")
    done = optimize(harness, "--clients=2", objective="start")
    assert "sparkd set demo -o safetensors_load_strategy=prefetch\n" in done.stdout
    assert "demo still has its earlier ones" in done.stdout
    assert_serves_as_before(harness)


@pytest.mark.usefixtures("needs_namespaces")
def test_replicas_are_tried_against_tensor_parallelism_and_rollback_joins_them_again(cluster, tmp_path):
    harness = served(cluster, tmp_path, "--tp=2", "-o", "max_num_seqs=1")
    optimize(harness, "--apply", "--clients=4", "--keep=max_num_seqs,max_num_batched_tokens")
    assert result_of(harness)["settings"] == {"tensor_parallel": "1", "sparkd.replicas": "2"}

    def layout():
        return sorted([rank["node"] for rank in it["ranks"]] for it in cluster.status()["deployments"])

    assert layout() == [["spark-1"], ["spark-2"]]
    harness.sparkd("rollback", "demo")
    eventually(lambda: layout() == [["spark-1", "spark-2"]])
    assert harness.complete().status == 200


def hold_second_trial(harness):
    """Begins an optimization, and returns once its first change is under a load that waits for the returned file."""
    hold = harness.write("hold", "")
    optimize(harness, "--detach", "--apply", "--clients=2", f"--try=env.HOLD={hold}", "--keep=max_num_batched_tokens")

    def is_held():
        jobs = harness.report("job", "list")["jobs"]
        return states(harness) == ["passed", "running"] and [it["phase"] for it in jobs] == ["running"]

    eventually(
        lambda: len(states(harness)) == 2
        and len(harness.report("bench", "show", "o")["variants"][1]["setup"] or []) > 0,
        60,
    )
    eventually(is_held, 60)
    return hold


def test_nothing_reaches_a_trial_or_starts_the_deployment_and_a_stop_brings_it_back(cluster, tmp_path, gateway):
    harness = served(cluster, tmp_path, "--on-demand")
    endpoint = harness.status()["endpoint"]
    hold = hold_second_trial(harness)
    for model in ("demo", "fake/model"):
        answer = gateway.chat(model)
        assert (answer.status, "sparkd optimize stop o" in answer.text) == (503, True)
    assert gateway.chat("o.engine").status == 404
    assert endpoint not in [it["endpoint"] for it in cluster.status()["deployments"]]
    assert harness.status()["reason_code"] == "optimizing"
    for command in (["start", "demo"], ["set", "demo", "-e", "A=1"], ["profile", "save", "p"]):
        assert_explains(harness.sparkd(*command, check=False), 1, "demo is away", "sparkd optimize stop o")
    assert_explains(harness.sparkd("optimize", "demo", "--for=start", check=False), 1, "already being optimized")

    with harness.start("optimize", "wait", "o") as client:
        client.stdout.readline()
        client.send_signal(signal.SIGINT)
        assert "brings the deployment back" in client.communicate(timeout=30)[0]
    cluster.kill_controller()
    cluster.start_controller()
    harness.sparkd("optimize", "stop", "o")
    assert_serves_as_before(harness)
    first = result_of(harness)["trials"][0]

    hold.unlink()
    cluster.sparkd("optimize", "resume", "o", timeout=300)
    assert result_of(harness)["trials"][0] == first
    assert states(harness)[1] in ("passed", "dropped")


@pytest.mark.parametrize(("stopped", "phase"), [("o.engine", "ready"), ("demo", "stopped"), ("--all", "stopped")])
def test_a_stop_of_the_trial_brings_the_deployment_back_and_its_own_stop_is_obeyed(cluster, tmp_path, stopped, phase):
    harness = served(cluster, tmp_path)
    hold_second_trial(harness)
    harness.sparkd("stop", stopped)
    assert_explains(harness.sparkd("optimize", "wait", "o", check=False), 1, "o was stopped")
    assert [(it["name"], it["phase"]) for it in cluster.status()["deployments"]] == [("demo", phase)]
    harness.sparkd("start", "demo")
    assert_serves_as_before(harness)
    harness.sparkd("set", "demo", "--on-demand")
    assert_explains(harness.sparkd("optimize", "resume", "o", "-d", check=False), 1, "demo has been changed")


def test_a_trial_that_never_ends_is_cut_at_the_budget(cluster, tmp_path):
    harness = served(cluster, tmp_path, "-e", f"HOLD={tmp_path / 'hold'}")
    harness.write("hold", "")
    done = optimize(harness, "--budget=30s", "--try=env.A=1")
    assert "The budget ended" in done.stdout
    assert states(harness) == ["cut"]
    assert_serves_as_before(harness)


@pytest.mark.usefixtures("needs_own_docker")
def test_a_power_cut_ends_the_search_and_the_deployment_returns(harness, reboot):
    harness.options = (
        Harness(harness.cluster, harness.folder, docker=True, programs=TUNABLE).options + harness.options[-2:]
    )
    harness.run("-e", "TOKEN_S=0.004", "-v", f"{harness.folder}:{harness.folder}")
    hold_second_trial(harness)
    reboot(clean=False)
    ended = harness.cluster.sparkd("optimize", "wait", "o", check=False, timeout=200)
    assert_explains(ended, 1, "a node rebooted during the trial of env.HOLD=", "without those settings")
    assert states(harness) == ["passed", "failed"]
    assert_serves_as_before(harness)


@pytest.mark.alone
def test_settings_that_the_guard_has_to_end_are_ruled_out(cluster, tmp_path):
    harness = served(cluster, tmp_path, "-o", f"sparkd.memory_floor={(memory_available() >> 20) - 2000}MB")
    optimize(harness, "--clients=1", "--try=env.DEFECT=hog", "--keep=max_num_batched_tokens")
    assert states(harness) == ["passed", "failed"]
    assert "the floor" in result_of(harness)["trials"][1]["reason"]
    assert_serves_as_before(harness)


def test_what_cannot_work_is_refused_before_anything_stops(cluster, tmp_path):
    harness = served(cluster, tmp_path, "-e", "START_S=1")
    serving = harness.processes()
    for options, phrases in (
        (["--for=sped"], ["give throughput, latency or start"]),
        (["--profile=chit"], ["did you mean `chat`"]),
        (["--keep=max_num_seq"], ["did you mean `max_num_seqs`"]),
        (["--try=max_num_seq=1,2"], ["has no effect", "did you mean `max_num_seqs`"]),
        (["--try=max_num_seqs"], ["KEY=A,B", "--try"]),
        (["--try=tensor_parallel=1"], ["no value of `tensor_parallel` changes"]),
        (["--try=tensor_parallel=64"], ["it needs 64 nodes"]),
        (["--try=env.HF_TOKEN=a"], ["is a secret"]),
        (["--try=max_num_seqs=2", "--keep=max-num-seqs"], ["given to --keep too"]),
        (["--try=max_num_seqs=2", "--budget=5s"], ["give --budget 1m or more"]),
    ):
        assert_explains(optimize(harness, *options, check=False), 2, *phrases)
    assert_explains(harness.sparkd("optimize", "demi", "--for=start", check=False), 2, "did you mean demo")
    assert harness.processes() == serving
    assert json.loads(harness.sparkd("optimize", "list", "--json").stdout)["experiments"] == []
