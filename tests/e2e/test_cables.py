"""Discovery, `fabric setup` and the link tests, over veth pairs between network namespaces."""

import configparser
import json
import os
import sysconfig

import pytest

from fake_spark import FAKE_PERFTEST
from harness import Harness, Metrics, assert_explains, eventually, new_cluster, or_skip
from lab import Mode
from lab.commands import run
from lab.network import FABRIC
from lab.packages import debian_files

pytestmark = pytest.mark.usefixtures("needs_namespaces")

NETPLAN_FILE = "etc/netplan/60-sparkd-fabric.yaml"
# These findings describe the machine that runs the tests, and not the lab's links.
UNRELATED = {"no-gpu", "docker", "disk", "earlyoom", "other-boot", "guard", "cache-owner"}


def ip(node, words):
    node.run(["ip", *words.split()])


def cables(harness):
    """Returns the cables that neighbor discovery has confirmed."""
    ends = (it["ports"] for it in harness.report("fabric")["cables"] if it["confirmed"])
    return sorted(sorted(f"{port['node']}:{port['interfaces'][0]['name']}" for port in ports) for ports in ends)


def findings(harness, *arguments):
    return {key: it for key, it in harness.findings(*arguments).items() if key not in UNRELATED}


def netplan_generate(root):
    """Returns the networkd configuration that netplan generates, by interface."""
    modules = ("netifaces", "dbus", "rich", "markdown-it", "mdurl", "pygments")
    files = or_skip("netplan", debian_files, "netplan.io", "libnetplan0", *(f"python3-{it}" for it in modules))
    (library,) = files.rglob("libnetplan.so.*")
    (root / "libnetplan.so").symlink_to(library)  # netplan's Python code loads this name.
    env = {
        "PATH": os.environ["PATH"],
        "LD_LIBRARY_PATH": f"{root}:{library.parent}",
        "PYTHONPATH": f"{files}/usr/lib/python3/dist-packages",
        "NETPLAN_GENERATE_PATH": str(next(files.rglob("netplan/generate"))),
    }
    result = run(
        ["/usr/bin/python3", files / "usr/share/netplan/netplan.script", "generate", "--root-dir", root], env=env
    )
    assert result.stderr == ""
    networks = {}
    for path in root.glob("run/systemd/network/*.network"):
        network = configparser.ConfigParser()
        network.read(path)
        networks[network["Match"]["Name"]] = network
    return networks


@pytest.fixture
def mesh(tmp_path):
    """Three nodes, freshly cabled from each one's `left` to the next one's `right`."""
    with new_cluster(Mode.NAMESPACES, 3) as cluster:
        for node, after in zip(cluster.nodes, [*cluster.nodes[1:], cluster.nodes[0]], strict=True):
            ip(node, f"link delete {FABRIC}")
            ip(node, f"link add name left up type veth peer name right netns {after.namespace}")
            ip(after, "link set right up")
        for node in cluster.nodes:
            root = tmp_path / node.name
            (root / NETPLAN_FILE).parent.mkdir(parents=True)
            for name in ("sys", "proc"):
                (root / name).symlink_to(f"/{name}")
            node.agent.stop()
            node.fabric = ["left", "right"]
            node.start_agent("--sysroot", root)
        yield Harness(cluster, tmp_path, docker=False)


def test_a_fresh_mesh_is_found_set_up_and_tested(mesh):
    nodes = mesh.cluster.nodes
    wired = [["spark-1:left", "spark-2:right"], ["spark-1:right", "spark-3:left"], ["spark-2:left", "spark-3:right"]]
    eventually(lambda: cables(mesh) == wired)
    assert mesh.report("fabric")["topology"] == "mesh"
    assert set(findings(mesh)) == {"no-address"}

    ip(nodes[2], "route add blackhole 192.168.100.0/23 table 52")
    assert "Nothing is changed yet" in mesh.sparkd("fabric", "setup").stdout
    assert not list(mesh.folder.glob(f"*/{NETPLAN_FILE}"))
    assert_explains(mesh.sparkd("fabric", "setup", "--apply", check=False), 1, "no --sysroot", "undone on every node")
    assert "sudo netplan try" in mesh.sparkd("fabric", "setup", "--write").stdout
    subnets = []
    for node in nodes:
        networks = netplan_generate(mesh.folder / node.name)
        assert set(networks) == {"left", "right"}
        for name, network in networks.items():
            assert (network["Link"]["MTUBytes"], network["Network"]["LinkLocalAddressing"]) == ("9000", "no")
            ip(node, f"link set {name} mtu 9000")
            ip(node, f"address add {network['Network']['Address']} dev {name}")
            subnets.append(network["Network"]["Address"].split(".")[2])
    assert sorted(subnets) == ["102", "102", "103", "103", "104", "104"]

    eventually(lambda: findings(mesh) == {})
    assert [it["unchanged"] for it in mesh.report("fabric", "setup")["nodes"]] == [True] * 3
    tested = json.loads(mesh.sparkd("fabric", "test", "--json", check=False).stdout)
    assert [(it["trouble"], it["tcp_bits_per_second"] > 0) for it in tested["links"]] == [("", True)] * 6
    assert tested["nccl_probe_skipped"] == "it takes two nodes with a GPU"

    ip(nodes[0], "link set left down")
    eventually(lambda: mesh.report("fabric")["topology"] == "mixed")
    eventually(lambda: "cuts the node off from" in findings(mesh).get("link-down", {}).get("message", ""))
    nodes[2].kill_agent()
    eventually(lambda: mesh.report("fabric")["offline"] == ["spark-3"])
    assert_explains(mesh.sparkd("fabric", "setup", "--write", check=False), 1, "spark-3", "offline")


