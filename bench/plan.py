#!/usr/bin/env python3
"""Time `sparkd plan` against `sparkrun run --dry-run`, on one two-node recipe."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import IMAGE, LabError
from lab.cache import cached, download_environment, fingerprint
from lab.commands import SYSTEM_PATH, Argument, run
from lab.conda import conda_environment
from report import BINARY, compare

GOAL = 1 / 40
SPARKRUN = "sparkrun==0.4.2"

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
# These spare sparkrun every wait for the network, which would flatter sparkd.
OFFLINE = ("--offline", "--no-auto-detect", "--no-sync-tuning", "--trust")
INSIDE = "--inside"


def recent_python() -> Path:
    """sparkrun needs 3.12 or later."""
    ask = "import sys; assert sys.version_info >= (3, 12); print(sys.executable)"
    for program in filter(None, map(shutil.which, ("python3", "python3.12", "python3.13", "python3.14"))):
        if (result := run([program, "-c", ask], check=False)).returncode == 0:
            return Path(result.stdout.strip())
    return conda_environment("python=3.12") / "bin/python3.12"


def sparkrun_environment() -> Path:
    python = recent_python()

    def install(target: Path) -> None:
        run([python, "-m", "venv", target], timeout=300, remedy=f"install the venv module of {python}")
        run([target / "bin/pip", "install", "--quiet", SPARKRUN], env=download_environment(), timeout=900)

    return cached(f"sparkrun-{fingerprint(SPARKRUN, str(python))}", install)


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


def measure(prefix: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="sparkd-bench-") as name:
        home = Path(name)
        (home / ".config/sparkrun").mkdir(parents=True)
        (home / ".config/sparkrun/registries.yaml").write_text("registries: []\n")
        recipe = home / "plan.yaml"
        recipe.write_text(RECIPE)
        ours: list[Argument] = [BINARY, "plan", recipe, "--assume-nodes", "2"]
        # The script's first line names the folder in which it was installed, which has been renamed since.
        peer: list[Argument] = [prefix / "bin/python", prefix / "bin/sparkrun", "run", recipe, "--dry-run"]
        peer += ["--hosts", "127.0.0.2,127.0.0.3", *OFFLINE]
        compare(
            ("sparkd plan", lambda: time_plan(ours, home)),
            ("sparkrun run --dry-run", lambda: time_plan(peer, home)),
            goal=GOAL,
        )


def main() -> int:
    if sys.argv[1:2] == [INSIDE]:
        measure(Path(sys.argv[2]))
        return 0
    # Both run in one empty network namespace, entered before the clock starts.
    isolate = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    try:
        run([*isolate, "true"], remedy="run this benchmark as root")
        prefix = sparkrun_environment()
    except LabError as error:
        print(f"This benchmark needs a network namespace and sparkrun: {error}", file=sys.stderr)
        return 1
    return subprocess.call([*isolate, sys.executable, __file__, INSIDE, str(prefix)])


if __name__ == "__main__":
    sys.exit(main())
