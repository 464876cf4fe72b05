#!/usr/bin/env python3
"""Time `sparkd run` until the engine's process has started on both ranks, against two parallel `docker run -d`."""

import subprocess
import time
from pathlib import Path

from lab import IMAGE, Cluster, LabError, Mode, engine_arguments, wait_until
from report import compare
from temporary_cluster import temporary_cluster, write_program

GOAL = 2.0

# The engine first writes down the time, so the benchmark's own polling is not counted.
ENGINE = """#!/bin/bash
echo "$EPOCHREALTIME" > "/started/$VLLM_HOST_IP"
exec sleep infinity
"""
RECIPE = f"container: {IMAGE}\ncommand: vllm serve bench/model --tensor-parallel-size 2\n"


def time_docker(cluster: Cluster) -> float:
    argv = ["docker", "run", "--detach", "--name=peer", "--network=host", IMAGE, "sleep", "infinity"]
    began = time.time()
    calls = [subprocess.Popen(argv, env=node.env, stdout=subprocess.DEVNULL) for node in cluster.nodes]
    statuses = [call.wait() for call in calls]
    took = time.time() - began
    if any(statuses):
        raise LabError("`docker run` failed")
    for node in cluster.nodes:
        node.docker("rm", "--force", "peer")
    return took


def time_sparkd(cluster: Cluster, folder: Path) -> float:
    marks = [folder / "started" / node.fabric_address for node in cluster.nodes]
    options = ["--detach", *engine_arguments(cluster.mode, folder / "bin"), "-v", f"{folder}/started:/started"]
    began = time.time()
    cluster.sparkd("run", folder / "launch.yaml", *options)
    if not wait_until(lambda: all(mark.exists() and mark.read_text() for mark in marks), 60):
        raise LabError(f"the ranks did not start:\n{cluster.sparkd('status').stdout}")
    took = max(float(mark.read_text()) for mark in marks) - began
    cluster.sparkd("rm", "launch")
    for mark in marks:
        mark.unlink()
    return took


def put_model(cache: Path) -> None:
    """Give the nodes a model, so that each start has one to check."""
    repository = cache / "hub/models--bench--model"
    snapshot = repository / "snapshots" / ("0" * 40)
    for folder in (snapshot, repository / "refs"):
        folder.mkdir(parents=True)
    (repository / "refs/main").write_text(snapshot.name)
    (snapshot / "config.json").write_text("{}")
    for number in range(50):
        (snapshot / f"{number}.safetensors").write_text(str(number))


def main() -> None:
    with temporary_cluster(Mode.ISOLATED, empty=True) as (cluster, folder):
        (folder / "started").mkdir()
        write_program(folder / "bin/vllm", ENGINE)
        (folder / "launch.yaml").write_text(RECIPE)
        put_model(cluster.nodes[0].hf_home)
        cluster.sparkd("pull", folder / "launch.yaml")
        compare(
            ("sparkd run, until both engines have started", lambda: time_sparkd(cluster, folder)),
            ("two parallel docker run -d", lambda: time_docker(cluster)),
            goal=GOAL,
        )


if __name__ == "__main__":
    main()
