"""What a user does at the terminal, against a lab cluster and the fake engine."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from lab import IMAGE, Cluster, LabError, Mode, engine_arguments, fetch, listen_arguments, memory_available, wait_until

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build/sparkd"
FAKE_ENGINE = Path(__file__).with_name("fake_engine")
# With this much available, the nodes' Docker engines keep their data in memory, at some 200 MB a node.
AMPLE_MEMORY = 12 << 30
NO_RESTARTS = ("-o", "sparkd.max_restarts=0")
# Health probes generate tokens too, so a test that counts a real engine's tokens turns them off.
NO_PROBES = ("-o", "sparkd.probe_interval_s=86400")

RECIPE = f"""\
model: fake/model
container: {IMAGE}
defaults:
  port: 8000
  host: 0.0.0.0
  tensor_parallel: 2
command: |
  vllm serve {{model}} --host {{host}} --port {{port}} \\
    --tensor-parallel-size {{tensor_parallel}}
"""


def new_cluster(mode, node_count=2, **options):
    """Returns a cluster in a folder of its own, to be started by a `with` block."""
    folder = Path(tempfile.mkdtemp(prefix="sparkd-test-", dir="/var/tmp"))
    return Cluster(folder, mode, BINARY, node_count, docker_in_memory=memory_available() > AMPLE_MEMORY, **options)


def eventually(condition, timeout_s=30):
    # Most conditions start a client, so a long wait with short pauses would take a fifth of a core.
    assert wait_until(condition, timeout_s, longest_pause_s=0.5)


def assert_explains(result, status, *phrases):
    assert result.returncode == status, result.stderr
    for phrase in (*phrases, "error: ", "remedy: "):
        assert phrase in result.stderr, result.stderr


def process_file(pid, name):
    """Returns a file of the process's folder in /proc, or nothing if the process has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def or_skip(what, obtain, *arguments):
    try:
        return obtain(*arguments)
    except LabError as error:
        pytest.skip(f"needs {what}: {error}")


@functools.cache
def _web_access(cluster):
    return cluster.web_access()


class Metrics:
    """One scrape of the controller."""

    def __init__(self, cluster):
        access = _web_access(cluster)
        self.text = fetch(
            f"http://{access['address']}/metrics", headers={"Authorization": f"Bearer {access['token']}"}
        ).text
        lines = re.findall(r"(?m)^([\w:]+)(\{.*\})? (\S+)$", self.text)
        self._series = [(it[0], dict(re.findall(r'(\w+)="(.*?)"', it[1])), float(it[2])) for it in lines]

    def select(self, pattern, **labels):
        return [it for it in self._series if re.fullmatch(pattern, it[0]) and labels.items() <= it[1].items()]

    def value(self, name, /, **labels):
        """Returns the value of the one series that matches, or None if none does."""
        (found,) = self.select(name, **labels) or [(name, labels, None)]
        return found[2]


