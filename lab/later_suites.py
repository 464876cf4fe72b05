"""Packages that are newer than Debian 12's, from Debian's other suites. The machine's own sources stay as they are."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import apt
from .cache import cached
from .commands import environment, run
from .console import say
from .errors import LabError

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# These need nothing else that Debian 12 lacks.
_DOCKER = {
    "trixie": ("docker.io", "docker-cli", "containerd"),
    "forky": ("docker.io", "docker-cli", "containerd", "tini-static"),
}


def docker_packages(suite: str) -> list[Path]:
    """The package files of the suite: trixie has Docker 26, and forky the newest that Debian has."""

    def download(folder: Path) -> None:
        folder.mkdir()
        with _apt_get(suite) as apt_get:
            run([*apt_get, "download", *_DOCKER[suite]], cwd=folder, timeout=1800)

    return sorted(cached(f"docker-{suite}", download).glob("*.deb"))


def arm64_emulator() -> Path:
    """Debian 12's qemu-user has no subreapers. This one is only unpacked, so it registers nothing with the kernel."""

    def unpack(folder: Path) -> None:
        folder.mkdir()
        with _apt_get("trixie") as apt_get:
            run([*apt_get, "download", "qemu-user"], cwd=folder, timeout=1800)
        run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], timeout=600)

    return cached("qemu-user-trixie", unpack) / "usr/bin/qemu-aarch64"


def install_backports(*packages: str) -> None:
    say(f"Installing from bookworm-backports: {' '.join(packages)}")
    with _apt_get("bookworm", "bookworm-updates", "bookworm-backports") as apt_get:
        options = ["--yes", "--no-remove", "--no-install-recommends", "--target-release=bookworm-backports"]
        run([*apt_get, "install", *options, *packages], env=environment(DEBIAN_FRONTEND="noninteractive"), timeout=1800)


@contextlib.contextmanager
def _apt_get(*suites: str) -> Iterator[list[str]]:
    mirror = apt.mirror()
    if apt.suite() != "bookworm" or mirror is None:
        raise LabError("this needs Debian 12, with a Debian mirror in apt's sources", "use such a machine")
    with tempfile.TemporaryDirectory() as state:
        Path(state, "lists").mkdir()
        sources = Path(state, "sources.list")
        sources.write_text("".join(f"deb [signed-by={_KEYRING}] {mirror} {it} main\n" for it in suites))
        settings = [f"Dir::Etc::SourceList={sources}", "Dir::Etc::SourceParts=/dev/null"]
        settings += [f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}"]
        apt_get = ["apt-get", *(f"--option={it}" for it in settings)]
        run([*apt_get, "update"], timeout=600)
        yield apt_get
