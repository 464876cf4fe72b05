"""The base image: a minimal system of the host's own suite, with no engine in it."""

import platform
from pathlib import Path

from . import apt
from .cache import cached, fingerprint
from .commands import SYSTEM_PATH, run
from .console import say
from .errors import LabError
from .privileges import as_root, can_become_root

IMAGE_REPOSITORY = "sparkd-lab"
IMAGE = f"{IMAGE_REPOSITORY}:latest"
ENGINE_PREFIX = "/opt/engine"
IMAGE_SETTINGS = (f"ENV PATH={ENGINE_PREFIX}/bin:{SYSTEM_PATH}", "WORKDIR /workspace/vllm", 'CMD ["bash"]')

_PACKAGES = "bash,python3,libnuma1,libgomp1"
_BUILD = Path(__file__).with_name("build-image.sh")


def base_image(*more_packages: str) -> Path:
    """The image's tarball, built on first use."""
    packages = ",".join([_PACKAGES, *more_packages])
    key = fingerprint(platform.machine(), packages, _BUILD.read_text(), *IMAGE_SETTINGS)
    return cached(f"image-{apt.suite()}-{key}.tar", lambda tarball: _build(tarball, packages))


def _build(tarball: Path, packages: str) -> None:
    if not can_become_root():
        raise LabError("building the base image needs root or sudo", "run this once as a user who has either")
    apt.provide("debootstrap", "debootstrap")
    say(f"Building a {apt.suite()} base image with debootstrap (about a minute, once)")
    tarball.touch()  # Made here so that it belongs to this user, not to root.
    run(
        as_root("sh", str(_BUILD), str(tarball), packages, apt.suite(), apt.mirror() or ""),
        timeout=1800,
        remedy="check that this machine's apt mirror can be reached, then try again",
    )
