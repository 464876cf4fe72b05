"""Processes known by boot, PID and start time, so that a reused PID is never signalled."""

import contextlib
import dataclasses
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from .errors import LabError
from .waiting import wait_until

_KILL_TIMEOUT_S = 30

# Positions in /proc/PID/stat, counted from the field after the command's name.
_STATE, _THREADS, _START_TIME = 0, 17, 19


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@dataclasses.dataclass(frozen=True)
class Process:
    boot: str
    pid: int
    start_time: int

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        fields = _stat(pid)
        return cls(boot_id(), pid, int(fields[_START_TIME])) if fields else None

    def running(self) -> bool:
        fields = _stat(self.pid)
        if not fields or self.boot != boot_id() or int(fields[_START_TIME]) != self.start_time:
            return False
        # The main thread is a zombie while the others still hold the sockets and locks.
        return fields[_STATE] not in ("Z", "X") or int(fields[_THREADS]) > 1

    def stop(self, grace_s: float) -> None:
        if not self._end(signal.SIGTERM, grace_s):
            self.kill()

    def kill(self) -> None:
        if not self._end(signal.SIGKILL, _KILL_TIMEOUT_S):
            raise LabError(f"process {self.pid} is still there {_KILL_TIMEOUT_S} s after SIGKILL")

    def _end(self, number: signal.Signals, timeout_s: float) -> bool:
        if self.running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)
        return wait_until(lambda: not self.running(), timeout_s)


def with_home(home: Path) -> Iterator[Process]:
    """The processes that were started with this folder as their HOME."""
    entry = b"HOME=" + bytes(home)
    for folder in Path("/proc").glob("[0-9]*"):
        process = Process.find(int(folder.name))
        with contextlib.suppress(OSError):
            if process and entry in (folder / "environ").read_bytes().split(b"\0"):
                yield process


def _stat(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []
