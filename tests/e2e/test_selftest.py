"""`sparkd selftest`, with the fake engine. test_real_engines.py has it serve a real model."""

import contextlib
import json
import re
import shutil
import signal
import socket

import pytest

from docker_relay import relay, without_devices
from fake_spark import FakeSpark
from harness import FAKE_ENGINE, RECIPE, assert_explains, eventually
from lab import IMAGE
from lab.image import ENGINE_PREFIX
from mock_hub import FAKE_MODEL
from nccl_libraries import fake_libraries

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


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGHUP])
def test_an_interruption_cleans_up_and_a_second_selftest_waits_its_turn(harness, interruption):
    words = ["selftest", harness.recipe, *ENGINE, "--output", harness.folder / "report.md"]
    with harness.start(*words, "-e", "FAKE_START_DELAY=600") as client:
        eventually(lambda: [it["phase"] for it in harness.report("status")["deployments"]] == ["starting"])
        assert_explains(harness.sparkd(*words, check=False), 1, "another self-test")
        client.send_signal(interruption)
        assert re.search(r"recovery .* skipped .* interrupted\ncleanup .* passed", client.stdout.read())
    assert client.returncode == 1
    assert_is_gone(harness)


def test_different_images_of_one_name_stay_as_they_are(harness):
    def images():
        return [it.docker("images", "--quiet", "own-build").stdout for it in harness.cluster.nodes]

    for node in harness.cluster.nodes:
        container = node.docker("create", IMAGE).stdout.strip()
        node.docker("commit", f"--change=ENV BUILT_ON={node.name}", container, "own-build")
        node.docker("rm", container)
    before = images()
    status, steps, report = selftest(harness, harness.recipe, *ENGINE, "--image", "own-build")
    assert (status, steps["doctor"], steps["model"], images()) == (0, "passed", "skipped", before), report
    assert "different images called own-build" in report
    for node in harness.cluster.nodes:
        node.docker("rmi", "own-build")


def test_the_stock_image_does_not_get_the_name_of_the_owners_build(harness):
    stock = "eugr/spark-vllm:latest"
    recipe = harness.write("stock.yaml", RECIPE + "recipe_version: 1\n")
    for node in harness.cluster.nodes:
        node.docker("rmi", "--force", "vllm-node", check=False)
        node.docker("tag", IMAGE, stock)
    _, steps, report = selftest(harness, recipe, *ENGINE, "--image", "vllm-node")
    assert steps["model"] == "passed", report
    for node in harness.cluster.nodes:
        assert node.docker("images", "--quiet", "vllm-node").stdout == ""
        node.docker("rmi", stock)


@pytest.fixture
def with_gpus(empty, tmp_path):
    """Two of the three nodes seem to have a GPU, which their containers then do without."""
    shutil.copytree(FAKE_ENGINE, tmp_path / "bin")
    empty.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA GB10\n").chmod(0o755)
    empty.options = ["--image", IMAGE, "-v", f"{tmp_path}/bin:{ENGINE_PREFIX}/bin:ro"]
    empty.options += ["-v", f"{fake_libraries()}:/nccl:ro", "-e", "LD_LIBRARY_PATH=/nccl"]
    with contextlib.ExitStack() as relays:
        for node in empty.cluster.nodes[:2]:
            fake = FakeSpark(tmp_path / node.name)
            shutil.rmtree(fake.root / "sys/class/infiniband")
            fake.write("usr/bin/nvidia-ctk", "")
            fake.take_over(node, DOCKER_HOST=relays.enter_context(relay(node, request=without_devices)))
        eventually(lambda: sum(it["gpus"] for it in empty.report("status")["nodes"]) == 2)
        yield empty


def test_the_shipped_model_must_answer_right_and_is_deleted_where_it_was_not(with_gpus):
    model = with_gpus.hub.add(FAKE_MODEL, SHIPPED_MODEL).put_in(with_gpus.cluster.nodes[1].hf_home)
    status, steps, report = selftest(with_gpus, *with_gpus.options, "-e", "FAKE_STREAMED_WORD=Paris")
    assert (steps["gpu"], steps["nvml"], steps["gateway"]) == ("passed passed", "passed passed skipped", "passed")
    assert (status, steps["nccl"]) == (0, "passed"), report
    assert "a container sees the NVIDIA GB10" in report
    assert [model.folder(it.hf_home).exists() for it in with_gpus.cluster.nodes] == [False, True, False]
    assert_is_gone(with_gpus)

    status, steps, report = selftest(with_gpus, *with_gpus.options, "-e", "FAKE_FAULT=wrong:0")
    assert (status, steps["nccl"]) == (1, "failed")
    assert "the all-reduce is wrong" in report

    (with_gpus.folder / "bin/nvidia-smi").unlink()
    _, steps, report = selftest(with_gpus, *with_gpus.options)
    assert (steps["gpu"], steps["model"], steps["gateway"]) == ("failed failed", "passed", "failed"), report
