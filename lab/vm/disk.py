"""The disk that every virtual machine starts from. It has no sparkd, only what the package depends on."""

from pathlib import Path

from .. import apt
from ..cache import cached, fingerprint
from ..commands import run
from ..console import say
from ..later_suites import docker_packages

_HERE = Path(__file__).parent
_SYSTEM = (
    "linux-image-amd64,tiny-initramfs,systemd-sysv,udev,dbus,netplan.io,network-manager,openssh-server,sudo,"
    "libnss-myhostname,procps,iproute2,iputils-ping,curl,ca-certificates,ufw,rdma-core,ibverbs-providers,perftest"
)
# The machines reach no mirror, so apt could not fetch these with the package.
_DEPENDENCIES = (
    "nftables,libarchive13,libcurl4,libcurl3-gnutls,libc-ares2,libfmt9,libspdlog1.10,libsqlite3-0,libyaml-cpp0.7,"
    "libprometheus-cpp-core1.0,libedit2"
)


def base_disk() -> Path:
    """A folder with `disk`, `kernel`, `initrd` and the SSH `key` of the user `owner`."""
    sources = sorted(it for it in (_HERE / "build-disk.sh", *(_HERE / "guest").rglob("*")) if it.is_file())
    key = fingerprint(_SYSTEM, _DEPENDENCIES, *(it.read_text() for it in sources))
    return cached(f"vm-disk-{key}", _build)


def _build(folder: Path) -> None:
    docker = docker_packages("trixie")
    say("Building the virtual machines' disk (a few minutes, once)")
    packages = f"{_SYSTEM},{_DEPENDENCIES}"
    run([_HERE / "build-disk.sh", folder, apt.suite(), apt.mirror() or "", packages, *docker], timeout=3600)
