"""A Python package that starts as vLLM does, around the fake engine: a server spawns a core, which spawns a worker.

Each of the three logs a line of what it can see of itself. Environment:
  AT_IMPORT=PYTHON     runs as the package is imported
  BEFORE_CORE=PYTHON   runs in the server before it spawns the core
  IN_WORKER=PYTHON     runs in the worker
  READ_AT_IMPORT       is kept as the package is imported
"""

import json
import re
import subprocess
import uuid

from harness import FAKE_ENGINE

SCRIPT = """\
#!/usr/bin/env python3
import sys
from vllm.entrypoints.cli.main import main
if __name__ == "__main__":
    sys.exit(main())
"""
PACKAGE = """\
import os
IMPORTED_BY = os.getpid()
READ_AT_IMPORT = os.environ.get("READ_AT_IMPORT")
PATCHED = False
print("the engine is imported", flush=True)
exec(os.environ.get("AT_IMPORT", ""))
"""
MAIN = """\
import json, multiprocessing, os, resource, runpy, signal, sys, time
import vllm

def tell(role):
    parent = multiprocessing.parent_process()
    seen = {"role": role, "argv": sys.argv, "path": sys.path, "environ": dict(os.environ), "cwd": os.getcwd(),
            "read_at_import": vllm.READ_AT_IMPORT, "patched": vllm.PATCHED, "uid": os.getuid(),
            "files": resource.getrlimit(resource.RLIMIT_NOFILE), "encoding": sys.getfilesystemencoding(),
            "main": os.path.basename(sys.modules["__main__"].__file__),
            "is_child": parent is None or parent.pid == os.getppid(),
            "imported_by": vllm.IMPORTED_BY, "pid": os.getpid()}
    os.write(1, f"SEEN {json.dumps(seen)}\\n".encode())

def spawn(target):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=target, args=(theirs,))
    child.start()
    theirs.close()
    ours.recv()
    return child

def worker(pipe):
    tell("worker")
    exec(os.environ.get("IN_WORKER", ""))
    pipe.send(1)
    multiprocessing.parent_process().join()

def patient(pipe):
    pipe.send(1)
    before = {it: os.fstat(it) for it in range(64) if os.path.exists(f"/proc/self/fd/{it}")}
    while all(os.fstat(it).st_ino == before[it].st_ino for it in before):
        time.sleep(0.1)

def core(pipe):
    tell("core")
    spawn(worker)
    pipe.send(1)
    multiprocessing.parent_process().join()

def main():
    tell("server")
    exec(os.environ.get("BEFORE_CORE", ""))
    spawn(core)
    time.sleep(0.3)  # The agent begins to read the log meanwhile.
    runpy.run_path(os.path.join(os.path.dirname(vllm.__file__), "serve.txt"))["main"]()
"""
# It answers as driver 580 does before and after cuInit(), and leaves behind what that does after nvmlInit().
FAKE_CUDA = """\
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>
static void* rest(void* none) { for (;;) pause(); }
int nvmlInit_v2(void) {
  int ends[2];
  pthread_t thread;
  return eventfd(0, 0) < 0 || eventfd(0, 0) < 0 || pipe(ends) || pipe(ends) ||
         pthread_create(&thread, 0, rest, 0) || pthread_setname_np(thread, "cuda00001800007");
}
static int status = 3;
int cuInit(unsigned flags) { return status = (int)flags; }
int cuDeviceGetCount(int* count) { *count = 1; return status; }
"""


def install(harness, version="0.32.0"):
    """Makes the harness run the package. Returns the folder that holds it, as its ranks see that."""
    files = {
        "vllm": SCRIPT,
        "lib/vllm/__init__.py": PACKAGE,
        "lib/vllm/entrypoints/cli/main.py": MAIN,
        "lib/vllm/serve.txt": (FAKE_ENGINE / "vllm").read_text(),
        f"lib/vllm-{version}.dist-info/METADATA": f"Name: vllm\nVersion: {version}\n",
        "cuda.c": FAKE_CUDA,
    }
    for name, text in files.items():
        harness.write(f"engine/{name}", text)
    folder = harness.folder / "engine"
    (folder / "vllm").chmod(0o755)
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", folder / "cuda.c"], check=True)
    seen_as = "/opt/engine/bin" if harness.docker else folder
    harness.options = [it.replace(str(FAKE_ENGINE), str(folder)) for it in harness.options]
    # The cluster remembers what has failed with an image and its mods, so each test has a mod of its own.
    harness.options += ["-e", f"PYTHONPATH={seen_as}/lib", "--apply-mod", harness.mod(uuid.uuid4().hex, "")]
    return seen_as


def processes_of(harness, rank=0):
    """Returns what the rank's processes have logged of themselves, by role."""
    lines = re.findall(rf"(?m)^\[rank {rank} .*?\] SEEN (.*)", harness.sparkd("logs", "demo").stdout)
    return {it["role"]: it for it in map(json.loads, lines)}
