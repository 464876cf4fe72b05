#!/usr/bin/env python3
"""Time `run`, `status` and `stop` of sparkd and of the real sparkrun, with one recipe on the same two nodes."""

import time
from pathlib import Path

from lab import IMAGE, Cluster, LabError, Mode, fetch, wait_until
from lab.commands import Argument, run
from launch import put_model
from report import BINARY, ROOT, report
from sparkrun_peer import OFFLINE, reaching, sparkrun_command
from temporary_cluster import temporary_cluster, write_program

GOALS = {"run": 1 / 40, "status": 1 / 20, "stop": 1 / 5}
ROUNDS = 7

# The engine first writes down the time, so neither its own start nor the benchmark's polling is counted.
ENGINE = """#!/bin/bash
echo "$EPOCHREALTIME" > "/started/$([[ $* == *--headless* ]] && echo 1 || echo 0)"
exec /fake/vllm "$@"
"""
RECIPE = f"""\
recipe_version: "2"
model: bench/model
runtime: vllm
container: {IMAGE}
executor_config:
  privileged: false
  ulimit: ["nofile=1024:1024"]
  devices: []
  volumes: ["FOLDER/bin:/opt/engine/bin:ro", "FOLDER/started:/started", "{ROOT}/tests/e2e/fake_engine:/fake:ro"]
defaults: {{port: 8000, tensor_parallel: 2}}
command: vllm serve {{model}} --port {{port}} --tensor-parallel-size {{tensor_parallel}}
"""

Commands = dict[str, list[Argument]]


def serves(cluster: Cluster) -> bool:
    try:
        return fetch(f"http://{cluster.nodes[0].address}:8000/v1/completions", {"prompt": "a"}).status == 200
    except LabError:
        return False


def time_round(cluster: Cluster, folder: Path, commands: Commands, env: dict[str, str]) -> dict[str, float]:
    """Return the seconds that each verb took, after checking that it has done its work."""
    marks = [folder / "started" / rank for rank in "01"]
    began = time.time()
    run(commands["run"], env=env, timeout=300)
    if not wait_until(lambda: serves(cluster), 60):
        raise LabError(f"nothing serves after {commands['run']}")
    seconds = {"run": max(float(mark.read_text()) for mark in marks) - began}
    for verb in ("status", "stop"):
        began = time.time()
        shown = run(commands[verb], env=env, timeout=300).stdout
        seconds[verb] = time.time() - began
        if verb == "status" and "both" not in shown:
            raise LabError(f"the status lacks the deployment:\n{shown}")
    if any(node.docker("ps", "--quiet").stdout for node in cluster.nodes):
        raise LabError(f"a container still runs after {commands['stop']}")
    # Removing the deployment keeps sparkd from reusing its containers.
    cluster.sparkd("rm", "--all")
    for mark in marks:
        mark.unlink()
    return seconds


def measure(cluster: Cluster, folder: Path) -> None:
    recipe = folder / "both.yaml"
    recipe.write_text(RECIPE.replace("FOLDER", str(folder)))
    for node in cluster.nodes:
        put_model(node.hf_home)
    cluster.sparkd("pull", recipe)
    ours: Commands = {
        "run": [BINARY, "run", recipe, "--detach", "--offline"],
        "status": [BINARY, "status"],
        "stop": [BINARY, "stop", "both"],
    }
    sparkrun = cluster.nodes[0].inside(sparkrun_command())
    hosts = ["--hosts", ",".join(it.address for it in cluster.nodes)]
    peer: Commands = {
        "run": [*sparkrun, "run", recipe, *hosts, *OFFLINE, "--no-ready-wait", "--no-follow"],
        "status": [*sparkrun, "status", *hosts],
        "stop": [*sparkrun, "stop", recipe, *hosts],
    }
    with reaching(cluster, folder) as env:
        turns = ((ours, cluster.env), (peer, env))
        rounds = [[time_round(cluster, folder, *turn) for turn in turns] for _ in range(ROUNDS + 1)][1:]
    for verb, goal in GOALS.items():
        report((f"sparkd {verb}", f"sparkrun {verb}"), [(own[verb], other[verb]) for own, other in rounds], goal=goal)


def main() -> None:
    with temporary_cluster(Mode.ISOLATED, empty=True) as (cluster, folder):
        (folder / "started").mkdir()
        write_program(folder / "bin/vllm", ENGINE)
        write_program(folder / "bin/kill", '#!/bin/bash\nkill "$@"\n')  # sparkrun wants it in the image.
        measure(cluster, folder)


if __name__ == "__main__":
    main()
