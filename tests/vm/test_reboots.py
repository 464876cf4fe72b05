"""Reboots, power cuts and new addresses. The model must return unasked, and nothing that was stored may be lost."""

import threading

import pytest

from mock_hub import sharded
from owner import eventually
from reachability import accepts


def stored(owner):
    return (
        [it["name"] for it in owner.report("secret list")["secrets"]],
        [it["name"] for it in owner.report("key list")["keys"]],
        [it["name"] for it in owner.report("alias list")["aliases"]],
        [it["revision"] for it in owner.report("history demo")["revisions"]],
    )


def store_something(owner):
    owner.sparkd("secret set KEPT <<< kept")
    owner.sparkd("alias set coding demo")
    owner.key = owner.report("key create laptop")["key"]
    all_of_it = stored(owner)
    assert all(all_of_it)
    return all_of_it


def cut_power(owner, *machines):
    for machine in machines:
        machine.cut_power()
    for machine in machines:
        machine.power_on()
    owner.pair.on_both(lambda it: it.await_boot())


@pytest.mark.parametrize("names", ["worker", "head", "head-worker"])
def test_reboot(serving, names):
    before = store_something(serving)
    serving.pair.on_both(
        lambda it: it.reboot() if it in [getattr(serving, name) for name in names.split("-")] else None
    )
    serving.pair.on_both(lambda it: it.await_boot())
    serving.await_serving(restarts=1)
    assert stored(serving) == before
    assert serving.metric("sparkd_deployment_restarts_total", cause="reboot") == 1
    assert serving.rank_environment(1)["NCCL_NET"] == "IB"
    assert not accepts(serving.head.address, 8000)
    assert serving.findings() == {}


def test_power_cut_just_after_a_start(serving):
    """The mod's file has been written, but the kernel has had no reason to put it on the disk."""
    serving.sparkd("stop demo")
    # The kernel's half minute before it writes a file would be over before an emulated engine is ready.
    serving.pair.on_both(lambda it: it.run("sudo sysctl vm.dirty_writeback_centisecs=0"))
    serving.head.run("mkdir mod; echo 'seq 100000 > /patched' > mod/run.sh")
    serving.serve("--apply-mod mod")
    before = store_something(serving)
    restarts = serving.status()["restarts"]
    serving.pair.on_both(lambda it: it.run("sudo sh -c 'sync /var/lib/sparkd/agent/ranks/*/*/progress'"))
    cut_power(serving, *serving.pair.machines)
    serving.await_serving(restarts + 1)
    assert stored(serving) == before
    assert [serving.sparkd(f"exec demo --rank {it} -- tail -1 /patched").stdout for it in (0, 1)] == ["100000\n"] * 2


def test_power_cut_in_mid_download(serving, hub):
    model = hub.add(sharded(3, 40 << 20), name="fake/large")
    hub.pause_after_bytes, hub.resume = 30 << 20, threading.Event()
    serving.serve("--name large -o model=fake/large --detach")
    eventually(lambda: hub.paused and sum(end - start for _, start, end in hub.ranges) > 20 << 20)
    before = store_something(serving)
    cut_power(serving, *serving.pair.machines)
    hub.resume.set()
    eventually(lambda: serving.status("large").get("phase") in ("ready", "failed"))
    assert serving.status("large")["phase"] == "ready", serving.status("large")["reason"]
    serving.await_serving(restarts=1)
    assert stored(serving) == before
    for machine in serving.pair.machines:
        sums = machine.run("cd .cache/huggingface/hub/models--fake--large; sha256sum snapshots/*/*.safetensors").stdout
        assert sums.split()[::2] == [model.hashes[it] for it in sorted(model.files) if it.endswith(".safetensors")]


@pytest.mark.parametrize("moment", ["preparing", "starting"])
def test_power_cut_in_mid_update(serving, moment):
    """The new revision waits, in its mod or in its engine, for a file that appears after the power cut."""
    serving.pair.on_both(lambda it: it.run("mkdir gate; sync"))
    wait = "until test -e /gate/open; do sleep 1; done" if moment == "preparing" else "true"
    serving.head.run(f"mkdir mod; echo 'echo in the mod; {wait}' > mod/run.sh")
    gate = "-v /home/owner/gate:/gate -e FAKE_COMPLETIONS_FAIL_UNTIL=/gate/open"
    serving.serve(f"--apply-mod mod {gate} -e FAKE_MARK=new --detach")
    sign = "in the mod" if moment == "preparing" else "Application startup complete"
    eventually(lambda: sign in serving.head.run("docker logs $(docker ps --latest --quiet) 2>&1", check=False).stdout)
    eventually(lambda: serving.status()["phase"] == moment)
    before = store_something(serving)
    cut_power(serving, *serving.pair.machines)
    # The start may be what took the machines down, so the revision that served returns.
    eventually(lambda: serving.status().get("phase") == "ready" and serving.events("failed") and serving.completes())
    assert stored(serving) == before
    assert "FAKE_MARK" not in serving.rank_environment(0)
    assert "froze or lost power" in serving.sparkd("why demo").stdout
    serving.pair.on_both(lambda it: it.run("touch gate/open"))
    serving.sparkd("rollback demo 2")
    assert serving.rank_environment(0)["FAKE_MARK"] == "new"


@pytest.mark.parametrize("name", ["worker", "head"])
def test_a_new_lease(serving, name):
    engines, machine = serving.engines(), getattr(serving, name)
    serving.pair.renumber(machine, "198.18.0.77")

    def address():
        return {it["name"]: it["address"] for it in serving.report("status")["nodes"]}[machine.name]

    eventually(lambda: address() == "198.18.0.77")
    serving.assert_untouched(engines)
    eventually(lambda: serving.status()["endpoint"] == f"http://{serving.head.address}:8000")
    eventually(lambda: serving.completes(serving.status()["endpoint"], serving.worker))
    assert not accepts(serving.head.address, 8000)
    serving.sparkd("restart demo")
    assert serving.completes()
    assert serving.findings() == {}


def test_a_new_lease_for_a_head_with_no_cable(joined):
    """The worker knows no address of the head any more, and has to search for it."""
    joined.pair.renumber(joined.head, "198.18.0.77")
    eventually(lambda: [it["address"] for it in joined.report("status")["nodes"]] == ["198.18.0.77", "198.18.0.2"])
    joined.await_online()
    joined.serve()
    assert joined.completes()
