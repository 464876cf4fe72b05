"""Programs from conda-forge, each in an environment of its own."""

import platform
import tempfile
from pathlib import Path

from .cache import cache_dir, cached, download_environment, fingerprint
from .commands import Argument, installed, run
from .console import say
from .errors import LabError

LLAMA_CPP = "llama.cpp=9222=cpu*"
OLLAMA = "ollama=0.24.0=cpu*"
OPEN_MPI = ("openmpi=4.1.6", "openmpi=5.0.8")  # TensorRT-LLM's images have had both.
# Those whose stacks sparkd reads, besides Debian 12's own.
PYTHONS = ("python=3.10", "python=3.12", "python=3.13", "python=3.14")


def conda_environment(package: str) -> Path:
    """The folder of NAME=VERSION[=BUILD], installed on first use. Its binaries work wherever it is mounted."""
    name = package.partition("=")[0]
    return cached(f"{name}-{fingerprint(package, platform.machine())}", lambda target: _install(package, target))


def _install(package: str, target: Path) -> None:
    if not installed("micromamba"):
        raise LabError(f"installing {package} needs micromamba", "install micromamba, and put it on PATH")
    say(f"Installing {package} from conda-forge (once)")
    with tempfile.TemporaryDirectory(prefix="conda-", dir=cache_dir()) as downloads:
        create: list[Argument] = ["micromamba", "create", "--yes", "--quiet", "--prefix", target]
        run(
            [*create, "--override-channels", "--channel", "conda-forge", package],
            env=download_environment(CONDA_PKGS_DIRS=downloads),
            timeout=1800,
            remedy="check that conda-forge can be reached and that the disk has room, then try again",
        )
