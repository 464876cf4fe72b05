#!/usr/bin/env python3
"""Time how soon a crash, a silent node and a frozen rank are noticed, and a first restart against `docker run -d`."""

import json
import os
import signal
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from lab import IMAGE, Cluster, LabError, Mode, engine_arguments, wait_until
from launch import time_docker
from report import ROOT, compare
from temporary_cluster import temporary_cluster

RECIPE = f"""\
container: {IMAGE}
command: |
  echo "$EPOCHREALTIME" > "/started/$VLLM_HOST_IP"
  vllm serve bench/model --tensor-parallel-size 2
"""


class Deployment:
    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self._cluster = cluster
        self._folder = folder
        self._marks = [folder / "started" / node.fabric_address for node in cluster.nodes]

    def _serve(self) -> list[int]:
        """Start with a whole budget, so that the next restart is a first one. Return each rank's engine process."""
        options = [*engine_arguments(self._cluster.mode, ROOT / "tests/e2e/fake_engine"), "--no-fetch"]
        self._cluster.sparkd("rm", "--all")
        self._cluster.sparkd("run", self._folder / "bench.yaml", *options, "-v", f"{self._folder}/started:/started")
        for mark in self._marks:
            mark.unlink()
        engines = []
        for node in self._cluster.nodes:
            container = node.docker("ps", "--quiet").stdout.strip()
            engines.append(int(node.docker("top", container, "-o", "pid").stdout.split()[-1]))
        return engines

    def _until(self, began: float, condition: Callable[[], object]) -> float:
        if not wait_until(condition, 400):
            raise LabError(f"nothing has happened:\n{self._cluster.sparkd('status').stdout}")
        return time.time() - began

    def _until_event(self, began: float, kind: str) -> float:
        """The time is the controller's own timestamp, so that the benchmark's polling is not counted."""

        def times() -> list[float]:
            events = map(json.loads, self._cluster.sparkd("events", "--json").stdout.splitlines())
            return [it["unix_ms"] / 1000 for it in events if it["type"] == kind and it["unix_ms"] / 1000 >= began]

        time.sleep(1)
        self._until(began, times)
        return times()[0] - began

    def notice(self, how: signal.Signals) -> float:
        """The phase becomes `restarting` in the write that records the failure."""
        worker = self._serve()[1]
        began = time.time()
        os.kill(worker, how)
        return self._until_event(began, "failed")

    def restart(self) -> float:
        """Both ranks are killed, so their memory is back at once."""
        engines = self._serve()
        began = time.time()
        for pid in engines:
            os.kill(pid, signal.SIGKILL)
        self._until(began, lambda: all(mark.exists() and mark.read_text() for mark in self._marks))
        took = max(float(mark.read_text()) for mark in self._marks) - began
        self._cluster.sparkd("rm", "--all")
        return took

    def silence(self) -> float:
        node = self._cluster.nodes[1]
        agent = node.agent.process
        if agent is None:
            raise LabError("the agent does not run")
        began = time.time()
        os.kill(agent.pid, signal.SIGSTOP)
        try:
            return self._until_event(began, "node-offline")
        finally:
            os.kill(agent.pid, signal.SIGCONT)
            node.wait_online()


def against_limit(name: str, measure: Callable[[], float], limit_s: float, rounds: int) -> None:
    seconds = [measure() for _ in range(rounds)]
    verdict = "met" if max(seconds) <= limit_s else "missed"
    figures = f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s, {rounds} rounds"
    print(f"{name:32} {figures}; the goal of at most {limit_s:g} s is {verdict}", flush=True)


def main() -> None:
    with temporary_cluster(Mode.ISOLATED) as (cluster, folder):
        (folder / "started").mkdir()
        (folder / "bench.yaml").write_text(RECIPE)
        deployment = Deployment(cluster, folder)
        against_limit("a rank's exit to `restarting`", lambda: deployment.notice(signal.SIGKILL), 0.5, 7)
        compare(
            ("both ranks killed, until both run again", deployment.restart),
            ("two parallel docker run -d", lambda: time_docker(cluster)),
            goal=3,
            rounds=7,
        )
        against_limit("a silent node to `offline`", deployment.silence, 5, 3)
        against_limit("a frozen rank to `restarting`", lambda: deployment.notice(signal.SIGSTOP), 60, 2)


if __name__ == "__main__":
    main()
