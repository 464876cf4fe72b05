"""How every benchmark measures: in turns with its peer, in one run, as a ratio of medians."""

import statistics
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINARY = ROOT / "build/sparkd"

Subject = tuple[str, Callable[[], float]]


def compare(ours: Subject, peer: Subject, *, goal: float, rounds: int = 21) -> None:
    """Each subject returns the seconds that one round took. A first round warms the caches and is not counted."""
    report((ours[0], peer[0]), [(ours[1](), peer[1]()) for _ in range(rounds + 1)][1:], goal=goal)


def report(names: tuple[str, str], samples: list[tuple[float, float]], *, goal: float) -> None:
    """Each sample is a round's seconds: ours, and the peer's."""
    medians = []
    for name, seconds in zip(names, zip(*samples, strict=True), strict=True):
        medians.append(statistics.median(seconds))
        spread = f"{1000 * min(seconds):.0f} to {1000 * max(seconds):.0f}"
        print(f"{name:48} median {1000 * medians[-1]:7.1f} ms  ({spread}, {len(samples)} rounds)")
    ratio = medians[0] / medians[1]
    print(f"ratio {ratio:.3f}; the goal of at most {goal:g} is {'met' if ratio <= goal else 'missed'}")
