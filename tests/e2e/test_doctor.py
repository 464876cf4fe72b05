"""What `doctor` needs a running cluster for. tests/agent/calls/checkup_test.cc has each fault of a Spark's."""

import os
import signal

import pytest

from harness import assert_explains, eventually
from lab import IMAGE


def test_a_node_that_does_not_answer_holds_nothing_up(harness):
    agent = harness.cluster.nodes[1].agent.process.pid
    os.kill(agent, signal.SIGSTOP)
    try:
        findings = harness.findings()
    finally:
        os.kill(agent, signal.SIGCONT)
    assert (findings.get("unexamined") or findings["offline"])["subject"] == "spark-2"
    assert all(it["evidence"] and it["remedy"] for it in findings.values())


def test_without_a_controller_doctor_says_so_and_still_writes_a_report(harness):
    harness.cluster.kill_controller()
    assert_explains(harness.sparkd("doctor", "--bundle", cwd=harness.folder, check=False), 1, "1 check failed")
    assert "no node can be examined" in (harness.folder / "sparkd-report.md").read_text()


@pytest.mark.usefixtures("needs_own_docker")
def test_another_launchers_container_is_found_and_ours_are_not(harness):
    node = harness.cluster.nodes[1]
    harness.run()
    assert "other-container" not in harness.findings()
    node.docker("run", "--detach", "--name=vllm_node", "--network=none", IMAGE, "sleep", "600")
    try:
        finding = harness.findings()["other-container"]
    finally:
        node.docker("rm", "--force", "vllm_node")
    assert (finding["subject"], finding["remedy"]) == ("spark-2", "run `docker rm -f vllm_node` there")


@pytest.mark.usefixtures("needs_namespaces")
def test_files_that_the_caches_owner_cannot_change_are_found(empty):
    hub = empty.cluster.nodes[1].hf_home / "hub"
    (hub / "models--a--b").mkdir(parents=True)
    for folder in (hub, hub.parent):
        os.chown(folder, 12345, 12345)
    finding = empty.findings()["cache-owner"]
    assert "models--a--b" in finding["evidence"]
    assert f"sudo chown -R 12345: {hub.parent}" in finding["remedy"]
    os.chown(hub / "models--a--b", 12345, 12345)
    assert "cache-owner" not in empty.findings()


def test_the_report_has_the_failure_and_no_secret(harness):
    harness.pipe(b"stored-made-up", "secret", "set", "UNUSED")
    words = "boom stored-made-up given-made-up hf_0000made0up0000 https://me:made-up@example.test/ /home/someone/x"
    harness.run(
        "-e",
        "FAKE_EXIT_AT_START=1:3",
        "-e",
        f"FAKE_LAST_WORDS={words}",
        "--",
        "--api-key",
        "given-made-up",
        check=False,
    )
    eventually(lambda: harness.status()["phase"] == "failed")
    harness.sparkd("doctor", "--bundle", harness.folder / "report", check=False)
    report = (harness.folder / "report").read_text()
    assert all(it in report for it in ("## Checks", "## Nodes", "## Fabric", "demo: failed", "boom ***"))
    assert [it for it in ("made-up", "made0up", "someone") if it in report] == []


@pytest.mark.usefixtures("needs_namespaces")
def test_doctor_judges_the_node_as_it_is_now(local):
    node = local.cluster.nodes[1]
    try:
        for mtu in (1500, 9000) * 3:
            node.run(["ip", "link", "set", "fabric0", "mtu", str(mtu)])
            levels = [it["level"] for name, it in local.findings().items() if "mtu" in name]
            assert any(it != "ok" for it in levels) == (mtu == 1500)
    finally:
        node.run(["ip", "link", "set", "fabric0", "mtu", "9000"])
