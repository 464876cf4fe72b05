#!/usr/bin/env python3
"""Time `sparkd plan` against `sparkrun run --dry-run`, on one two-node recipe."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import IMAGE, LabError
from lab.commands import SYSTEM_PATH, Argument, run
from report import BINARY, compare
from sparkrun_peer import OFFLINE, configure, sparkrun_command

GOAL = 1 / 20

RECIPE = f"""\
recipe_version: "2"
model: Qwen/Qwen3.5-9B
runtime: vllm
container: {IMAGE}
defaults:
  port: 8000
  tensor_parallel: 2
  max_model_len: 65536
command: |
  vllm serve {{model}} --port {{port}} \\
    --tensor-parallel-size {{tensor_parallel}} \\
    --max-model-len {{max_model_len}}
"""
PLANNED = "--max-model-len 65536"
INSIDE = "--inside"


def time_plan(argv: list[Argument], home: Path) -> float:
    env = {
        "HOME": str(home),
        "PATH": SYSTEM_PATH,
        "DOCKER_HOST": f"unix://{home}/absent.sock",
        "HF_HUB_OFFLINE": "1",
        "SPARKRUN_NO_TELEMETRY": "1",
    }
    began = time.perf_counter()
    result = run(argv, env=env, cwd=home)
    took = time.perf_counter() - began
    if PLANNED not in result.stdout + result.stderr:
        raise LabError(f"{argv[0]} printed no plan:\n{result.stdout}{result.stderr}")
    return took


def measure(sparkrun: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="sparkd-bench-") as name:
        home = Path(name)
        configure(home)
        recipe = home / "plan.yaml"
        recipe.write_text(RECIPE)
        ours: list[Argument] = [BINARY, "plan", recipe, "--assume-nodes", "2"]
        peer: list[Argument] = [*sparkrun, "run", recipe, "--dry-run"]
        peer += ["--hosts", "127.0.0.2,127.0.0.3", *OFFLINE]
        compare(
            ("sparkd plan", lambda: time_plan(ours, home)),
            ("sparkrun run --dry-run", lambda: time_plan(peer, home)),
            goal=GOAL,
        )


def main() -> int:
    if sys.argv[1:2] == [INSIDE]:
        measure(sys.argv[2:])
        return 0
    # Both launchers run in one empty network namespace, entered before the clock starts.
    isolate = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    try:
        run([*isolate, "true"], remedy="run this benchmark as root")
        sparkrun = sparkrun_command()
    except LabError as error:
        print(f"This benchmark needs a network namespace and sparkrun: {error}", file=sys.stderr)
        return 1
    return subprocess.call([*isolate, sys.executable, __file__, INSIDE, *sparkrun])


if __name__ == "__main__":
    sys.exit(main())
