"""The arguments of `sparkd run` that put an engine within a lab's reach."""

from pathlib import Path

from . import apt
from .commands import SYSTEM_PATH
from .conda import LLAMA_CPP, OLLAMA, conda_environment
from .gguf import gguf_file
from .image import ENGINE_PREFIX
from .model import MODEL, download_model
from .modes import Mode
from .ports import LOOPBACK, free_ports
from .vllm import vllm_environment


def vllm_arguments(mode: Mode, model: str | None = MODEL) -> list[str]:
    """Make real vLLM available. The first call installs it, and puts any model in the lab's shared cache."""
    prefix = vllm_environment()
    if model:
        download_model(prefix / "bin/python", model)
    if mode.has_docker:
        return _mounted(prefix, ENGINE_PREFIX)
    apt.install("libnuma1", "libgomp1")
    return _local(prefix / "bin")


def llama_cpp_arguments(mode: Mode) -> list[str]:
    """Make real llama.cpp available. The first call installs it and puts a GGUF model in the nodes' cache."""
    return _with_gguf(mode, LLAMA_CPP)


def ollama_arguments(mode: Mode) -> list[str]:
    """Make real Ollama available. The first call installs it and puts a GGUF model in the nodes' cache."""
    return _with_gguf(mode, OLLAMA)


def engine_arguments(mode: Mode, programs: Path) -> list[str]:
    """Put a folder of self-contained programs first on every rank's PATH."""
    folder = programs.resolve()
    return _mounted(folder, f"{ENGINE_PREFIX}/bin") if mode.has_docker else _local(folder)


def listen_arguments(mode: Mode) -> list[str]:
    """Where nodes share the machine's network, keep the engine on loopback and on ports that are free now."""
    if mode.has_namespaces:
        return []
    port, master_port = free_ports(2)
    return ["-o", f"host={LOOPBACK}", "-o", f"port={port}", "--master-port", str(master_port)]


def _with_gguf(mode: Mode, package: str) -> list[str]:
    prefix = conda_environment(package)
    gguf_file()
    return _mounted(prefix, ENGINE_PREFIX) if mode.has_docker else _local(prefix / "bin")


def _mounted(source: Path, target: str) -> list[str]:
    return ["--executor", "docker", "-v", f"{source}:{target}:ro"]


def _local(programs: Path) -> list[str]:
    return ["--executor", "local", "-e", f"PATH={programs}:{SYSTEM_PATH}"]
