"""A Docker engine of one node's own, in which the host network is the node's namespace."""

import contextlib
import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from .commands import Argument, environment, run
from .daemon import Daemon
from .docker import Docker
from .errors import LabError
from .records import read_record, write_record

# overlay2 cannot stand on another overlay, which is what a machine that is itself a container has.
_STORAGE_DRIVERS = ("overlay2", "fuse-overlayfs", "vfs")
_SNAPSHOTTER = "overlayfs"

_CONTAINERD_CONFIG = """version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
"""

# The grace period is longer than the 10 s that dockerd gives each container when it shuts down.
_GRACE_S = 30

# Nothing is reserved. The size only keeps sparkd from finding Docker's disk too small.
_TMPFS_SIZE = "1T"


class NodeDocker:
    def __init__(self, folder: Path, *, in_memory: bool) -> None:
        """With `in_memory` the engine keeps its data on tmpfs, until `remove_folder` unmounts that.

        An image is thousands of small files, and a disk that discards each freed block needs 20 s to delete them.
        """
        self._in_memory = in_memory
        self.client = Docker(folder / "docker.sock")
        self._folder = folder
        self._containerd_socket = folder / "containerd.sock"
        self._storage_record = folder / "storage.json"
        self._containerd = Daemon(folder, "containerd")
        self._dockerd = Daemon(folder, "dockerd")

    def start(self, namespace: Path) -> None:
        if self._in_memory:
            self._mount_memory()
        # Unlike `ip netns exec`, nsenter leaves /sys/fs/cgroup in place.
        enter: list[Argument] = ["nsenter", f"--net={namespace}"]
        if not self._containerd.running():
            self._start_containerd(enter)
        if self._dockerd.running():
            return
        if record := read_record(self._storage_record):
            self._start_dockerd(enter, record["driver"])
        else:
            write_record(self._storage_record, {"driver": self._start_with_any_driver(enter)})

    def stop(self) -> None:
        """Shut down in good order, which stops the containers and keeps them."""
        self._dockerd.stop(_GRACE_S)
        self._containerd.stop()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        pid = int((self._folder / "dockerd.pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def remove_containers(self) -> None:
        if self._dockerd.running() and (containers := self.client.containers()):
            self.client("rm", "--force", *containers)

    def _mount_memory(self) -> None:
        for folder in (self._folder / name for name in ("docker", "containerd", "run")):
            if not folder.is_mount():
                folder.mkdir(exist_ok=True)
                run(["mount", "-t", "tmpfs", "-o", f"size={_TMPFS_SIZE},mode=0711", "tmpfs", folder])

    def _start_containerd(self, enter: list[Argument]) -> None:
        """Left to itself dockerd would use the machine's containerd, whose containers get the machine's network."""
        config = self._folder / "containerd.toml"
        config.write_text(_CONTAINERD_CONFIG)
        self._containerd_socket.unlink(missing_ok=True)
        options = [
            f"--config={config}",
            f"--root={self._folder}/containerd/data",
            f"--state={self._folder}/containerd/run",
            f"--address={self._containerd_socket}",
        ]
        self._containerd.start([*enter, "containerd", *options], environment())
        self._containerd.wait_for("open its socket", self._containerd_socket.exists)

    def _start_with_any_driver(self, enter: list[Argument]) -> str:
        failures = []
        for driver in [_SNAPSHOTTER] if os.environ.get("SPARKD_LAB_IMAGE_STORE") == "containerd" else _STORAGE_DRIVERS:
            try:
                self._start_dockerd(enter, driver)
            except LabError as error:
                failures.append(error)
                self._dockerd.stop()
            else:
                return driver
        raise failures[0]

    def _start_dockerd(self, enter: list[Argument], storage_driver: str) -> None:
        config = self._folder / "dockerd.json"
        config.write_text(json.dumps({"features": {"containerd-snapshotter": storage_driver == _SNAPSHOTTER}}))
        pid_file = self._folder / "dockerd.pid"
        pid_file.unlink(missing_ok=True)
        options = [
            f"--config-file={config}",
            f"--host={self.client.host}",
            f"--containerd={self._containerd_socket}",
            f"--data-root={self._folder}/docker",
            f"--exec-root={self._folder}/run",
            f"--pidfile={pid_file}",
            f"--storage-driver={storage_driver}",
            "--bridge=none",
            "--iptables=false",
            "--ip6tables=false",
            "--ip-forward=false",
        ]
        self._dockerd.start([*enter, "dockerd", *options], environment())
        self._dockerd.wait_for("answer", self.client.answers)
