"""From a bare machine to a cluster that has proved itself, through upgrades, and back to a bare machine."""

import contextlib
import json
import re
import shlex
import threading

import pytest

from harness import ROOT, assert_explains
from lab.commands import run
from lab.vm.network import HOST_ADDRESS
from owner import ENGINE, HUB_PORT, eventually
from packages import BREAK_APT, MEND_APT, NEXT_VERSION, VERSION, make_next_package, make_package, served
from reachability import accepts


@contextlib.contextmanager
def serving_throughout(owner):
    """Asks the engine itself again and again, since the gateway restarts with the controller."""
    engines, answers, done = owner.engines(), [], threading.Event()

    def ask():
        while not done.wait(1):
            answers.append(owner.completes(f"http://{owner.head.address}:8000", owner.worker))

    asker = threading.Thread(target=ask)
    asker.start()
    try:
        yield
    finally:
        done.set()
        asker.join()
    assert set(answers) == {True}
    owner.assert_untouched(engines)


def versions(owner):
    return [it["version"] for it in owner.report("node list").get("nodes", []) if it["state"] == "online"]


def test_first_evening(fresh, package, tmp_path):
    run([ROOT / "scripts/release", tmp_path, package])
    with served(tmp_path, HOST_ADDRESS) as release:
        said = fresh.pair.on_both(lambda it: it.run(f"curl -fsSL {release}/install.sh | sh -s {release}").stdout)
    assert all(f"{VERSION} is installed" in it and "sudo sparkd init" in it for it in said)
    fresh.form_cluster()
    assert "systemd 2" in fresh.head.run("docker info --format '{{.CgroupDriver}} {{.CgroupVersion}}'").stdout
    assert ["fabric setup" in it["remedy"] for it in fresh.findings().values()] == [True]
    fresh.sparkd(f"config set hub_mirror http://{HOST_ADDRESS}:{HUB_PORT}")
    fresh.cable_and_serve()
    assert fresh.findings() == {}
    assert fresh.completes()


def test_selftest_beside_a_deployment(serving):
    containers = serving.pair.on_both(lambda it: it.run("docker ps --all --quiet").stdout)
    with serving_throughout(serving):
        result = json.loads(serving.sparkd(f"selftest demo.yaml {ENGINE} --json", check=False).stdout)
    assert [(it["id"], it["result"]) for it in result["steps"]] == [
        ("doctor", "passed"),
        *[("nvml", "skipped")] * 2,
        ("gpu", "skipped"),
        *[("rdma", "passed")] * 4,
        ("nccl", "skipped"),
        *[(it, "passed") for it in ("model", "gateway", "recovery", "cleanup")],
    ], result
    assert serving.pair.on_both(lambda it: it.run("docker ps --all --quiet").stdout) == containers
    report = serving.head.run("cat sparkd-selftest.md").stdout
    assert "node-1 ─── node-2" in report
    assert re.findall(r"spark-\d|\d+\.\d+\.\d+\.\d+|owner", report) == [], report


def give_the_cable_an_address(machine):
    """0.1.0 does not see Soft-RoCE, so its `fabric setup` finds no port here."""
    port = f"enp1s0f0np0: {{addresses: [192.168.100.{machine.number}/24], mtu: 9000}}"
    file = f"network: {{version: 2, ethernets: {{{port}}}}}"
    machine.run(f"echo '{file}' | sudo install -m 600 /dev/stdin /etc/netplan/40-cx7.yaml; sudo netplan apply")


@pytest.mark.parametrize("first", ["head", "worker"])
def test_upgrade_from_the_last_release(fresh, released, package, first):
    fresh.pair.on_both(lambda it: fresh.install(it, released))
    fresh.pair.on_both(give_the_cable_an_address)
    fresh.form_cluster()
    fresh.serve(f"-e HF_ENDPOINT=http://{HOST_ADDRESS}:{HUB_PORT}")
    fresh.sparkd("secret set KEPT <<< kept")
    with serving_throughout(fresh):
        for machine in fresh.pair.machines[:: 1 if first == "head" else -1]:
            fresh.install(machine, package)
            eventually(lambda it=machine: versions(fresh)[it.number - 1 :][:1] == [VERSION])
            fresh.await_serving(restarts=0)
    assert versions(fresh) == [VERSION] * 2
    assert "KEPT" in fresh.sparkd("secret list").stdout
    fresh.worker.run("docker kill $(docker ps --quiet)")
    fresh.await_serving(restarts=1)
    assert fresh.rank_environment(1)["NCCL_NET"] == "IB"


def test_upgrade_command(serving, tmp_path):
    serving.head.put(make_next_package(tmp_path / "next.deb"))
    with serving_throughout(serving):
        serving.worker.run(f"sudo sh -c {shlex.quote(BREAK_APT)}")
        refused = serving.sparkd("upgrade next.deb", check=False)
        assert_explains(refused, 1, "spark-2", "apt cannot install", "Pre-Invoke")
        assert re.findall(r"(?m)^(spark-\d).* (\w+)$", refused.stdout) == [
            ("spark-2", "failed"),
            ("spark-1", "pending"),
        ]
        assert versions(serving) == [VERSION] * 2

        serving.worker.run(f"sudo {MEND_APT}")
        for result in ("upgraded", "unchanged"):
            done = json.loads(serving.sparkd("upgrade next.deb --json").stdout)
            assert [(it["name"], it["result"]) for it in done["nodes"]] == [("spark-2", result), ("spark-1", result)]
            assert versions(serving) == [NEXT_VERSION] * 2
    assert serving.findings() == {}
    serving.head.put(make_package(tmp_path / "this.deb", DPKG_DEB_COMPRESSOR_LEVEL="0"))
    assert_explains(serving.sparkd("upgrade this.deb", check=False), 2, "newer than the package")


def test_removal_and_purge(serving, package):
    engines, head = serving.engines(), serving.head
    head.run("sudo apt remove --yes sparkd; ! pgrep -x sparkd")
    assert serving.engines() == engines
    assert accepts(head.address, 8000)
    serving.install(head, package)
    serving.assert_untouched(engines)
    eventually(lambda: not accepts(head.address, 8000))

    serving.sparkd("stop --all")
    serving.pair.on_both(lambda it: it.run("sudo apt purge --yes sparkd"))
    for machine in serving.pair.machines:
        left = "pgrep -a sparkd; docker ps --quiet; sudo nft list tables | grep sparkd"
        left += "; sudo find /etc -name '*sparkd*' | sort"
        assert machine.run(f"set +e; {left}; systemctl list-units --failed --no-legend 'sparkd*'").stdout.split() == [
            "/etc/netplan/60-sparkd-fabric.yaml",
            "/etc/sysctl.d/60-sparkd-fabric.conf",
        ]
        machine.run("test -s .cache/huggingface/hub/models--fake--model/snapshots/*/model.safetensors")
    head.run("sudo test -s /var/lib/sparkd/controller/ca.key")
