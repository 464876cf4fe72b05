"""Helpers for the scripts of sparkd's own jobs, which run in the user's image with only the standard library."""

import os
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent


class JobError(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)


def output(name: str) -> Path:
    return Path(os.environ["SPARKD_OUTPUT"], name)


def say(text: str) -> None:
    print(f"sparkd: {text}", flush=True)


def download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as reply:
        return bytes(reply.read())


def run_job(main: Callable[[], None]) -> None:
    """Runs `main`. A JobError's cause and remedy go to the output file `failure`, a line each, for the controller."""
    try:
        main()
    except JobError as failure:
        lines = [" ".join(it.split()) for it in failure.args]
        output("failure").write_text("\n".join(lines) + "\n", errors="replace")
        sys.exit(f"sparkd: {lines[0]}")
