"""The host's distribution: its packages, suite and mirror."""

import platform
from pathlib import Path

from .cache import cache_lock
from .commands import installed, run
from .console import say
from .errors import LabError
from .locks import locked
from .privileges import as_root, can_become_root

_TIMEOUT_S = 1800
_REMEDY = "make `apt-get update` work on this machine, then try again"


def install(*packages: str) -> None:
    """Install those of the packages that are missing. Nothing is ever removed to make room."""
    missing = [package for package in packages if not _has(package)]
    if not missing:
        return
    names = " ".join(missing)
    if not installed("apt-get") or not can_become_root():
        raise LabError(f"this user cannot install {names}", f"as root, run `apt-get install {names}`")
    say(f"Installing from apt: {names}")
    options = ["--yes", "--no-remove", "--no-install-recommends"]
    with locked(cache_lock("apt")):
        _update()
        run(_apt_get("install", *options, *missing), timeout=_TIMEOUT_S, remedy=_REMEDY)


def download(package: str, folder: Path) -> None:
    """Download a package's file into the folder. This needs no root, unless apt's lists are missing or stale."""
    if not installed("apt-get"):
        raise LabError(f"there is no apt to get {package} from", "use Debian 12 or Ubuntu 24.04")
    fetch = ["apt-get", "download", package]
    if run(fetch, cwd=folder, check=False, timeout=_TIMEOUT_S).returncode == 0:
        return
    if can_become_root():
        with locked(cache_lock("apt")):
            _update()
    run(fetch, cwd=folder, timeout=_TIMEOUT_S, remedy=_REMEDY)


def provide(program: str, package: str) -> None:
    """Install the package unless the program is there already, wherever it came from."""
    if not installed(program):
        install(package)


def suite() -> str:
    name = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if not name:
        raise LabError("/etc/os-release names no suite", "use Debian 12 or Ubuntu 24.04")
    return name


def mirror() -> str | None:
    """The address from which apt gets the host's own suite, or None if that is not one plain address."""
    fields = "$(ORIGIN)|$(RELEASE)|$(COMPONENT)|$(REPO_URI)"
    wanted = {(origin, suite(), "main") for origin in ("Debian", "Ubuntu")}
    for line in run(["apt-get", "indextargets", "--format", fields]).stdout.splitlines():
        origin, release, component, address = line.split("|", 3)
        if (origin, release, component) in wanted and address.startswith(("http://", "https://")):
            return address
    return None


def _has(package: str) -> bool:
    if not installed("dpkg-query"):
        return False
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status}\n", package]
    return "installed" in run(query, check=False).stdout.split()


def _update() -> None:
    # One unreachable third-party source fails the update, yet leaves the lists that matter usable.
    run(_apt_get("update"), check=False, timeout=_TIMEOUT_S, remedy=_REMEDY)


def _apt_get(*arguments: str) -> list[str]:
    return as_root("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300", *arguments)
