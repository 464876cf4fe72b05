"""Gives the engine's children its imports.

multiprocessing starts each child as a new interpreter, which imports everything again. The engine cannot be forked in
its place, since by then it has threads and perhaps CUDA. So a few spare children are forked right after the import, and
a spare becomes the child that multiprocessing asks for, unless a new interpreter would differ from it.
"""

import _thread
import contextlib
import fcntl
import multiprocessing.spawn
import multiprocessing.util
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Sequence
from typing import Any

from sparkd_process import STREAMS, open_descriptors, receive, say, send

# An engine starts its children together, and a spare holds on to memory that the engine no longer shares with it.
_AFTER_FIRST_USE_S = 3
# The interpreter and native libraries read these as they load, unseen by os.environ.
_READ_ON_LOAD = ("LD_", "PYTHON", "LC_", "LANG", "MALLOC_", "GLIBC_", "OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_")
_READ_ON_LOAD_BY_TORCH = ("ATEN_", "C10_", "GLOG_", "PYTORCH_", "TORCH_CPP_", "TORCH_SHOW_", "TORCH_DISTRIBUTED_")
_READ_ON_LOAD_BY_DRIVER = ("CUDA_",)
_THREADS = "OMP_NUM_THREADS"
_LIMITS = sorted({getattr(resource, it) for it in dir(resource) if it.startswith("RLIMIT_")})


def _out_of_the_way(channel: socket.socket) -> socket.socket:
    """A child takes the numbers that its parent has given it, and those are the lowest that were free there."""
    lowest = min(900, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    with channel:
        return socket.socket(fileno=fcntl.fcntl(channel, fcntl.F_DUPFD_CLOEXEC, lowest))


class Spares:
    def __init__(self, variables_read: set[str], libraries: list[str]) -> None:
        self._variables_read = variables_read
        self._libraries = libraries
        self._environment = dict(os.environ)
        self._descriptors = set(open_descriptors())
        self._interpreter = multiprocessing.spawn.get_executable()
        self._spawn_anew = multiprocessing.util.spawnv_passfds
        self._idle: list[tuple[int, socket.socket]] = []
        self._parent = 0
        self._deadline = 0.0

    def fork(self, count: int, unused_s: float) -> socket.socket | None:
        """Returns nothing in the caller. In a spare, returns once it is needed, with the channel for become_child()."""
        self._parent, self._deadline = os.getpid(), time.monotonic() + unused_s
        for _ in range(count):
            ours, theirs = map(_out_of_the_way, socket.socketpair())
            if (pid := os.fork()) == 0:
                ours.close()
                while self._idle:
                    self._idle.pop()[1].close()
                with contextlib.suppress(BaseException):
                    if theirs.recv(1, socket.MSG_PEEK):
                        return theirs
                os._exit(0)
            theirs.close()
            self._idle.append((pid, ours))
        multiprocessing.util.spawnv_passfds = self._spawn  # type: ignore[assignment]
        _thread.start_new_thread(self._dismiss_in_time, ())
        return None

    def _take(self) -> tuple[int, socket.socket] | None:
        """Any thread may call this. A process that the engine has forked by itself is no parent of the spares."""
        try:
            return self._idle.pop() if os.getpid() == self._parent else None
        except IndexError:
            return None

    def _dismiss_in_time(self) -> None:
        while self._idle and time.monotonic() < self._deadline:
            time.sleep(1)
        while spare := self._take():
            with spare[1], contextlib.suppress(OSError):
                os.kill(spare[0], signal.SIGKILL)
                os.waitpid(spare[0], 0)

    def _would_differ(self, name: str) -> bool:
        value = os.environ.get(name)
        if value == self._environment.get(name):
            return False
        if name == "LD_PRELOAD" and self._libraries:
            return not set((value or "").split(":")) <= set(self._libraries)
        if name == _THREADS and "torch" in sys.modules and (value or "").isdigit():
            return False
        read_on_load = _READ_ON_LOAD + _READ_ON_LOAD_BY_TORCH + _READ_ON_LOAD_BY_DRIVER
        return name in self._variables_read or name.startswith(read_on_load)

    def _spawn(self, path: Any, words: Sequence[Any], descriptors: Sequence[int]) -> int:
        if words[-1] != "--multiprocessing-fork" or path != self._interpreter or self._descriptors & set(descriptors):
            return self._spawn_anew(path, words, descriptors)
        self._deadline = min(self._deadline, time.monotonic() + _AFTER_FIRST_USE_S)
        if changed := sorted(filter(self._would_differ, os.environ.keys() | self._environment.keys())):
            say(f"a child imports the engine again, since the engine has changed ${changed[0]}")
        elif spare := self._take():
            numbers = [*STREAMS, *set(descriptors)]
            limits = {it: resource.getrlimit(it) for it in _LIMITS}
            with spare[1], contextlib.suppress(OSError):
                send(spare[1], (words[-2], numbers, dict(os.environ), limits, os.sched_getaffinity(0)), numbers)
                return spare[0]
        return self._spawn_anew(path, words, descriptors)


def become_child(channel: socket.socket) -> None:
    """Takes on what a new interpreter would have inherited, and runs the child to its end."""
    with channel:
        (code, numbers, environment, limits, processors), received = receive(channel)
    for kind, limit in limits.items():
        resource.setrlimit(kind, limit)
    os.sched_setaffinity(0, processors)
    # The pickled process names its descriptors by the parent's numbers.
    aside = [fcntl.fcntl(it, fcntl.F_DUPFD, max(numbers) + 1) for it in received]
    for it in received:
        os.close(it)
    for number, it in zip(numbers, aside, strict=True):
        os.dup2(it, number)
        os.close(it)
    if environment.get(_THREADS) != os.environ.get(_THREADS):
        sys.modules["torch"].set_num_threads(int(environment[_THREADS]))
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    if "numpy.random" in sys.modules:  # Unlike Python's own generator, this is not seeded anew by a fork.
        sys.modules["numpy.random"].seed()
    sys.argv = ["-c", "--multiprocessing-fork"]
    exec(code, {})
