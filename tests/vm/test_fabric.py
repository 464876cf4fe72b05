"""netplan, Soft-RoCE and the cable."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import assert_explains
from lab.vm.network import mac
from owner import eventually

FIRST_PORT = "rocep1s0f0,roceP2p1s0f0"
SECOND_PORT = "rocep1s0f1,roceP2p1s0f1"
NETPLAN_FILE = "/etc/netplan/60-sparkd-fabric.yaml"


def fabric_addresses(machine):
    return re.findall(r"192\.168\.\d+\.\d+/24", machine.run("ip -4 -brief address").stdout)


def rdma_devices(owner):
    return [owner.rank_environment(rank)["NCCL_IB_HCA"].lstrip("=") for rank in (0, 1)]


def gid_index(machine, device):
    """The index of the device's first IPv4 GID."""
    table = machine.run(f"grep -r ffff: /sys/class/infiniband/{device}/ports/1/gids").stdout
    return min(map(int, re.findall(r"gids/(\d+):", table)))


def assert_verbs_work_between_the_ranks(owner):
    """ibv_rc_pingpong registers its buffer, which is far above a container's usual limit of locked memory."""
    devices = [it.split(",")[0] for it in rdma_devices(owner)]
    address = owner.rank_environment(0)["VLLM_HOST_IP"]

    def take_part(rank):
        gid = gid_index(owner.pair.machines[rank], devices[rank])
        command = f"ibv_rc_pingpong -d {devices[rank]} -g {gid} -s 16777216 -n 1 -m 4096 {address if rank else ''}"
        wait = "until ss -Hltn | grep -q :18515; do sleep 1; done; " if rank else ""
        return owner.head.run(f"{wait}sparkd exec demo --rank {rank} -- {command}", timeout=120).stdout

    with ThreadPoolExecutor() as pool:
        assert all("33554432 bytes in" in it for it in pool.map(take_part, (0, 1)))


def assert_links_pass(owner):
    tested = json.loads(owner.sparkd("fabric test --json", check=False).stdout)
    assert [(it["trouble"], it["slow"]) for it in tested["links"]] == [("", False)] * 4
    assert all(it["rdma_bits_per_second"] > 0 and it["rdma_latency_seconds"] > 0 for it in tested["links"])


def test_setup_applies_and_survives_a_reboot(joined):
    assert [it["applied"] for it in joined.report("fabric setup --apply")["nodes"]] == [True, True]
    addresses = joined.pair.on_both(fabric_addresses)
    assert addresses == [[f"192.168.100.{it}/24", f"192.168.101.{it}/24"] for it in (1, 2)]
    assert [it["applied"] for it in joined.report("fabric setup --apply")["nodes"]] == [False, False]
    eventually(lambda: [it["address"] for it in joined.report("status")["nodes"]] == ["198.18.0.1", "198.18.0.2"])
    joined.worker.reboot()
    joined.worker.await_boot()
    joined.await_online()
    eventually(lambda: joined.findings() == {})
    assert joined.pair.on_both(fabric_addresses) == addresses
    for _ in range(3):
        asked = "sudo ip neighbor flush all; for it in 100 101; do ping -qc 1 -M do -s 8972 192.168.$it.2; done"
        answered = re.findall(r"192.168.(\d+).2 .* lladdr (\S+)", joined.head.run(f"{asked}; ip neighbor").stdout)
        assert sorted(answered) == [("100", mac(2, 1)), ("101", mac(2, 2))], "the wrong twin has answered"


