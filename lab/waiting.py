"""Bounded waits for conditions that offer no event to block on."""

import time
from collections.abc import Callable

_FIRST_PAUSE_S = 0.005


def wait_until(condition: Callable[[], object], timeout_s: float, longest_pause_s: float = 0.1) -> bool:
    """Return whether the condition came true in time."""
    deadline = time.monotonic() + timeout_s
    pause_s = _FIRST_PAUSE_S
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, longest_pause_s)
    return True
