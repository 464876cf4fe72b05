"""Finds the best mode that this machine allows, by trying each."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import apt
from .commands import installed
from .errors import LabError
from .folders import remove_folder
from .modes import Mode
from .network import Network
from .node_docker import NodeDocker
from .privileges import is_root
from .shared_docker import SharedDocker, machine_docker

MODE_VARIABLE = "SPARKD_LAB_MODE"


@dataclasses.dataclass(frozen=True)
class ModeChoice:
    mode: Mode
    reason: str
    """Why no better mode was taken, a sentence a line. Empty for the best mode, unless it was forced."""


def choose_mode() -> ModeChoice:
    """The best mode that works here. As root, this installs what the best one lacks."""
    if forced := os.environ.get(MODE_VARIABLE):
        return _forced(forced)
    reasons = []
    for mode in Mode:
        found = why_unavailable(mode)
        if found is None:
            break
        reasons.append(f"The {mode} mode is not possible: {found}.")
    return ModeChoice(mode, "\n".join(reasons))


def why_unavailable(mode: Mode) -> str | None:
    """Return the reason why a mode does not work here, or None if it does."""
    try:
        if mode.has_namespaces:
            _try_namespaces(with_docker=mode.has_docker)
        elif mode.has_docker:
            _try_shared_docker()
    except LabError as error:
        return _one_line(error.cause)
    return None


def _forced(name: str) -> ModeChoice:
    if name not in list(Mode):
        raise LabError(f"{MODE_VARIABLE}={name} names no mode", f"unset it, or use one of: {', '.join(Mode)}")
    if found := why_unavailable(Mode(name)):
        raise LabError(f"{MODE_VARIABLE} asks for the {name} mode, but {found}", "unset it to get the best that works")
    return ModeChoice(Mode(name), f"{MODE_VARIABLE} asks for it.")


def _try_namespaces(*, with_docker: bool) -> None:
    if not is_root():
        raise LabError("network namespaces need root")
    apt.provide("ip", "iproute2")
    with _scratch_folder() as folder, contextlib.ExitStack() as cleanup:
        network = Network(folder)
        cleanup.callback(network.remove)
        network.create(node_count=1)
        if with_docker:
            _provide_docker()
            engine = NodeDocker(folder, in_memory=True)
            cleanup.callback(engine.stop)
            engine.start(network.namespace_file(1))
            engine.client.import_base_image()
            engine.client.run_once("true", mount=folder)


def _try_shared_docker() -> None:
    docker = machine_docker()
    with _scratch_folder() as folder, contextlib.ExitStack() as cleanup:
        share = SharedDocker(docker, folder)
        cleanup.callback(share.leave)
        share.join()
        (folder / "proof").touch()
        docker.run_once("ls", "/mnt/proof", mount=folder)


def _provide_docker() -> None:
    """Install apt's Docker, unless any part of another is there, which it could replace."""
    if not installed("docker") and not installed("dockerd"):
        apt.install("docker.io", *(["apparmor"] if _kernel_enforces_apparmor() else []))
    for program in ("docker", "dockerd", "containerd"):
        if not installed(program):
            raise LabError(f"the Docker installed here has no `{program}` command")


def _kernel_enforces_apparmor() -> bool:
    """With AppArmor on, Docker runs no container without apparmor_parser, which its package only recommends."""
    switch = Path("/sys/module/apparmor/parameters/enabled")
    return switch.exists() and switch.read_text().startswith("Y")


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="sparkd-try-", dir="/var/tmp"))
    try:
        yield folder
    finally:
        remove_folder(folder)


def _one_line(cause: str) -> str:
    """Keep the cause's first line, and the last line of output that is not a pointer to --help."""
    first, *output = [line for line in cause.splitlines() if line.strip() and "--help'" not in line]
    return " ".join([first, *output[-1:]]).rstrip(".")
