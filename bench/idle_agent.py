#!/usr/bin/env python3
"""Measure an idle agent's memory and CPU time, beside a node exporter that is scraped every five seconds."""

import contextlib
import subprocess
import time

from lab import LabError, choose_mode, fetch, free_ports, wait_until
from lab.packages import debian_program
from process_usage import cpu_seconds, megabytes
from temporary_cluster import temporary_cluster

MOST_MB = 40
MOST_PERCENT = 0.5
SCRAPE_S = 5
WARM_UP_SCRAPES = 4
SCRAPES = 24


def answers(url: str) -> bool:
    with contextlib.suppress(LabError):
        return fetch(url).status == 200
    return False


def scrape(url: str, times: int) -> None:
    for _ in range(times):
        if not answers(url):
            raise LabError("the node exporter does not answer")
        time.sleep(SCRAPE_S)


def measure(pids: dict[str, int], url: str) -> None:
    scrape(url, WARM_UP_SCRAPES)
    began, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in pids.values()}
    scrape(url, SCRAPES)
    figures = []
    for name, pid in pids.items():
        percent = 100 * (cpu_seconds(pid) - before[pid]) / (time.monotonic() - began)
        memory = megabytes(pid)
        figures.append((memory["Rss"], percent))
        resident = f"{memory['Rss']:5.1f} MB resident ({memory['Anonymous']:.1f} anonymous)"
        print(f"{name:16} {resident}, {percent:.3f} % of a core")
    ours, peer = figures
    for what, own, other, goal in zip(("memory", "CPU"), ours, peer, (MOST_MB, MOST_PERCENT), strict=True):
        print(f"{what} ratio {own / other:.2f}; the goal of at most {goal} is {'met' if own <= goal else 'missed'}")


def main() -> None:
    program = debian_program("prometheus-node-exporter")
    with temporary_cluster(choose_mode().mode, 1) as (cluster, _):
        (node,) = cluster.nodes
        address = f"{node.address}:{free_ports(1)[0]}"
        with node.popen([program, f"--web.listen-address={address}"], stderr=subprocess.DEVNULL) as exporter:
            try:
                url = f"http://{address}/metrics"
                if not wait_until(lambda: answers(url), 30) or not node.agent.process:
                    raise LabError("the node exporter or the agent did not start")
                measure({"sparkd agent": node.agent.process.pid, "node exporter": exporter.pid}, url)
            finally:
                exporter.terminate()


if __name__ == "__main__":
    main()
