"""The real tools that `sparkd bench` and `sparkd tune` drive. Both need the packages of the lab's vLLM."""

import hashlib
import io
import re
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

from .cache import cached
from .commands import run
from .errors import LabError
from .modes import Mode
from .packages import python_package, python_with_pip

LLAMA_BENCHY = ("llama-benchy==0.4.0", "tabulate==0.10.0")
_VLLM_SOURCE = "vllm-0.32.0"
_VLLM_SOURCE_SHA256 = "d2c957d5eee3d0985012151315ddc62cbe0cd368fc96a5fc3510438d9dddf2ad"
_USUAL_INDEX = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"


def llama_benchy_arguments(mode: Mode) -> list[str]:
    """The arguments of `sparkd run` or `sparkd bench` that let Python find llama-benchy."""
    folders = [str(python_package(it)) for it in LLAMA_BENCHY]
    mounts = [word for it in folders for word in ("-v", f"{it}:{it}:ro")] if mode.has_docker else []
    return [*mounts, "-e", "PYTHONPATH=" + ":".join(folders)]


def moe_tuner() -> Path:
    """The path of benchmark_moe.py. Only vLLM's source archive has it, and pip would try to build that."""

    def extract(target: Path) -> None:
        python = python_with_pip()
        configured = run([python, "-m", "pip", "config", "get", "global.index-url"], check=False).stdout.strip()
        index = (configured or run([python, "-c", _USUAL_INDEX]).stdout.strip()).rstrip("/") + "/vllm/"
        try:
            with urllib.request.urlopen(index, timeout=300) as page:
                (link,) = re.findall(rf'href="([^"#]*{_VLLM_SOURCE}\.tar\.gz)', page.read().decode())
            with urllib.request.urlopen(urllib.parse.urljoin(index, link), timeout=300) as reply:
                archive = reply.read()
        except (OSError, ValueError) as error:
            raise LabError(f"{_VLLM_SOURCE} cannot be fetched: {error}", "check that PyPI can be reached") from None
        if hashlib.sha256(archive).hexdigest() != _VLLM_SOURCE_SHA256:
            raise LabError(f"{_VLLM_SOURCE} has another hash than the pinned one", "check the package index")
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            script = source.extractfile(f"{_VLLM_SOURCE}/benchmarks/kernels/benchmark_moe.py")
            target.write_bytes(script.read() if script else b"")

    return cached(f"{_VLLM_SOURCE}-benchmark_moe.py", extract)
