"""`sparkd pull` from one namespace to another, against one plain TCP stream that hashes the same bytes."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from lab import Cluster, Mode, Node
from report import compare
from temporary_cluster import temporary_cluster

MIB = 1 << 20
SIZE = 2048 * MIB
PLAIN = Path(__file__).with_name("plain_stream.py")
REPOSITORY = "hub/models--bench--model"


def field(file: str, name: str) -> int:
    """Read a size from a file of /proc, in bytes."""
    return 1024 * int(re.findall(rf"(?m)^{name}:\s+(\d+)", Path(file).read_text())[0])


def forget(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Pair:
    """The lab's two nodes, with caches in `folder` and a model on the first."""

    def __init__(self, cluster: Cluster, folder: Path, size: int, files: int) -> None:
        self.cluster = cluster
        self.sender, self.receiver = cluster.nodes
        self.size = size
        self.target = folder / "receiver"
        self.blobs = folder / "sender" / REPOSITORY / "blobs"
        self._make_model(files)
        for node, cache in ((self.sender, folder / "sender"), (self.receiver, self.target)):
            node.agent.stop()
            node.start_agent(env={"HF_HOME": str(cache)})

    def _make_model(self, files: int) -> None:
        snapshot = self.blobs.parent / "snapshots" / ("0" * 40)
        for folder in (self.blobs, snapshot, self.blobs.parent / "refs"):
            folder.mkdir(parents=True)
        (self.blobs.parent / "refs/main").write_text(snapshot.name)
        (snapshot / "config.json").write_text("{}")
        for number in range(files):
            noise, digest = os.urandom(MIB), hashlib.sha256()
            with (self.blobs / "new").open("wb") as file:
                for _ in range(self.size // files // MIB):
                    digest.update(noise)
                    file.write(noise)
            (self.blobs / "new").rename(self.blobs / digest.hexdigest())
            (snapshot / f"{number}.safetensors").symlink_to(f"../../blobs/{digest.hexdigest()}")

    def clear(self) -> None:
        shutil.rmtree(self.target, ignore_errors=True)
        self.target.mkdir()
        forget(self.blobs)
        os.sync()

    def pull(self) -> float:
        self.clear()
        began = time.perf_counter()
        self.cluster.sparkd("pull", "bench/model", "--offline", "--node", self.receiver.name, timeout=900)
        return time.perf_counter() - began

    def stream(self) -> float:
        self.clear()
        address = self.sender.fabric_address
        with self.sender.popen([sys.executable, PLAIN, "send", address, self.blobs], stdout=subprocess.PIPE) as sender:
            if sender.stdout:
                sender.stdout.readline()
            return float(
                self.receiver.run([sys.executable, PLAIN, "receive", address, self.target], timeout=900).stdout
            )

    def show_footprint(self) -> None:
        self.clear()
        before = peak = field("/proc/meminfo", "Cached")
        pulling = threading.Thread(target=self.pull)
        pulling.start()
        while pulling.is_alive():
            peak = max(peak, field("/proc/meminfo", "Cached"))
            pulling.join(0.02)
        after = field("/proc/meminfo", "Cached")
        print(
            f"{self.size // MIB:6} MiB to disk: agents' peak memory {peak_memory(self.sender)} and "
            f"{peak_memory(self.receiver)} MB (goal: under 128). Page cache of both grew by at most "
            f"{(peak - before) / 1e6:.0f} MB, {100 * (peak - before) / self.size:.1f} %, "
            f"and by {100 * (after - before) / self.size:.1f} % in the end (goal: under 5 %)"
        )


def peak_memory(node: Node) -> int:
    process = node.agent.process
    return round(field(f"/proc/{process.pid}/status", "VmHWM") / 1e6) if process else 0


def main() -> None:
    with temporary_cluster(Mode.NAMESPACES, empty=True) as (cluster, _):
        for medium, root in (("tmpfs", "/dev/shm"), ("disk", "/var/tmp")):
            for files in (8, 1):
                with tempfile.TemporaryDirectory(prefix="sparkd-bench-", dir=root) as folder:
                    pair = Pair(cluster, Path(folder), SIZE, files)
                    print(f"\n{SIZE // MIB} MiB in {files} file(s), on {medium}")
                    compare(("sparkd pull", pair.pull), ("one TCP stream, hashed", pair.stream), goal=1, rounds=5)
        print()
        for size in (SIZE // 2, 5 * SIZE):
            with tempfile.TemporaryDirectory(prefix="sparkd-bench-", dir="/var/tmp") as folder:
                Pair(cluster, Path(folder), size, 8).show_footprint()


if __name__ == "__main__":
    main()
