"""The cluster survives a new address of its head, and a step of the head's clock."""

import re
import struct
import subprocess
import time
from pathlib import Path

import pytest

from gateway_client import Gateway
from harness import BINARY, Harness, eventually, new_cluster
from lab import Mode
from lab.network import FABRIC, MANAGEMENT
from lab.settings import daemon_environment
from reachability import accepts, accepts_from


def states(cluster):
    return {it["state"] for it in cluster.status()["nodes"]}


@pytest.fixture
def movable(needs_namespaces, fake_model):
    """A cluster of the test's own, whose addresses and certificates it may change."""
    with new_cluster(Mode.NAMESPACES) as cluster:
        yield cluster


def start_on_every_address(cluster, *before):
    """Restarts the controller so that it listens as one from `sparkd init` does."""
    cluster.controller.stop()
    ports = [it.split(":")[1] for it in (cluster.listen, cluster.gateway)]
    options = ["--state-dir", cluster.controller_dir, "--listen", f":{ports[0]}", "--gateway", f":{ports[1]}"]
    argv = cluster.nodes[0].inside([*before, BINARY, "controller", *options])
    cluster.controller.start(argv, daemon_environment(cluster.folder / "home"))
    eventually(lambda: cluster.sparkd("status", check=False).returncode == 0 and states(cluster) == {"online"})


def give_address(node, old, new):
    node.run(["sh", "-c", f"ip address del {old}/24 dev {MANAGEMENT} && ip address add {new}/24 dev {MANAGEMENT}"])


@pytest.mark.parametrize("fabric", ["up", "down"])
def test_nodes_and_the_gateway_follow_the_head_to_a_new_address(movable, tmp_path, fabric):
    head, worker = movable.nodes
    harness, gateway, moved = Harness(movable, tmp_path, docker=False), Gateway(movable), head.address + "01"
    head.run(["ip", "link", "set", FABRIC, fabric])
    start_on_every_address(movable)
    for node in movable.nodes:
        harness.run("--tp", "1", "--name", node.name, "--node", node.name, "--expose", "cluster")
    processes = harness.processes()
    give_address(head, head.address, moved)
    try:
        gateway.address = movable.gateway.replace(head.address, moved)
        wanted = [f"http://{it}:8000" for it in (moved, worker.address)]
        eventually(lambda: [it["endpoint"] for it in movable.status()["deployments"]] == wanted, 30)
        eventually(lambda: states(movable) == {"online"} and accepts_from(head, worker.address, 8000), 15)
        assert [gateway.chat(it.name).status for it in movable.nodes] == [200, 200]
        assert not accepts(moved, 8000)
        assert harness.processes() == processes
        assert f"http://{gateway.address}/v1" in harness.report("gateway")["urls"]
    finally:
        movable.sparkd("rm", "--all", "--now", check=False)


def last_dialled(node):
    return re.findall(r"connected to the controller at ([\d.]+)", node.agent.log.read_text())[-1]


def test_a_node_that_has_dialled_over_the_fabric_returns_to_the_lan(movable):
    head, worker = movable.nodes
    start_on_every_address(movable)
    for state, address in (("down", head.fabric_address), ("up", head.address)):
        worker.run(["ip", "link", "set", MANAGEMENT, state])
        eventually(lambda address=address: last_dialled(worker) == address)


@pytest.mark.parametrize("fabric", ["up", "down"])
def test_the_heads_agent_returns_to_the_lan_after_hearing_of_other_addresses_only(movable, fabric):
    """NetworkManager restarts under netplan. For a moment the head names only the cable's address, or loopback."""
    head = movable.nodes[0]
    head.run(["ip", "link", "set", FABRIC, "down"])
    start_on_every_address(movable)
    other = head.fabric_address if fabric == "up" else "127.0.0.1"
    head.run(["sh", "-c", f"ip link set {MANAGEMENT} down && ip link set {FABRIC} {fabric}"])
    eventually(lambda: other.encode() in (head.state_dir / "membership").read_bytes())
    time.sleep(5)
    assert last_dialled(head) == head.address, "it has left a connection that works"

    head.run(["ip", "address", "del", f"{head.address}/24", "dev", MANAGEMENT])
    eventually(lambda: last_dialled(head) == other)
    head.run(["sh", "-c", f"ip address add {head.address}/24 dev {MANAGEMENT} && ip link set {MANAGEMENT} up"])
    eventually(lambda: last_dialled(head) == head.address)


def test_ethernet_goes_before_wifi_and_wifi_before_a_tunnel_whichever_came_first(movable):
    head, worker = movable.nodes
    for number, name in enumerate(("tunnel", "radio", "wire")):
        veth = f"ip link add {name} type veth peer far{number} && ip link set far{number} up"
        make = f"ip tuntap add {name} mode tun" if name == "tunnel" else veth
        head.run(["sh", "-c", f"{make} && ip address add 198.19.20{number}.1/24 dev {name} && ip link set {name} up"])
    wireless = 'mount -t tmpfs tmpfs /sys/class/net/radio && mkdir /sys/class/net/radio/wireless && exec "$@"'
    # A tunnel has a carrier while a program is attached to it.
    tunsetiff, request = 0x400454CA, struct.pack("16sH22x", b"tunnel", 0x1001)
    attach = f"import fcntl; it = open('/dev/net/tun'); fcntl.ioctl(it, {tunsetiff}, {request}); input()"
    with head.popen(["python3", "-c", attach], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        start_on_every_address(movable, "unshare", "--mount", "sh", "-c", wireless, "sh")
        membership = worker.state_dir / "membership"
        eventually(lambda: re.findall(rb"198\.19\.20(\d)", membership.read_bytes()) == [b"2", b"1", b"0"])


def test_nodes_return_after_the_heads_clock_has_stepped_past_their_certificates(movable):
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    start_on_every_address(movable, "env", f"LD_PRELOAD={library}", "FAKETIME=+200d", "DONT_FAKE_MONOTONIC=1")
    assert all("certificate is renewed" in it.agent.log.read_text() for it in movable.nodes)
