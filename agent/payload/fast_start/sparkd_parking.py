"""Starts the parked process, and stays as its parent: it offers it to the rank's command, and tells that how it ended.

The entrypoint runs this with the variables that it expects the release to have, and with its progress file as
descriptor 3. payload/entry/protocol.h describes the events.
"""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

from sparkd_handover import circumstances, is_of_this_rank
from sparkd_process import Command, receive, send
from sparkd_settings import Settings

_PROGRESS = 3
_MAX_IMPORT_S = 180
# After the release. A command that has not come by then may import the engine by itself, and needs the memory.
_MAX_UNCLAIMED_S = 20


def _report(event: str) -> None:
    os.write(_PROGRESS, f"{event}\n".encode())


def _set_name(name: str) -> None:
    Path("/proc/self/comm").write_text(name)


def _own_kibibytes(pid: int) -> str:
    return "".join(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))


def _await_claim(listener: socket.socket, channel: socket.socket, pid: int) -> socket.socket:
    """Raises EOFError if the parked process has ended, or is to."""
    deadlines = {"import": time.monotonic() + _MAX_IMPORT_S}
    while all(time.monotonic() < it for it in deadlines.values()):
        readable, _, _ = select.select([listener, channel], [], [], 1)
        if channel in readable:
            receive(channel)
            del deadlines["import"]
            _report(f"parked {_own_kibibytes(pid)}")
        elif readable and is_of_this_rank(claimant := listener.accept()[0]):
            return claimant
        if b"\nreleased\n" in os.pread(_PROGRESS, 65536, 0):
            deadlines.setdefault("claim", time.monotonic() + _MAX_UNCLAIMED_S)
    raise EOFError


def _offer(claim: tuple[Any, list[int]], own: dict[str, object], channel: socket.socket) -> str:
    """Returns why the parked process cannot be the engine, or nothing if it now is."""
    (wanted, *command), streams = claim
    if differing := sorted(it for it in own.keys() | wanted.keys() if own.get(it) != wanted.get(it)):
        return f"{differing[0]} is not as it was for the parked process"
    send(channel, command, streams)
    for it in streams:
        os.close(it)
    while (answer := receive(channel)[0]) is None:  # That only says that the import has ended.
        pass
    return str(answer)


def _kill_once_gone(claimant: socket.socket, engine: "subprocess.Popen[bytes]") -> None:
    select.select([claimant], [], [])
    engine.kill()


def _attend(
    engine: "subprocess.Popen[bytes]", listener: socket.socket, channel: socket.socket, own: dict[str, object]
) -> None:
    with listener:
        claimant = _await_claim(listener, channel, engine.pid)
    _set_name("sparkd-waiter")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    claim = receive(claimant)
    threading.Thread(target=_kill_once_gone, args=(claimant, engine), daemon=True).start()
    refusal = _offer(claim, own, channel)
    send(claimant, refusal or engine.pid)
    if not refusal:
        send(claimant, engine.wait())


def main() -> None:
    os.set_inheritable(_PROGRESS, False)
    settings = Settings.read()
    command = Command(settings.expected_words(), Command.of_this_process().environment)
    own = circumstances(command)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("\0" + settings.address)
    listener.listen()
    if os.fork() != 0:  # The entrypoint may take the release now.
        return
    _set_name("sparkd-parked")
    channel, theirs = socket.socketpair()
    with theirs:
        words, environment = settings.importer(command, channel=theirs.fileno())
        engine = subprocess.Popen(words, env=environment, pass_fds=[theirs.fileno()])
    with contextlib.suppress(EOFError, OSError):
        _attend(engine, listener, channel, own)
    engine.kill()
    _report("unparked")


if __name__ == "__main__":
    main()
