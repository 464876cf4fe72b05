"""`sparkd selftest`, with the fake engine. test_real_engines.py has it serve a real model."""

import json
import re
import shutil
import signal
import socket

import pytest

from fake_spark import FakeSpark
from harness import FAKE_ENGINE, assert_explains, eventually
from lab import IMAGE
from lab.image import ENGINE_PREFIX
from mock_hub import FAKE_MODEL

pytestmark = pytest.mark.usefixtures("needs_own_docker")

SHIPPED_MODEL = "Qwen/Qwen2.5-0.5B-Instruct"
ENGINE = ("-v", f"{FAKE_ENGINE}:{ENGINE_PREFIX}/bin:ro")


def selftest(harness, *arguments):
    """Returns the exit status, each step's results, and the report."""
    file = harness.folder / "report.md"
    result = harness.sparkd("selftest", *arguments, "--output", file, "--json", check=False)
    steps = {}
    for step in json.loads(result.stdout)["steps"]:
        steps.setdefault(step["id"], []).append(step["result"])
    return result.returncode, {name: " ".join(results) for name, results in steps.items()}, file.read_text()


def assert_is_gone(harness):
    assert "sparkd-selftest" not in json.dumps([harness.report("status"), harness.report("job", "list")])
    assert [it for it in harness.containers("--all") if "selftest" in it] == []


def test_it_leaves_what_serves_alone_and_names_what_it_skips(harness):
    harness.run()
    serving = harness.processes()
    status, steps, report = selftest(harness, harness.recipe, *ENGINE)
    assert (status, harness.processes(), harness.status()["restarts"]) == (0, serving, 0), report
    assert [name for name, it in steps.items() if it == "passed"] == [
        "doctor",
        "model",
        "gateway",
        "recovery",
        "cleanup",
    ]
    assert [name for name, it in steps.items() if "skipped" in it] == ["nvml", "gpu", "rdma", "nccl"]
    assert "fake/model at TP=2" in report
    assert re.findall(rf"spark-\d|\d+\.\d+\.\d+\.\d+|demo|\b{socket.gethostname()}\b", report) == []
    assert_is_gone(harness)

    assert selftest(harness)[1]["model"] == "skipped"


def test_a_failure_is_reported_without_its_secret(harness):
    words = [
        "-e",
        "FAKE_EXIT_AT_START=1:3",
        "-e",
        "FAKE_LAST_WORDS=spark-2 refuses hunter22",
        "-e",
        "MY_TOKEN=hunter22",
    ]
    status, steps, report = selftest(harness, harness.recipe, *ENGINE, *words)
    assert (status, steps["model"], steps["recovery"], steps["cleanup"]) == (1, "failed", "skipped", "passed")
    assert "node-2 refuses ***" in report
    assert_is_gone(harness)


def test_ctrl_c_cleans_up_and_a_second_selftest_waits_its_turn(harness):
    words = ["selftest", harness.recipe, *ENGINE, "--output", harness.folder / "report.md"]
    with harness.start(*words, "-e", "FAKE_START_DELAY=600") as client:
        eventually(lambda: [it["phase"] for it in harness.report("status")["deployments"]] == ["starting"])
        assert_explains(harness.sparkd(*words, check=False), 1, "another self-test")
        client.send_signal(signal.SIGINT)
        assert re.search(r"recovery .* skipped .* interrupted\ncleanup .* passed", client.stdout.read())
    assert client.returncode == 1
    assert_is_gone(harness)


@pytest.fixture
def with_gpus(empty, tmp_path):
    """Two of the three nodes seem to have a GPU, which their containers then do without."""
    for node in empty.cluster.nodes[:2]:
        fake = FakeSpark(tmp_path / node.name)
        shutil.rmtree(fake.root / "sys/class/infiniband")
        fake.write("usr/bin/nvidia-ctk", "")
        fake.take_over(node)
    eventually(lambda: sum(it["gpus"] for it in empty.report("status")["nodes"]) == 2)
    shutil.copytree(FAKE_ENGINE, tmp_path / "bin")
    empty.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA GB10\n").chmod(0o755)
    empty.options = [
        "--image",
        IMAGE,
        "-o",
        "gpus=false",
        "-v",
        f"{tmp_path}/bin:{ENGINE_PREFIX}/bin:ro",
    ]
    yield empty
    for node in empty.cluster.nodes[:2]:
        node.agent.stop()


def test_the_shipped_model_must_answer_right_and_is_deleted_where_it_was_not(with_gpus):
    model = with_gpus.hub.add(FAKE_MODEL, SHIPPED_MODEL).put_in(with_gpus.cluster.nodes[1].hf_home)
    status, steps, report = selftest(with_gpus, *with_gpus.options, "-e", "FAKE_STREAMED_WORD=Paris")
    assert (steps["gpu"], steps["nvml"], steps["gateway"]) == ("passed passed", "passed passed skipped", "passed")
    assert (status, steps["nccl"]) == (1, "failed")
    assert "the NCCL probe needs a GPU in every rank" in report
    assert "a container sees the NVIDIA GB10" in report
    assert [model.folder(it.hf_home).exists() for it in with_gpus.cluster.nodes] == [False, True, False]
    assert_is_gone(with_gpus)

    (with_gpus.folder / "bin/nvidia-smi").unlink()
    _, steps, report = selftest(with_gpus, *with_gpus.options)
    assert (steps["gpu"], steps["model"], steps["gateway"]) == ("failed failed", "passed", "failed"), report
