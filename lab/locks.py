"""A lock between processes, which the kernel releases when its holder dies."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from .console import say
from .errors import LabError
from .waiting import wait_until


@contextlib.contextmanager
def locked(path: Path, timeout_s: float = 3600) -> Iterator[None]:
    with path.open("a") as file:
        if not _try_lock(file):
            say(f"Waiting for the process that holds {path}")
            if not wait_until(lambda: _try_lock(file), timeout_s):
                raise LabError(f"another process has held {path} for {timeout_s:g} s", "let it finish, or end it")
        yield


def _try_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
