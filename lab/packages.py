"""Programs and libraries for tests and benchmarks, kept in the cache and never installed on the machine."""

import platform
import tempfile
from pathlib import Path

from . import apt
from .cache import cached, download_environment, fingerprint
from .commands import run

_PYTHON = "/usr/bin/python3"


def debian_files(*packages: str) -> Path:
    """Unpack Debian packages into a folder of the cache. Installing them would start their services."""

    def unpack(target: Path) -> None:
        for package in packages:
            with tempfile.TemporaryDirectory() as downloads:
                apt.download(package, Path(downloads))
                run(["dpkg-deb", "--extract", *Path(downloads).glob("*.deb"), target], timeout=300)

    return cached("-".join([*packages, apt.suite(), platform.machine()]), unpack)


def debian_program(package: str, program: str = "") -> Path:
    """The path of a program in an unpacked package, by default the one named like the package."""
    return debian_files(package) / "usr/bin" / (program or package)


def python_with_pip() -> Path:
    """The interpreter of an otherwise empty virtual environment."""

    def create(target: Path) -> None:
        apt.install("python3-venv")
        run([_PYTHON, "-m", "venv", target], timeout=300)

    return cached(f"pip-{Path(_PYTHON).resolve().name}", create) / "bin/python"


def python_package(requirement: str) -> Path:
    """A folder that holds the package from PyPI, without its dependencies."""

    def install(target: Path) -> None:
        pip = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", str(target), requirement]
        run([python_with_pip(), *pip], env=download_environment(), timeout=900, remedy="check that PyPI can be reached")

    return cached(f"{requirement.partition('=')[0]}-{fingerprint(requirement)}", install)


def uv() -> Path:
    """The installer for large Python environments."""
    return python_package((Path(__file__).parent / "requirements/uv.txt").read_text().strip()) / "bin/uv"
