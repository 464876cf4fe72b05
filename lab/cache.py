"""The folder for what is slow to make and shared by every lab."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .commands import environment
from .locks import locked

_SYSTEM_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sparkd"


def cache_lock(name: str) -> Path:
    locks = cache_dir() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    return locks / name


def fingerprint(*inputs: str) -> str:
    """A short name for a set of inputs, so that a changed input never meets a stale entry."""
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """Return the cache entry of that name. If it is missing, `make` fills a path that is renamed once complete."""
    entry = cache_dir() / name
    with locked(cache_lock(name)):
        if not entry.exists():
            partial = entry.with_name(f"{name}.partial")
            _discard(partial)
            make(partial)
            partial.rename(entry)
    return entry


def download_environment(**changes: str) -> dict[str, str]:
    """An environment in which Python's download tools trust what the system trusts, as apt does."""
    trust = {"SSL_CERT_FILE": str(_SYSTEM_CERTIFICATES)} if _SYSTEM_CERTIFICATES.exists() else {}
    return trust | environment(**changes)


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
