"""The process that the rank's command started as the engine. It passes its work to the parked process, if that is
exactly like itself, and stays to forward signals and the exit status."""

import contextlib
import os
import resource
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import NoReturn

from sparkd_process import SHELL_VARIABLES, STREAMS, Command, open_descriptors, receive, send
from sparkd_settings import Settings

_INHERITED = ("Umask", "Uid", "Gid", "Groups", "SigBlk", "SigIgn", "Cap", "NoNewPrivs", "Seccomp", "Cpus_", "Mems_")
_NOT_FORWARDED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL}


def circumstances(command: Command) -> dict[str, object]:
    """Returns all that a process inherits, or that an import can depend on, by its name in a message."""
    own = Path("/proc/self")
    return {
        "the interpreter": (own.joinpath("exe").readlink(), sys.prefix),
        "the program's folder": command.first_path(),
        "the working folder": Path.cwd(),
        "the user or a right": [it for it in (own / "status").read_text().splitlines() if it.startswith(_INHERITED)],
        "a limit": [(own / it).read_text() for it in ("limits", "cgroup", "oom_score_adj")],
        "the priority": os.nice(0),
        "a namespace": sorted(it.readlink() for it in (own / "ns").iterdir()),
        "an open file": [it for it in open_descriptors() if os.get_inheritable(it)],
        "the terminal": [os.isatty(it) for it in STREAMS],
    } | {f"${name}": value for name, value in command.environment.items() if name not in SHELL_VARIABLES}


def is_of_this_rank(peer: socket.socket) -> bool:
    """Containers share the host's abstract sockets. A process of another container has no PID here."""
    pid, uid, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(pid != 0 and uid == os.geteuid())


def _stand_in_for(engine: int, channel: socket.socket) -> NoReturn:
    def forward(number: int, _frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(engine, number)

    for number in signal.valid_signals() - _NOT_FORWARDED:
        signal.signal(number, forward)
    try:
        status, _ = receive(channel)
    except (EOFError, OSError):
        status = -signal.SIGKILL
        forward(signal.SIGKILL, None)
    if status >= 0:
        os._exit(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if status != -signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    os._exit(128 - status)


def _claim_parked_process(settings: Settings, command: Command) -> str:
    """Returns only if there is none to be had, and says why."""
    with socket.socket(socket.AF_UNIX) as channel:
        try:
            channel.connect("\0" + settings.address)
            if not is_of_this_rank(channel):
                return "the parked process is another user's"
            send(channel, (circumstances(command), sys.executable, *command), STREAMS)
            answer, _ = receive(channel)
        except (EOFError, OSError):
            return "nothing was parked"
        if isinstance(answer, str):
            return answer
        _stand_in_for(answer, channel)


def hand_over(command: Command) -> None:
    """Returns only if the command is not the engine."""
    settings = Settings.read()
    if settings.is_engine(command.words):
        settings.importer(command, why=_claim_parked_process(settings, command)).execute()
