"""This machine's memory."""

from pathlib import Path


def memory_available() -> int:
    """Return MemAvailable, in bytes."""
    return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
