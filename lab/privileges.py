"""Running a command as root, directly or through sudo."""

import functools
import os
import subprocess
import sys

from .commands import environment, installed, run
from .console import say

_PASSWORD_TIMEOUT_S = 120
_KEPT_BY_SUDO = ("http_proxy", "https_proxy", "no_proxy")


def is_root() -> bool:
    return os.geteuid() == 0


@functools.cache
def can_become_root() -> bool:
    """Ask for the sudo password at most once, and only at a terminal."""
    if is_root():
        return True
    if not installed("sudo"):
        return False
    return run(["sudo", "-n", "true"], check=False).returncode == 0 or _ask_for_password()


def as_root(*argv: str) -> list[str]:
    """The command line that runs `argv` as root, once `can_become_root` has said yes."""
    if is_root():
        return list(argv)
    proxies = [f"{name}={os.environ[name]}" for name in _KEPT_BY_SUDO if name in os.environ]
    return ["sudo", "env", *proxies, *argv]


def _ask_for_password() -> bool:
    if not sys.stdin.isatty():
        return False
    say("The next step needs root, so sudo will ask for your password.")
    try:
        subprocess.run(["sudo", "-v"], check=True, env=environment(), timeout=_PASSWORD_TIMEOUT_S)
    except subprocess.SubprocessError:
        return False
    return True
