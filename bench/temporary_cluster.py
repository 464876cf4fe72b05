"""The cluster that a benchmark runs on, and the programs that it writes for it."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab import Cluster, Mode, why_unavailable
from report import BINARY


@contextlib.contextmanager
def temporary_cluster(mode: Mode, nodes: int = 2, *, empty: bool = False) -> Iterator[tuple[Cluster, Path]]:
    """A cluster, and a folder beside it for the benchmark's own files. Exits where the mode is not possible."""
    if reason := why_unavailable(mode):
        sys.exit(f"This benchmark needs the lab's {mode} mode: {reason}")
    with tempfile.TemporaryDirectory(prefix="sparkd-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        with Cluster(folder / "lab", mode, BINARY, nodes, empty=empty) as cluster:
            yield cluster, folder


def write_program(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
