"""Whatever a rank opens answers only the cluster, and a secret goes only where it belongs."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess

import pytest

from docker_relay import relay
from harness import RECIPE, eventually
from lab import IMAGE, fetch
from lab.commands import NO_FIREWALL
from mock_hub import FAKE_MODEL, MockHub
from reachability import accepts, accepts_from, assert_closed, leave_in_time_wait, open_ports, ports_of, rules_of

SERVE = ["python3", "-m", "http.server"]
TOKEN = "hf_0123456789abcdefghij"


@pytest.fixture(autouse=True)
def closed(request, needs_namespaces):
    if "cluster" in request.fixturenames:
        request.getfixturevalue("cluster").sparkd("config", "unset", "expose")


@contextlib.contextmanager
def own_server(node, port):
    with node.popen([*SERVE, str(port)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: port in ports_of(node))
            yield
        finally:
            server.kill()


def test_only_the_cluster_reaches_a_rank_until_its_api_is_opened(either, gateway):
    head, worker = either.cluster.nodes
    helper = ("--apply-mod", either.mod("helper", f"{' '.join(SERVE)} 7001 &>/dev/null &"))
    assert "`--expose lan`" in either.run(*helper).stderr
    eventually(lambda: {8000, 7001} <= ports_of(head) and 7001 in ports_of(worker))
    assert open_ports(either.cluster) == set()
    assert accepts_from(worker, head.address, 8000)
    assert accepts_from(head, worker.address, 7001)
    assert gateway.chat().status == 200
    assert (either.status()["expose"], either.status()["open"]) == ("cluster", False)
    with own_server(head, 7002):
        assert open_ports(either.cluster) == {(head.name, 7002)}

    processes = either.processes()
    either.run(*helper, "--expose", "lan")
    eventually(lambda: open_ports(either.cluster) == {(head.name, 8000)})
    assert (either.status()["expose"], either.status()["open"]) == ("lan", True)
    either.run(*helper)
    eventually(lambda: open_ports(either.cluster) == set())
    either.sparkd("config", "set", "expose", "lan")
    eventually(lambda: open_ports(either.cluster) == {(head.name, 8000)})
    assert either.processes() == processes
    either.sparkd("stop", "demo")
    eventually(lambda: rules_of(head) + rules_of(worker) == "")


def test_the_rules_are_in_force_before_the_first_mod_runs(local):
    local.run("--apply-mod", local.mod("show", "nft list ruleset; grep ^0:: /proc/self/cgroup"))
    log = local.sparkd("logs", "demo", "--rank", "0").stdout
    assert "socket cgroupv2" in log
    assert re.search(r"0::\S*/sparkd_\w+_\w+", log)


def test_the_rules_outlast_the_agent_and_not_the_rank(either):
    head = either.cluster.nodes[0]
    either.run("--tp", "1")
    head.run(["nft", "flush", "ruleset"])
    eventually(lambda: not accepts(head.address, 8000))
    head.agent.stop()
    assert_closed(head, 8000)
    for process in either.processes():
        os.kill(process, signal.SIGKILL)
    eventually(lambda: 8000 not in ports_of(head))
    with own_server(head, 8000):
        assert accepts(head.address, 8000)


def test_a_former_client_does_not_get_back_in_from_the_same_port(local):
    head = local.cluster.nodes[0]
    local.run("--tp", "1", "--expose", "lan")
    with own_server(head, 7002):
        sources = {port: leave_in_time_wait(head.address, port) for port in (8000, 7002)}
        local.run("--tp", "1")
        eventually(lambda: not accepts(head.address, 8000))
        assert f":{sources[8000]} " in head.run(["ss", "-Htn", "state", "time-wait"]).stdout.replace("\n", " ")
        assert not accepts(head.address, 8000, sources[8000])
        assert accepts(head.address, 7002, sources[7002])


def test_a_container_that_starts_again_while_nft_is_slow_is_closed(needs_docker, harness, tmp_path):
    head, hold, held = harness.cluster.nodes[0], tmp_path / "hold", tmp_path / "held"
    slow = tmp_path / "bin/nft"
    slow.parent.mkdir()
    slow.write_text(
        f'#!/bin/sh\n{shutil.which("nft")} "$@" || exit\nwhile [ -e {hold} ]; do touch {held}; sleep 0.05; done\n'
    )
    slow.chmod(0o755)

    def starts():
        return head.docker("inspect", "--format={{.State.StartedAt}} {{.State.Running}}", container).stdout

    head.agent.stop()
    head.start_agent(env={"PATH": f"{slow.parent}:{head.env['PATH']}"})
    try:
        harness.run("--tp", "1")
        (container,) = harness.containers()
        first = starts()
        hold.touch()
        eventually(held.exists)
        with harness.start("restart", "demo") as restart:
            try:
                eventually(lambda: (now := starts()) != first and "true" in now)
            finally:
                hold.unlink()
            assert restart.wait(60) == 0
        assert_closed(head, 8000)
    finally:
        hold.unlink(missing_ok=True)
        head.agent.stop()


def test_a_running_rank_that_docker_will_not_describe_keeps_its_rules(needs_docker, harness):
    head = harness.cluster.nodes[0]
    harness.run("--tp", "1")
    head.agent.stop()
    with relay(head, reply=lambda it: it.replace(b"200 OK", b"500 No") if b'"Paused"' in it else it) as docker:
        head.start_agent(env={"DOCKER_HOST": docker})
        eventually(lambda: "the packet filter waits for demo" in head.agent.log.read_text())
        assert "socket cgroupv2" in rules_of(head)
        assert_closed(head, 8000)


def test_a_closed_rank_that_waits_for_an_open_port_does_not_close_it(local):
    head, hold = local.cluster.nodes[0], local.write("hold", "")
    local.run("--tp", "1", "--expose", "lan")
    waits = local.mod("waits", f"while [ -e {hold} ]; do sleep 0.1; done")
    with local.start("run", local.recipe, *local.options, "--tp", "1", "--apply-mod", waits) as update:
        try:
            eventually(lambda: rules_of(head).count("socket cgroupv2") == 2)
            assert accepts(head.address, 8000, leave_in_time_wait(head.address, 8000))
        finally:
            hold.unlink()
        assert update.wait(60) == 0
    assert_closed(head, 8000)


def test_a_rank_reaches_out_and_a_local_container_reaches_in(local):
    head = local.cluster.nodes[0]
    head.run(["ip", "link", "add", "docker0", "type", "bridge"])
    script = f"""ip link add inner type veth peer name veth0 netns {head.namespace}
        ip -n {head.namespace} link set veth0 master docker0 up
        ip address add 198.19.255.2/30 dev inner; ip link set inner up
        until (: </dev/tcp/198.19.255.1/8000); do sleep 0.1; done"""
    try:
        head.run(["sh", "-c", "ip address add 198.19.255.1/30 dev docker0 && ip link set docker0 up"])
        local.run("--tp", "1")
        subprocess.run(["unshare", "--net", "bash", "-ec", script], check=True, timeout=20)
    finally:
        head.run(["ip", "link", "delete", "docker0"])
    with MockHub(local.cluster.host_address, 0) as outside:
        local.sparkd("exec", "demo", "--", "bash", "-c", f": </dev/tcp/{outside.url[7:].replace(':', '/')}")


def test_jobs_shells_and_exec_sessions_are_closed_too(either):
    head = either.cluster.nodes[0]
    options = either.options_of_no_server
    either.run("--tp", "1")
    either.sparkd("job", "run", either.recipe, *options, "--nodes", "1", "-d", "--", *SERVE, "7003")
    clients = [
        either.start("shell", either.recipe, *options, "--", *SERVE, "7004"),
        either.start("exec", "demo", "--", *SERVE, "7005"),
    ]
    try:
        eventually(lambda: {7003, 7004, 7005} <= ports_of(head))
        assert open_ports(either.cluster) == set()
    finally:
        for client in clients:
            client.kill()
            client.communicate()


def strip_field(message, *path):
    """Removes a field from a serialised protobuf message. `path` has the numbers of the nested fields."""

    def varint(at):
        value = shift = 0
        while True:
            value, shift, at = value | (message[at] & 127) << shift, shift + 7, at + 1
            if message[at - 1] < 128:
                return value, at

    def encoded(value):
        return bytes([value & 127 | 128]) + encoded(value >> 7) if value > 127 else bytes([value])

    kept, at = b"", 0
    while at < len(message):
        tag, start = varint(at)
        size, body = varint(start)
        end = {0: body, 1: start + 8, 2: body + size, 5: start + 4}[tag & 7]
        if tag >> 3 != path[0]:
            kept += message[at:end]
        elif path[1:]:
            inner = strip_field(message[body:end], *path[1:])
            kept += encoded(tag) + encoded(len(inner)) + inner
        at = end
    return kept


def test_what_an_earlier_release_serves_is_closed_by_running_it_again(either):
    """Ranks that 0.1.0 started have no cgroup or filter, and their workload has no stored exposure."""
    cluster, head = either.cluster, either.cluster.nodes[0]
    head.agent.stop()
    head.start_agent(env={"PATH": f"{NO_FIREWALL}:{head.env['PATH']}"})
    either.run("--tp", "1", "--expose", "lan")
    head.agent.stop()
    cluster.controller.stop()
    with contextlib.closing(sqlite3.connect(cluster.controller_dir / "sparkd.db")) as database, database:
        (stored,) = database.execute("SELECT message FROM workloads WHERE name = 'demo'").fetchone()
        stripped = strip_field(strip_field(stored, 3, 9, 8), 10, 6)
        database.execute("UPDATE workloads SET message = ? WHERE name = 'demo'", [stripped])
    for record in head.state_dir.glob("ranks/*/record"):
        record.write_bytes(strip_field(record.read_bytes(), 5))
    cluster.start_controller()
    head.start_agent()
    processes = either.processes()
    assert (either.status()["expose"], rules_of(head)) == ("lan", "")
    assert accepts(head.address, 8000)
    either.run("--tp", "1")
    eventually(lambda: not accepts(head.address, 8000))
    assert accepts_from(cluster.nodes[1], head.address, 8000)
    assert either.processes() == processes
    either.run("--tp", "1", "-e", "CHANGED=1")
    either.sparkd("rollback", "demo", "1")
    assert_closed(head, 8000)


def test_an_agent_that_cannot_filter_binds_narrowly(local, gateway):
    head = local.cluster.nodes[0]
    head.agent.stop()
    head.start_agent(env={"PATH": f"{NO_FIREWALL}:{head.env['PATH']}"})
    try:
        assert "ready at http://127.0.0.1:8000" in local.run("--tp", "1").stdout
        assert not accepts(head.address, 8000)
        assert gateway.chat().status == 200
        assert "firewall" in local.findings()
        local.run("--tp", "1", "--expose", "lan")
        assert local.complete().status == 200
    finally:
        head.agent.stop()


def test_the_token_goes_only_to_the_hub_and_the_owners_mirror(empty):
    head = empty.cluster.nodes[0]
    empty.pipe(TOKEN.encode(), "secret", "set", "HF_TOKEN")
    head.hf_home.mkdir(parents=True, exist_ok=True)
    (head.hf_home / "token").write_text("hf_of_the_node")
    with MockHub(empty.cluster.host_address, 0) as other:
        other.add(FAKE_MODEL)
        empty.write("demo.yaml", RECIPE + f"env: {{HF_ENDPOINT: '{other.url}', COPY: $HF_TOKEN}}")
        assert "HF_TOKEN is withheld" in empty.run("--tp", "1").stderr
        assert {token for _, _, token in other.requests} == {None}
        (rank,) = empty.ranks()
        assert TOKEN not in json.dumps(rank)
        assert rank["environ"]["HF_TOKEN_PATH"] == "/dev/null"

        empty.sparkd("config", "set", "hub_mirror", other.url)
        try:
            other.add(FAKE_MODEL, "fake/second")
            empty.sparkd("pull", "fake/second")
            assert f"Bearer {TOKEN}" in {token for _, _, token in other.requests}
            empty.sparkd("restart", "demo")
            assert empty.ranks()[0]["environ"]["HF_TOKEN"] == TOKEN
        finally:
            empty.sparkd("config", "unset", "hub_mirror")
    assert fetch(empty.status()["endpoint"] + "/health").status == 200


def test_an_endpoint_that_only_the_rank_sees_gets_no_token_either(local):
    local.pipe(TOKEN.encode(), "secret", "set", "HF_TOKEN")
    for endpoint, token in (("https://huggingface.co/", TOKEN), ("https://huggingface.co.example", None)):
        settings = local.write(f"{token}.env", f"HF_ENDPOINT={endpoint}\n")
        local.run("--tp", "1", "--expose", "lan", "-o", f"env_file={settings}")
        assert local.ranks()[0]["environ"].get("HF_TOKEN") == token
    assert "HF_TOKEN is withheld" in local.sparkd("logs", "demo").stdout
    job = ["job", "run", local.recipe, *local.options, "--nodes", "1", "--", "env", "HF_ENDPOINT=http://other.example"]
    assert "[]" in local.sparkd(*job, "sh", "-c", 'echo "[$HF_TOKEN]"').stdout


def test_a_secret_that_straddles_a_cut_of_its_line_is_masked(either):
    either.pipe(TOKEN.encode(), "secret", "set", "HF_TOKEN")
    script = 'for n in 16370 16378 16383 32760; do printf "%${n}s%s end\\n" ValueError: "$HF_TOKEN"; done; exit 3'
    shown = either.sparkd(
        "run", "--name", "demo", "--image", IMAGE, *either.options, "--", "sh", "-c", script, check=False
    ).stderr
    logs = either.sparkd("logs", "demo").stdout
    assert logs.count("ValueError:*** end") == 4
    for words in (["logs", "--failed"], ["logs", "--tail", "1"], ["why"], ["status", "--json"]):
        shown += either.sparkd(words[0], "demo", *words[1:], check=False).stdout
    assert not any(TOKEN[at : at + 6] in shown + logs for at in range(len(TOKEN) - 5))
