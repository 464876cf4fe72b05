"""Short-lived commands, each with a time limit."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .errors import LabError

Argument = str | Path
Result = subprocess.CompletedProcess[str]

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NO_FIREWALL = Path(__file__).with_name("no_firewall")
_GRACE_S = 5


def search_path() -> str:
    """The user's PATH, then the system folders, which `su` and ordinary accounts often leave out."""
    return f"{os.environ.get('PATH', SYSTEM_PATH)}:{SYSTEM_PATH}"


def installed(program: str) -> bool:
    return shutil.which(program, path=search_path()) is not None


def environment(**changes: str) -> dict[str, str]:
    return {**os.environ, "PATH": search_path(), **changes}


def last_lines(text: str, count: int = 15) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


def run(
    argv: Sequence[Argument],
    *,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
    cwd: Path | None = None,
    remedy: str = "",
) -> Result:
    """Run a command and capture its output. A time-out is an error even without `check`."""
    words = [str(word) for word in argv]
    try:
        result = _capture(words, environment() if env is None else env, timeout, cwd)
    except OSError as error:
        raise LabError(f"cannot run {words[0]}: {error.strerror}", remedy) from error
    except subprocess.TimeoutExpired as error:
        output = _tail((error.stdout or b"").decode(errors="replace"), (error.stderr or b"").decode(errors="replace"))
        raise LabError(f"`{shlex.join(words)}` did not end within {timeout:g} s:\n{output}", remedy) from error
    if check and result.returncode != 0:
        output = _tail(result.stdout, result.stderr)
        raise LabError(f"`{shlex.join(words)}` ended with status {result.returncode}:\n{output}", remedy)
    return result


def _tail(stdout: str, stderr: str) -> str:
    return f"{last_lines(stdout)}\n{last_lines(stderr)}".strip()


def _capture(words: list[str], env: Mapping[str, str], timeout_s: float, cwd: Path | None) -> Result:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, cwd=cwd, text=True, errors="replace"
    ) as child:
        try:
            stdout, stderr = child.communicate(timeout=timeout_s)
        except BaseException:
            _end(child)
            raise
    return subprocess.CompletedProcess(words, child.returncode, stdout, stderr)


def _end(child: subprocess.Popen[str]) -> None:
    """SIGTERM comes first because sudo passes it on, and debootstrap unmounts on it."""
    child.terminate()
    try:
        child.wait(_GRACE_S)
    except subprocess.TimeoutExpired:
        child.kill()
