"""The package of an earlier release, built from this repository's history."""

import tempfile
from pathlib import Path

from . import apt
from .cache import cached
from .commands import run
from .console import say

COMMITS = {"0.1.0": "0d9ef3cb4b930024a8825457d6aa61de6e1cc237"}

_REPOSITORY = Path(__file__).resolve().parents[1]


def released_package(version: str) -> Path:
    def build(package: Path) -> None:
        say(f"Building the package of sparkd {version} (a quarter of an hour on two cores, once)")
        with tempfile.TemporaryDirectory(dir=package.parent) as source:
            run(["git", "clone", "--quiet", "--no-checkout", _REPOSITORY, source])
            run(["git", "-C", source, "checkout", "--quiet", COMMITS[version]], remedy="fetch the whole history")
            run(["make", "-C", source, "package"], timeout=7200)
            next(Path(source).glob("build/*.deb")).rename(package)

    return cached(f"sparkd_{version}_{apt.suite()}.deb", build)