@pytest.mark.parametrize("victim", ["worker", "head"])
def test_setup_undoes_itself_if_it_cuts_a_node_off(joined, victim):
    """netplan applies all its files, and so also an edit that the owner has made and forgotten."""
    machine = getattr(joined, victim)
    machine.run("sudo sed -i 's|dhcp4: true|addresses: [198.18.77.1/24]|' /etc/netplan/01-management.yaml")
    joined.worker.run("sudo ip address add 192.168.100.9/24 dev enp1s0f0np0")
    refused = joined.sparkd("fabric setup --apply", check=False)
    assert_explains(refused, 1, machine.name, "undone on every node", "never been applied")
    for it in joined.pair.machines:
        assert it.accepts_login()
        assert fabric_addresses(it) == (["192.168.100.9/24"] if it is joined.worker else [])
        assert it.run("sudo find /etc/netplan /run/netplan /run/systemd/network -name '*sparkd*'").stdout == ""
    joined.await_online()


def test_rdma_from_discovery_to_the_metrics(serving):
    assert rdma_devices(serving) == [FIRST_PORT] * 2
    assert serving.rank_environment(1)["NCCL_NET"] == "IB"
    link = {"node": "spark-1", "interface": "enp1s0f0np0"}
    assert serving.metric("sparkd_link_up", **link, device="rocep1s0f0") == 1
    assert_links_pass(serving)
    assert serving.metric("sparkd_fabric_test_rdma_bytes_per_second", **link) > 0
    # Soft-RoCE sends through its interface, and so its bytes count there.
    sent = serving.metric("sparkd_link_transmit_bytes_total", **link)
    assert_verbs_work_between_the_ranks(serving)
    eventually(lambda: serving.metric("sparkd_link_transmit_bytes_total", **link) > sent + (16 << 20))
    assert serving.findings() == {}

    serving.worker.run(
        "sudo nft 'table inet lossy { chain in { type filter hook input priority 0; udp dport 4791 drop; }; }'"
    )
    broken = serving.sparkd("fabric test", check=False)
    assert_explains(broken, 1, "slow or broken")
    assert broken.stdout.count("no RDMA packet has arrived") == 4
    counter = "/sys/class/infiniband/rocep1s0f0/ports/1/hw_counters/completer_retry_err"
    counted = int(serving.head.run(f"cat {counter}").stdout)
    assert counted > 0
    eventually(lambda: serving.metric("sparkd_link_errors_total", **link, kind="completer_retry_err") == counted)


def test_a_changed_gid_index(serving):
    before = gid_index(serving.worker, "rocep1s0f0")
    serving.worker.run(
        "sudo sh -ec 'ip address flush dev enp1s0f0np0; ip address add fd00::2/64 dev enp1s0f0np0 nodad;"
        " ip address add 192.168.100.2/24 dev enp1s0f0np0'"
    )
    assert gid_index(serving.worker, "rocep1s0f0") != before
    eventually(lambda: serving.findings() == {})
    assert_links_pass(serving)
    serving.sparkd("restart demo")
    assert "NCCL_IB_GID_INDEX" not in serving.rank_environment(1)
    assert_verbs_work_between_the_ranks(serving)


def test_a_link_that_flaps(serving):
    engines = serving.engines()
    for flaps in range(1, 5):
        for port, up in ((None, 0), (0, 1)):
            serving.pair.on_both(lambda it, port=port: it.plug(port))
            eventually(lambda up=up: serving.metric("sparkd_link_up", node="spark-2", interface="enp1s0f0np0") == up)
        assert flaps > 1 or serving.events("link-down")
    eventually(lambda: serving.events("link-flapping"))
    serving.assert_untouched(engines)
    assert_verbs_work_between_the_ranks(serving)


def test_the_cable_in_the_other_port(serving):
    serving.worker.plug(1)
    eventually(lambda: any("fabric setup" in it["remedy"] for it in serving.findings().values()))
    assert_explains(serving.sparkd("fabric setup --apply", check=False), 2, "demo", "--yes")
    serving.sparkd("stop demo")
    serving.sparkd("fabric setup --apply")
    serving.sparkd("start demo")
    assert rdma_devices(serving) == [FIRST_PORT, SECOND_PORT]
    assert_verbs_work_between_the_ranks(serving)
    assert serving.findings() == {}
