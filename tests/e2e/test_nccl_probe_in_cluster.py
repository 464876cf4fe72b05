"""The NCCL probe in a cluster: before a start, and for `fabric test`."""

import pytest

from harness import Metrics, assert_explains, eventually
from lab.network import FABRIC
from nccl_libraries import VERSION, fake_libraries


@pytest.fixture
def with_nccl(sparks):
    sparks.options += ["-e", f"LD_LIBRARY_PATH={fake_libraries()}"]
    return sparks


def set_on_both(harness, attribute, value):
    for fake in harness.fakes:
        fake.write(f"sys/class/net/{FABRIC}/{attribute}", value)


def output_of_run(harness, *options):
    """Returns the output of `run`. The fake engine is held back until the agents have reported the NCCL probe."""
    gate = harness.folder / "gate"
    with harness.start(
        "run", harness.recipe, *harness.options, *options, "-e", f"FAKE_COMPLETIONS_FAIL_UNTIL={gate}"
    ) as client:
        try:
            eventually(lambda: harness.events("nccl-probe"))
        finally:
            gate.touch()
        shown = client.stdout.read()
    assert client.returncode == 0, shown
    return shown


def restart_is_probed(harness):
    harness.sparkd("restart", "demo")
    return "NCCL probe:" in harness.sparkd("logs", "demo").stdout


def test_a_start_is_probed_once_for_each_change(with_nccl):
    assert "NCCL probe has passed" in output_of_run(with_nccl)
    probe = with_nccl.status()["nccl_probe"]
    assert (probe["verdict"], probe["version"], probe["transport"]) == ("passed", VERSION, "IB")
    assert with_nccl.ranks()[1]["environ"]["NCCL_IB_HCA"] == "roce0"
    assert "NCCL_DEBUG_FILE" not in with_nccl.ranks()[1]["environ"]
    assert Metrics(with_nccl.cluster).value("sparkd_nccl_probe_ok", nodes="spark-1,spark-2") == 1

    with_nccl.cluster.kill_controller()
    with_nccl.cluster.start_controller()
    assert not restart_is_probed(with_nccl)
    set_on_both(with_nccl, "carrier_changes", 2)
    eventually(lambda: with_nccl.report("fabric")["nccl_probes"] == [])
    assert restart_is_probed(with_nccl)


def test_a_fabric_that_fails_costs_no_model_load(with_nccl):
    result = with_nccl.run("-e", "FAKE_FAULT=init:1", check=False)
    assert_explains(result, 1, "the NCCL probe has failed", "ibv_modify_qp failed with 110", "sparkd.nccl_probe=false")
    assert "fake" not in with_nccl.sparkd("logs", "demo").stdout.replace("fake-nccl", "")
    assert "ibv_modify_qp" in with_nccl.findings()["nccl-probe"]["evidence"]
    assert Metrics(with_nccl.cluster).value("sparkd_nccl_probe_ok") == 0
    with_nccl.run("-e", "FAKE_FAULT=init:1", "-o", "sparkd.nccl_probe=false")


def test_a_probe_that_cannot_run_only_warns_and_only_once(sparks):
    assert "the image has no libnccl.so.2" in output_of_run(sparks, "-e", "VLLM_NCCL_SO_PATH=/nowhere")
    assert not restart_is_probed(sparks)
    assert [it["severity"] for it in sparks.events("nccl-probe")] == ["warning"]


def test_a_slow_fabric_warns_at_a_start_and_fails_the_test(with_nccl):
    set_on_both(with_nccl, "speed", 4_000_000)
    eventually(lambda: with_nccl.sparkd("fabric").stdout.count("4000 Gb/s") == 2)
    assert "NCCL probe is slow" in output_of_run(with_nccl)
    assert restart_is_probed(with_nccl)
    assert_explains(with_nccl.sparkd("fabric", "test", "--nccl-only", check=False), 1, "is slow", "reboot of both ends")


def test_fabric_test_probes_a_recipe_or_beside_a_deployment(with_nccl):
    report = with_nccl.report("fabric", "test", with_nccl.recipe, *with_nccl.options)
    assert (report["passed"], report["nccl_probe"]["nodes"]) == (True, ["spark-1", "spark-2"])
    assert "apt install perftest" in report["links"][0]["note"] or report["links"][0]["rdma_bits_per_second"]
    assert with_nccl.report("job", "list")["jobs"] == []

    with_nccl.run("-e", "FAKE_FAULT=wrong:0", "--force")
    serving = with_nccl.processes()
    assert_explains(with_nccl.sparkd("fabric", "test", "--nccl-only", check=False), 1, "the all-reduce is wrong")
    assert "NCCL probe: failed" in with_nccl.sparkd("job", "logs", "nccl-probe").stdout
    assert with_nccl.processes() == serving


def test_nccl_on_sockets_is_an_event_a_finding_and_a_series(sparks):
    sparks.fakes[1].set_port("roce0", "state", "1: DOWN")
    eventually(lambda: not sparks.report("fabric")["network"]["rdma"])
    assert "NCCL uses TCP" in sparks.run("--force").stderr
    eventually(lambda: sparks.events("nccl-sockets"))
    assert "nccl-sockets" in sparks.findings()
    assert Metrics(sparks.cluster).value("sparkd_deployment_nccl_on_sockets") == 1
    sparks.run("--force", "-e", "NCCL_IB_DISABLE=1")
    assert not sparks.status()["nccl_on_sockets"]


def test_error_counters_that_grow_are_an_event(sparks):
    # The controller takes its baseline once a minute, and the last one may lack the counters of the fake hardware.
    sparks.cluster.kill_controller()
    sparks.cluster.start_controller()
    counts = iter(range(0, 10**9, 100))

    def link_errors():
        sparks.fakes[0].set_port("roce0", "hw_counters/out_of_sequence", next(counts))
        return sparks.events("link-errors")

    eventually(link_errors)
    assert "out_of_sequence +" in link_errors()[0]["message"]


@pytest.mark.usefixtures("needs_docker")
def test_the_nccl_probe_runs_in_a_bare_image(harness):
    command = '"$SPARKD_DIR/nccl-probe" $RANK $WORLD_SIZE $MASTER_ADDR $MASTER_PORT tag 4 60'
    libraries = ["-v", f"{fake_libraries()}:/nccl:ro", "-e", "LD_LIBRARY_PATH=/nccl"]
    result = harness.sparkd("job", "run", harness.recipe, *harness.options, *libraries, "--", "bash", "-c", command)
    assert result.stdout.count(f"NCCL probe: passed version={VERSION} transport=Socket") == 2