def test_a_pair_and_a_switch_are_found(harness, empty):
    eventually(lambda: cables(harness) == [["spark-1:fabric0", "spark-2:fabric0"]])
    assert "spark-1 ─── spark-2" in harness.sparkd("fabric").stdout
    assert Metrics(harness.cluster).value("sparkd_fabric_info", topology="pair") == 1
    eventually(lambda: cables(empty) == [[f"spark-{it}:fabric0" for it in (1, 2, 3)]])
    assert empty.report("fabric")["topology"] == "switch"


def test_ends_with_different_mtus_are_named_and_the_remedy_works(harness):
    node = harness.cluster.nodes[1]
    ip(node, f"link set {FABRIC} mtu 1500")
    try:
        eventually(lambda: "mtu" in findings(harness))
        finding = findings(harness)["mtu"]
        assert finding["evidence"] == "spark-1:fabric0 has MTU 9000 and spark-2:fabric0 has 1500"
        assert_explains(harness.sparkd("doctor", check=False), 1, "1 check failed")
        assert Metrics(harness.cluster).value("sparkd_fabric_mtu_mismatch", node="spark-2") == 1
        assert finding["subject"] == node.name
        node.run(finding["remedy"].split("`")[1].split()[1:])
        eventually(lambda: findings(harness) == {})
    finally:
        ip(node, f"link set {FABRIC} mtu 9000")


def test_a_switch_that_drops_large_frames_is_found(empty):
    port = ["ip", "-n", empty.cluster.nodes[2].namespace.removesuffix("3") + "switch", "link", "set", "fabric-3", "mtu"]
    run([*port, "1500"])
    try:
        eventually(lambda: "those of 9000 bytes do not" in findings(empty).get("mtu", {}).get("evidence", ""))
    finally:
        run([*port, "9000"])
    eventually(lambda: findings(empty) == {})


def test_a_throttled_link_is_measured_and_found_slow(sparks):
    node = sparks.cluster.nodes[0]
    for fake in sparks.fakes:
        fake.write(f"sys/class/net/{FABRIC}/speed", 200)
    eventually(lambda: sparks.sparkd("fabric").stdout.count("200 Mb/s") == 2)
    node.run(["tc", "qdisc", "add", "dev", FABRIC, "root", "tbf", "rate", "13mbit", "burst", "64kb", "latency", "50ms"])
    try:
        result = sparks.sparkd("fabric", "test", "--links-only", "--json", check=False)
    finally:
        node.run(["tc", "qdisc", "delete", "dev", FABRIC, "root"])
    assert_explains(result, 1, "1 of 2 tests found a link slow")
    there, back = json.loads(result.stdout)["links"]
    assert (there["node"], there["slow"], back["slow"]) == ("spark-1", True, False)
    assert 0 < there["tcp_bits_per_second"] < 20e6
    assert "and should about 200 Mb/s" in sparks.findings()["slow-link"]["evidence"]
    assert [Metrics(sparks.cluster).value("sparkd_fabric_test_ok", node=it) for it in ("spark-1", "spark-2")] == [0, 1]
    assert "slow-link" not in sparks.findings("--bandwidth")


def test_the_real_perftest_takes_our_flags_and_its_failure_is_quoted(sparks):
    packages = "perftest libibverbs1 librdmacm1 libibumad3 ibverbs-providers libpci3 libnl-3-200 libnl-route-3-200"
    files = or_skip("perftest", debian_files, *packages.split())
    libraries = ":".join(f"{files}/{it}/{sysconfig.get_config_var('MULTIARCH')}" for it in ("lib", "usr/lib"))
    wrapper = sparks.write(
        "bin/ib_write_bw", f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} {files}/usr/bin/ib_write_bw "$@"'
    )
    wrapper.chmod(0o755)
    for fake, node in zip(sparks.fakes, sparks.cluster.nodes, strict=True):
        fake.take_over(node, PATH=f"{wrapper.parent}:{node.env['PATH']}")
    result = sparks.sparkd("fabric", "test", "--links-only", check=False)
    assert_explains(result, 1, "2 of 2 tests")
    assert "Unable to find the Infiniband/RoCE device" in result.stdout


def test_perftests_figures_are_reported(sparks):
    for fake, node in zip(sparks.fakes, sparks.cluster.nodes, strict=True):
        fake.take_over(node, PATH=f"{FAKE_PERFTEST}:{node.env['PATH']}")
    links = sparks.report("fabric", "test", "--links-only")["links"]
    assert [(it["rdma_bits_per_second"], round(it["rdma_latency_seconds"], 9)) for it in links] == [(109e9, 1.5e-6)] * 2


def test_a_link_that_goes_and_returns_is_reported(mesh):
    def reported(*kinds):
        return {f"{it['node']}:{it['message'].split()[0]}" for kind in kinds for it in mesh.events(kind)}

    node = mesh.cluster.nodes[2]
    mesh.sparkd("fabric", "setup")  # This verb waits until the links have been up for some seconds.
    for state, kind in (("down", "link-down"), ("up", "link-up")):
        ip(node, f"link set left {state}")
        eventually(lambda kind=kind: reported(kind) >= {"spark-1:right", "spark-3:left"})
    node.run(["sh", "-c", "ip link set right down; ip link set right up"])
    eventually(lambda: "spark-3:right" in reported("link-flap", "link-up"))
