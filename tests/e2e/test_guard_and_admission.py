"""The memory guard, and admission."""

import json
import re

import pytest

from fake_spark import FakeSpark
from harness import Metrics, assert_explains, eventually
from lab import IMAGE, memory_available

MIB = 1 << 20

# This script takes memory until no more MiB are available than its argument says, and keeps it so.
NEIGHBOUR = """
import sys, time
hoard = []
while len(hoard) < 1500:
    if int(open("/proc/meminfo").read().split("MemAvailable:")[1].split()[0]) >> 10 > int(sys.argv[1]):
        hoard.append(b"x" * (4 << 20))
    else:
        time.sleep(0.05)
time.sleep(600)
"""


def distant_floor():
    """Returns a floor in MiB. MemAvailable can read most of a GiB too low, as each CPU keeps a list of freed pages."""
    return memory_available() // MIB - 2000


@pytest.mark.alone
def test_the_guard_kills_a_hog_with_no_agent_and_two_kills_leave_it_failed(either):
    node = either.cluster.nodes[0]
    either.run("--solo", "-o", f"sparkd.memory_floor={distant_floor()}MB")
    eventually(lambda: either.cluster.status()["nodes"][0]["guard"]["watching"])
    node.kill_agent()
    either.ask("/fake/hog?mebibytes=6000", {})
    eventually(lambda: not either.processes(), 90)
    node.start_agent()
    failure = either.await_restart()
    assert (failure["kind"], failure["place"]) == ("guard", "rank 0 on spark-1")
    assert "the floor" in failure["cause"]

    either.ask("/fake/hog?mebibytes=6000", {})
    eventually(lambda: either.status()["phase"] == "failed", 90)
    assert "to protect the machine" in either.status()["reason"]
    assert re.search(r"memory-low .*\n.* failed .*the guard has killed", either.sparkd("events").stdout)
    assert Metrics(either.cluster).value("sparkd_guard_kills_total", node="spark-1") >= 2


@pytest.mark.usefixtures("needs_docker")
@pytest.mark.alone
def test_a_foreign_hog_is_named_and_spared_and_the_restart_waits_for_it(harness):
    node = harness.cluster.nodes[0]
    floor = distant_floor()
    harness.run("--solo", "-o", f"sparkd.memory_floor={floor}MB")
    hog = ("python3", "-c", NEIGHBOUR, str(floor - 200))
    node.docker("run", "--detach", "--name=neighbour", "--network=none", IMAGE, *hog)
    try:
        eventually(lambda: re.search("waiting for memory.*the container neighbour", harness.status()["reason"]), 90)
        assert "the container neighbour" in harness.report("why", "demo")["failures"][0]["cause"]
        assert harness.status()["restarts_left"] == 5
        assert node.docker("inspect", "--format={{.State.Running}}", "neighbour").stdout.strip() == "true"
    finally:
        node.docker("rm", "--force", "neighbour")
    harness.await_restart()


def test_heads_that_do_not_divide_are_refused_before_anything_stops(empty):
    model = empty.folder / "model"
    empty.write("model/config.json", json.dumps({"num_attention_heads": 9, "num_key_value_heads": 3}))
    empty.write("model/model.safetensors", "weights")
    empty.run("--no-fetch")
    serving = empty.processes()
    assert_explains(empty.run("-o", f"model={model}", check=False), 1, "9 attention heads", "--tp 1", "--force")
    doubts = empty.sparkd("plan", empty.recipe, *empty.options, "-o", f"model={model}").stderr
    assert [it in doubts for it in ("`run` refuses", "demo is running", "size is not known")] == [True, True, False]
    assert "size is not known" in empty.sparkd("plan", empty.recipe, *empty.options, "-o", "model=not/here").stderr
    assert "did you mean `demo`" in empty.sparkd("status", "demi", check=False).stderr
    assert "no events of `demi`" in empty.sparkd("events", "demi").stderr
    assert empty.processes() == serving
    assert "forced" in empty.run("-o", f"model={model}", "--force").stderr


@pytest.fixture
def spark(empty):
    """Gives the first node the hardware and the memory of a Spark."""
    fake = FakeSpark(empty.folder / "spark")
    (fake.root / "proc").unlink()
    fake.write("sys/bus/pci/devices/000f:01:00.0/device", "0x2e12")
    fake.write("proc/sys/vm/drop_caches", "")
    figures = {"MemTotal": 120, "MemFree": 10, "MemAvailable": 100, "Cached": 90}
    fake.write("proc/meminfo", "\n".join(f"{name}: {gibibytes << 20} kB" for name, gibibytes in figures.items()))
    fake.take_over(empty.cluster.nodes[0])
    yield fake
    empty.sparkd("rm", "--all")
    empty.cluster.nodes[0].agent.stop()


def test_a_spark_refuses_a_fraction_with_one_that_works_and_drops_its_page_cache(empty, spark):
    options = ["--solo", "--node", "spark-1", "--no-fetch"]
    result = empty.run(*options, "--gpu-mem", "0.9", check=False)
    assert_explains(result, 1, "108.0 GiB", "100.0 GiB of 120.0 GiB is available")
    assert empty.cluster.status()["deployments"] == []
    fraction = re.search(r"gpu_memory_utilization=([\d.]+\d)", result.stderr)[1]
    assert "if it fails" not in empty.run(*options, "--gpu-mem", fraction).stderr
    assert (spark.root / "proc/sys/vm/drop_caches").read_text() == "1"
