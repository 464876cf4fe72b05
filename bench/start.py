#!/usr/bin/env python3
"""Time four starts of real vLLM on two ranks to their first completion, against `docker run` of the same command."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from lab import IMAGE, MODEL, Cluster, LabError, Mode, fetch, vllm_arguments, wait_until
from report import ROOT, report
from temporary_cluster import temporary_cluster

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
NAME = "distilgpt2"
PROMPT = {"model": MODEL, "prompt": "One, two, three,", "temperature": 0}
TOKENS = 8


class Starts:
    def __init__(self, cluster: Cluster) -> None:
        self.texts: set[str] = set()
        self._cluster = cluster
        self._engine = vllm_arguments(cluster.mode)
        self._recipe = [str(ROOT / f"recipes/cpu/{NAME}.yaml"), "--tp", "2", *self._engine]
        self._url = f"http://{cluster.nodes[0].address}:8000"
        self._key = cluster.sparkd("key", "create", "bench").stdout.strip()

    def _completes(self, url: str, headers: dict[str, str] | None = None, tokens: int = TOKENS) -> bool:
        try:
            reply = fetch(url + "/v1/completions", PROMPT | {"max_tokens": tokens}, headers=headers)
        except LabError:
            return False
        if reply.status == 200 and tokens == TOKENS:
            self.texts.add(json.loads(reply.text)["choices"][0]["text"])
        return reply.status == 200

    def _until(self, condition: Callable[[], object]) -> None:
        if not wait_until(condition, 600, longest_pause_s=0.05):
            raise LabError(f"nothing has happened:\n{self._cluster.sparkd('status').stdout}")

    def _time_to_completion(self, act: Callable[[], object]) -> float:
        began = time.monotonic()
        act()
        self._until(lambda: self._completes(self._url))
        return time.monotonic() - began

    def _status(self) -> dict[str, Any]:
        return dict(self._cluster.status()["deployments"][0])

    def _await_standby(self) -> None:
        while not (self._status()["standby"] or {}).get("parked"):
            time.sleep(1)

    def plain(self) -> float:
        """The containers get the caches that sparkd's get, so neither side compiles or inspects the model again."""
        plan = self._cluster.sparkd("plan", *self._recipe, "-o", "sparkd.fast_start=false", "--json").stdout
        commands = []
        for node, rank in zip(self._cluster.nodes, json.loads(plan)["ranks"], strict=True):
            words = ["docker", "run", "--detach", "--name=peer", "--network=host", "--shm-size=1g", *self._engine[-2:]]
            words += ["-v", f"{node.hf_home}:/root/.cache/huggingface"]
            words += ["-v", f"{node.state_dir}/caches/.cache/vllm:/root/.cache/vllm"]
            words += [f"--env={name}={value}" for name, value in rank["env"].items()]
            commands.append((node, [*words, IMAGE, "bash", "-c", rank["command"]]))
        took = self._time_to_completion(
            lambda: [it.wait() for it in [node.popen(words, stdout=subprocess.DEVNULL) for node, words in commands]]
        )
        for node in self._cluster.nodes:
            node.docker("rm", "--force", "peer")
        return took

    def first(self) -> float:
        return self._time_to_completion(lambda: self._cluster.sparkd("run", *self._recipe, "--detach"))

    def changed_flag(self) -> float:
        """The outage lasts from the old revision's last completion, which is short so that its time is known well."""
        self._await_standby()
        self._cluster.sparkd("run", *self._recipe, "-o", "max_model_len=256", "--detach")
        last = time.monotonic()
        while self._completes(self._url, tokens=1):
            last = time.monotonic()
            time.sleep(0.1)
        self._until(lambda: self._completes(self._url))
        return time.monotonic() - last

    def crash(self) -> float:
        """The second rank's worker is killed, as the kernel would kill it."""
        self._await_standby()
        node = self._cluster.nodes[1]
        listed = (node.docker("top", it, "-o", "pid,args").stdout for it in node.docker("ps", "--quiet").stdout.split())
        (worker,) = [int(row.split()[0]) for text in listed for row in text.splitlines() if "VLLM::Worker" in row]
        return self._time_to_completion(lambda: os.kill(worker, signal.SIGKILL))

    def wake(self) -> float:
        self._cluster.sparkd("run", *self._recipe, "-o", "max_model_len=256", "-o", "sparkd.on_demand=true")
        self._cluster.sparkd("stop", NAME)
        self._await_standby()
        began = time.monotonic()
        if not self._completes(f"http://{self._cluster.gateway}", {"Authorization": f"Bearer {self._key}"}):
            raise LabError("the gateway has not woken the model")
        return time.monotonic() - began

    def phases(self) -> str:
        self._until(lambda: self._status()["phase"] == "ready")
        return ", ".join(f"{name} {it:.1f}" for name, it in self._status()["startup_seconds"].items() if it >= 0.05)


def main() -> None:
    with temporary_cluster(Mode.ISOLATED) as (cluster, _):
        starts = Starts(cluster)
        ours = {
            "a first start, with nothing parked": (starts.first, 0.6),
            "the outage when a flag is changed": (starts.changed_flag, 0.25),
            "from a crash to the next reply": (starts.crash, 0.25),
            "a request that wakes an on-demand model": (starts.wake, 0.25),
        }
        samples: dict[str, list[tuple[float, float]]] = {name: [] for name in ours}
        starts.first()  # This fills the caches.
        for _round in range(ROUNDS):
            cluster.sparkd("rm", NAME)
            plain = starts.plain()
            for name, (start, _goal) in ours.items():
                samples[name].append((start(), plain))
                print(f"{name}: {samples[name][-1][0]:.1f} s ({starts.phases()})", file=sys.stderr)
        for name, (_start, goal) in ours.items():
            report((name, "docker run of the same command"), samples[name], goal=goal)
        print(f"the text at temperature 0 is {'the same in all' if len(starts.texts) == 1 else starts.texts}")


if __name__ == "__main__":
    main()
