"""Bounded waits for conditions that offer no event to block on."""

import time
from collections.abc import Callable

_FIRST_PAUSE_S = 0.005


def wait_until(condition: Callable[[], object], timeout_s: float, longest_pause_s: float = 0.1) -> bool:
    """Return whether the condition came true in time. Pauses grow with the wait, up to the longest."""
    began = time.monotonic()
    pause_s = _FIRST_PAUSE_S
    while not condition():
        waited_s = time.monotonic() - began
        if waited_s >= timeout_s:
            return False
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, max(waited_s, 1) / 10, longest_pause_s)
    return True
