#!/usr/bin/env python3
"""Measure one controller with 20 real agents on loopback, and then with 200."""

import contextlib
import statistics
import subprocess
import time

from lab import Cluster, LabError, Mode, fetch, wait_until
from process_usage import cpu_seconds, megabytes, pid_of
from report import BINARY
from temporary_cluster import temporary_cluster

COUNTS = (20, 200)
MOST_MB = 200
SCRAPES = 12
SCRAPE_S = 5


def online(cluster: Cluster) -> int:
    return sum(it["state"] == "online" for it in cluster.status()["nodes"])


def grow(cluster: Cluster, count: int, agents: contextlib.ExitStack) -> None:
    token = cluster.sparkd("token", "--uses", str(count)).stdout.strip()
    for number in range(online(cluster), count):
        options = ["--state-dir", str(cluster.folder / f"more/{number}"), "--name", f"more-{number}", "--join", token]
        agent = subprocess.Popen([str(BINARY), "agent", *options], env=cluster.nodes[0].env, stderr=subprocess.DEVNULL)
        agents.callback(agents.enter_context(agent).terminate)
    if not wait_until(lambda: online(cluster) == count, 300):
        raise LabError(f"only {online(cluster)} of {count} agents are online")


def measure(cluster: Cluster, count: int) -> dict[str, float]:
    pid = pid_of(cluster.controller)
    url = f"http://{cluster.web_access()['address']}/metrics"
    began, before = time.monotonic(), cpu_seconds(pid)
    scrapes = []
    for _ in range(SCRAPES):
        time.sleep(SCRAPE_S)
        asked = time.monotonic()
        lines = fetch(url).text.splitlines()
        scrapes.append(time.monotonic() - asked)
        if sum(it.startswith("sparkd_node_up{") and it.endswith(" 1") for it in lines) != count:
            raise LabError("a node has gone offline")
    return {
        "memory, MB": megabytes(pid)["Rss"],
        "CPU, % of a core": 100 * (cpu_seconds(pid) - before) / (time.monotonic() - began),
        "scrape, ms": 1000 * statistics.median(scrapes),
    }


def main() -> None:
    figures = []
    with temporary_cluster(Mode.LOCAL, 1) as (cluster, _), contextlib.ExitStack() as agents:
        for count in COUNTS:
            grow(cluster, count, agents)
            figures.append(measure(cluster, count))
    few, many = figures
    most = COUNTS[1] / COUNTS[0]
    for what in few:
        ratio = many[what] / few[what]
        verdict = f"the goal of at most {most:g} is {'met' if ratio <= most else 'missed'}"
        print(
            f"{what:18} {few[what]:7.1f} with {COUNTS[0]} agents, then {many[what]:7.1f}: ratio {ratio:.1f}; {verdict}"
        )
    print(f"the goal of at most {MOST_MB} MB is {'met' if many['memory, MB'] <= MOST_MB else 'missed'}")


if __name__ == "__main__":
    main()