class Harness:
    """Runs and inspects the deployment `demo`, with a folder for its recipe and mods."""

    def __init__(self, cluster, folder, docker, programs=FAKE_ENGINE):
        self.cluster = cluster
        self.sparkd = cluster.sparkd
        self.folder = folder
        self.docker = docker
        self._began_ms = time.time() * 1000
        self.recipe = self.write("demo.yaml", RECIPE)
        self._mark = f"TEST_MARK={uuid.uuid4().hex}"
        engine = engine_arguments(Mode.ISOLATED if docker else Mode.LOCAL, programs)
        self._listening = listen_arguments(cluster.mode)
        self.options = [*self._listening, *engine, "-e", self._mark]

    @property
    def options_of_no_server(self):
        return self.options[len(self._listening) :]

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def set_memory(self, total_mib, available_mib):
        text = f"MemTotal: {total_mib << 10} kB\nMemAvailable: {available_mib << 10} kB\n"
        self.write("root/proc/meminfo.new", text).rename(self.folder / "root/proc/meminfo")

    @contextlib.contextmanager
    def memory_of_its_own(self, total_mib):
        """Restarts the head's agent with the folder `root` as its sysroot, so that `set_memory` sets what it sees."""
        node = self.cluster.nodes[0]
        self.set_memory(total_mib, total_mib)
        node.agent.stop()
        node.start_agent("--sysroot", self.folder / "root")
        try:
            yield
        finally:
            node.agent.stop()

    def mod(self, name, script):
        return self.write(f"mods/{name}/run.sh", f"#!/bin/bash\nset -e\n{script}\n").parent

    def run(self, *arguments, check=True):
        return self.sparkd("run", self.recipe, *self.options, *arguments, check=check)

    def pipe(self, data, *arguments):
        """Runs the client with bytes on its standard input."""
        argv = [self.cluster.binary, *arguments]
        return subprocess.run(argv, input=data, env=self.cluster.env, capture_output=True, timeout=60, check=False)

    def start(self, *arguments):
        """Runs the client in the background."""
        argv = [self.cluster.binary, *arguments]
        return subprocess.Popen(argv, env=self.cluster.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def moved(self, node, direction):
        """Returns the bytes that the node has transferred, as of its next report."""
        seen = Metrics(self.cluster).value("sparkd_node_heartbeat_age_seconds", node=node.name)
        ages = [seen]
        eventually(
            lambda: ages.append(Metrics(self.cluster).value("sparkd_node_heartbeat_age_seconds", node=node.name))
            or ages[-1] < ages[-2]
        )
        return Metrics(self.cluster).value("sparkd_transfer_bytes_total", node=node.name, direction=direction)

    def report(self, *arguments):
        return json.loads(self.sparkd(*arguments, "--json").stdout)

    def findings(self, *arguments):
        """Returns the findings of `sparkd doctor`, by id."""
        report = json.loads(self.sparkd("doctor", "--json", *arguments, check=False).stdout)
        return {it["id"]: it for it in report["findings"]}

    def events(self, kind):
        events = map(json.loads, self.sparkd("events", "--json").stdout.splitlines())
        return [it for it in events if it["type"] == kind and it["unix_ms"] >= self._began_ms]

    def status(self):
        (deployment,) = [it for it in self.cluster.status()["deployments"] if it["name"] == "demo"]
        return deployment

    def await_phase(self, phase):
        eventually(lambda: self.status()["phase"] == phase)

    def await_restart(self, count=1, timeout_s=60):
        """Waits until the deployment serves again, and returns the failure that led to the restart."""
        eventually(lambda: (it := self.status())["restarts"] == count and it["phase"] == "ready", timeout_s)
        assert self.complete().status == 200
        return self.report("why", "demo")["failures"][0]

    def rank_process(self, rank):
        (found,) = (it for it in self.processes() if b"--node-rank\0%d\0" % rank in process_file(it, "cmdline"))
        return found

    def ask(self, path, body=None, **options):
        return fetch(self.status()["endpoint"] + path, body, **options)

    def complete(self, **options):
        return self.ask("/v1/completions", {"model": "fake/model", "prompt": "a"}, **options)

    def ranks(self):
        """Returns the arguments, variables and files that each rank of the fake engine sees."""
        ranks = json.loads(self.ask("/fake/ranks").text)
        for rank in ranks:
            rank["argv"] = [os.fsdecode(bytes.fromhex(word)) for word in rank["argv"]]
            rank["environ"] = {name: os.fsdecode(bytes.fromhex(value)) for name, value in rank["environ"].items()}
        return ranks

    def processes(self):
        """Returns the host's PIDs of the running processes that any rank of this test has started."""
        found = set()
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if self._mark.encode() in (folder / "environ").read_bytes().split(b"\0"):
                    found.add(int(folder.name))
            except OSError:
                continue
        return found

    def containers(self, *options):
        """Returns the names of sparkd's containers on all nodes."""
        listed = (
            node.docker("ps", "--filter=label=sparkd.node", "--format={{.Names}}", *options)
            for node in self.cluster.nodes
        )
        return sorted({name for result in listed for name in result.stdout.split()})

    def assert_nothing_runs(self):
        assert self.processes() == set()
        if self.docker:
            assert self.containers() == []
