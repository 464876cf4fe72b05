#!/usr/bin/env python3
"""Measure how far one hog gets past the same floor under the memory guard, and under earlyoom."""

import random
import statistics
import subprocess
import time
from pathlib import Path

from lab import IMAGE, Cluster, LabError, Mode, memory_available
from lab.packages import debian_program
from report import ROOT
from temporary_cluster import temporary_cluster

GOAL = 0.25
ROUNDS = 9
MIB = 1 << 20
# This pause lets the last hog's memory come back, and the node report it.
SETTLE_S = 5
HOG = ROOT / "bench/hog.py"


def under_guard(cluster: Cluster, floor: int, record: Path) -> None:
    options = ["--image", IMAGE, "-v", f"{HOG}:/hog.py", "-v", f"{record.parent}:/out", "--no-cache-dirs"]
    options += ["-o", f"sparkd.memory_floor={floor}", "-o", "sparkd.max_restarts=0"]
    result = cluster.sparkd("run", *options, "--", "python3", "/hog.py", f"/out/{record.name}", check=False)
    cluster.sparkd("rm", "--all")
    if "the guard has killed" not in result.stderr:
        raise LabError(f"the guard did not kill the hog:\n{result.stderr}")


def under_earlyoom(floor: int, record: Path) -> None:
    """earlyoom runs in a PID namespace where it finds only the hog. Its limit for SIGKILL is the floor too."""
    script = '"$1" -M "$2,$2" -s 100,100 -r 0 & python3 "$3" "$4"; exit $?'
    argv = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", str(debian_program("earlyoom"))]
    result = subprocess.run(
        [*argv, str(floor // 1024), str(HOG), str(record)], capture_output=True, text=True, check=False
    )
    if "sending SIGKILL" not in result.stderr:
        raise LabError(f"earlyoom did not kill the hog:\n{result.stderr}")


def main() -> None:
    overshoots: dict[str, list[float]] = {"sparkd's guard": [], "earlyoom": []}
    with temporary_cluster(Mode.ISOLATED, 1) as (cluster, folder):
        record = folder / "out/least"
        record.parent.mkdir()
        for number in range(ROUNDS):
            # Each round has another distance, so that neither killer's polling falls in step with the hog.
            distance = random.Random(number).randint(1000, 1500) * MIB
            for who, figures in overshoots.items():
                time.sleep(SETTLE_S)
                floor = (memory_available() - distance) // MIB * MIB
                if who == "earlyoom":
                    under_earlyoom(floor, record)
                else:
                    under_guard(cluster, floor, record)
                figures.append(max(0, floor - int(record.read_text())) / MIB)
                record.unlink()
    for who, figures in overshoots.items():
        spread = f"{min(figures):.0f} to {max(figures):.0f}"
        print(f"{who:16} median {statistics.median(figures):6.1f} MiB past the floor ({spread}, {ROUNDS} rounds)")
    ours, peers = (statistics.median(it) for it in overshoots.values())
    print(f"ratio {ours / peers:.3f}; the goal of at most {GOAL:g} is {'met' if ours / peers <= GOAL else 'missed'}")


if __name__ == "__main__":
    main()
