"""The CPU time and memory that a process uses."""

import ctypes
import re
import time
from pathlib import Path

from lab import LabError
from lab.daemon import Daemon


def pid_of(daemon: Daemon) -> int:
    if not daemon.process or not daemon.running():
        raise LabError(f"the {daemon.name} has ended", f"read {daemon.log}")
    return daemon.process.pid


def cpu_seconds(pid: int) -> float:
    """Count all threads of the process, ended ones too, more finely than the ticks in /proc do."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise LabError(f"process {pid} has gone")
    return time.clock_gettime(clock.value)


def megabytes(pid: int) -> dict[str, float]:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return {name: int(kib) * 1024 / 1e6 for name, kib in re.findall(r"(\w+): +(\d+) kB", text)}
