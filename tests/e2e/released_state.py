"""State folders as a release has written them, with what it then reported. Their keys and secrets guard nothing.

To add this version's, as root: PYTHONPATH=. python3 tests/e2e/released_state.py
"""

import contextlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import BINARY, FAKE_ENGINE, ROOT, eventually
from lab.benchmark_tools import LLAMA_BENCHY
from lab.commands import SYSTEM_PATH, run
from lab.model import download_model
from lab.packages import python_package
from lab.vllm import vllm_environment

ARCHIVES = Path(__file__).with_name("released")
# The engine comes from a stored mod, so that starting it proves the blobs too.
RECIPE = """\
executor: local
mods: [engine]
env: {GREETING: "caf\u00e9 $STORED_SECRET"}
command: python3 "$SPARKD_MODS"/engine/vllm serve old/model --host 127.0.0.1 --port 8000
"""
REPORTS = [
    ["history", "old"],
    ["why", "old"],
    ["alias", "list"],
    ["key", "list"],
    ["secret", "list"],
    ["tuned", "list"],
    ["job", "list"],
    ["bench", "show", "measured"],
]


class Daemons(contextlib.ExitStack):
    """A controller and an agent in a network namespace of their own, where every port is free."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(folder / "home"), "DOCKER_HOST": f"unix://{folder}/none.sock"}
        self.env["SPARKD_SOCKET"] = str(folder / "controller/sparkd.sock")
        (folder / "home").mkdir(exist_ok=True)

    def sparkd(self, *arguments, **options):
        return run([BINARY, *arguments], env=self.env, cwd=self.folder, **options)

    def start(self, *argv):
        process = self.enter_context(subprocess.Popen(argv, env=self.env, stderr=subprocess.DEVNULL))
        self.callback(process.terminate)
        return process

    def start_controller(self):
        words = [BINARY, "controller", "--state-dir", self.folder / "controller", "--listen", "127.0.0.1:7433"]
        controller = self.start("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *words)
        self.inside = ["nsenter", f"--net=/proc/{controller.pid}/ns/net"]
        eventually(lambda: self.sparkd("status", check=False).returncode == 0)

    def start_agent(self, *arguments):
        self.start(*self.inside, BINARY, "agent", "--state-dir", self.folder / "agent", *arguments)
        eventually(lambda: [it["state"] for it in self.report("status")["nodes"]] == ["online"])

    def report(self, *arguments):
        return json.loads(self.sparkd(*arguments, "--json").stdout)


def use_everything(daemons):
    folder, sparkd = daemons.folder, daemons.sparkd
    shutil.copytree(FAKE_ENGINE, folder / "engine")
    (folder / "engine/run.sh").write_text("true\n")
    (folder / "old.yaml").write_text(RECIPE)
    tuned = folder / "E=8,N=256,device_name=NVIDIA_GB10.json"
    tuned.write_text('{"1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}}')
    subprocess.run([BINARY, "secret", "set", "STORED_SECRET"], input=b"s3cret", env=daemons.env, check=True)
    sparkd("tuned", "add", tuned)
    sparkd("run", "old.yaml", "--no-fetch", "-e", "FAKE_EXIT_AT_START=0:3", check=False)
    sparkd("run", "old.yaml", "--no-fetch")
    sparkd("alias", "set", "coding", "old", "--default", "temperature=0.6")
    sparkd("webhook", "add", "closed", "http://127.0.0.1:1/")
    sparkd("job", "run", "--executor", "local", "--name", "done", "--", "sh", "-c", "echo kept >$SPARKD_OUTPUT/file")
    # The tools are reached through links, so that the stored state names no path in the user's cache.
    links = {"python": vllm_environment(), "tokenizer": download_model(vllm_environment() / "bin/python")}
    for name, target in (links | {f"tool{n}": python_package(it) for n, it in enumerate(LLAMA_BENCHY)}).items():
        (folder / name).symlink_to(target)
    tool = ["-e", f"PATH={folder}/python/bin:{SYSTEM_PATH}", "-e", f"PYTHONPATH={folder}/tool0:{folder}/tool1"]
    tool += ["--book", ROOT / "README.md", "--", "--pp", "32", "--skip-coherence", "--tokenizer", folder / "tokenizer"]
    sparkd("bench", "old", "--name", "measured", *tool)
    sparkd("stop", "old")
    return {
        "key": daemons.report("key", "create", "laptop")["key"],
        "reports": [[it, daemons.report(*it)] for it in REPORTS],
    }


def write_archive(target):
    folder = Path("/srv/sparkd-state")
    folder.mkdir()
    try:
        with Daemons(folder) as daemons:
            daemons.start_controller()
            daemons.start_agent("--name", "spark-1", "--join", daemons.sparkd("token").stdout.strip())
            (folder / "expected.json").write_text(json.dumps(use_everything(daemons), indent=1))
        # The agent writes its entrypoint anew for each start.
        for program in folder.glob("agent/ranks/*/box/entry"):
            program.unlink()
        with tarfile.open(target, "x:gz") as archive:
            for name in ("controller", "agent", "expected.json"):
                archive.add(folder / name, name)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    write_archive(ARCHIVES / f"{run([BINARY, '--version']).stdout.split()[1]}.tar.gz")
