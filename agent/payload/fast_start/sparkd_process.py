"""A Python process as the kernel started it, and the messages between the processes of a fast start."""

from __future__ import annotations

import os
import pickle
import runpy
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

FOLDER = Path(__file__).parent
STREAMS = (0, 1, 2)
# The shell sets these for each program.
SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD")

_LENGTH_BYTES = 8
_MAX_DESCRIPTORS = 253


class Command(NamedTuple):
    """Python changes its own arguments and variables as it starts, so these come from /proc."""

    words: list[str]
    environment: dict[str, str]

    @staticmethod
    def of_this_process() -> Command:
        words, variables = (
            os.fsdecode(Path("/proc/self", name).read_bytes()).split("\0")[:-1] for name in ("cmdline", "environ")
        )
        return Command(words, {name: value for name, _, value in (it.partition("=") for it in variables) if name})

    def without_entry(self, name: str, entry: str) -> Command:
        """Takes an entry out of a variable that lists paths, and unsets the variable if that was its only one."""
        environment = dict(self.environment)
        if others := [it for it in environment.pop(name, entry).split(":") if it != entry]:
            environment[name] = ":".join(others)
        return Command(self.words, environment)

    def first_path(self) -> str:
        """The folder that Python puts first in sys.path for these words."""
        return str(Path.cwd() if self.words[1] == "-m" else Path(self.words[1]).resolve().parent)

    def execute(self) -> NoReturn:
        os.execve(sys.executable, self.words, self.environment)


def take_words(words: list[str]) -> None:
    sys.argv = ["-m", *words[3:]] if words[1] == "-m" else words[1:]
    sys.orig_argv = words


def run_program(words: list[str]) -> None:
    take_words(words)
    if words[1] == "-m":
        sys.modules.pop(words[2], None)  # runpy would warn of it.
        runpy.run_module(words[2], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(words[1], run_name="__main__")


def say(text: str) -> None:
    """The log rules in core/engine/log_rules.cc read these lines."""
    os.write(2, os.fsencode(f"sparkd: {text}\n"))


def open_descriptors() -> dict[int, str]:
    """Returns what each descriptor beyond the standard streams stands for."""
    links = [it for it in Path("/proc/self/fd").iterdir() if int(it.name) not in STREAMS]
    return {int(it.name): str(it.readlink()) for it in links if it.is_symlink()}


def send(channel: socket.socket, value: object, descriptors: Sequence[int] = ()) -> None:
    data = pickle.dumps(value)
    socket.send_fds(channel, [len(data).to_bytes(_LENGTH_BYTES, "big")], descriptors)
    channel.sendall(data)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """Raises EOFError if the other end has gone. The other end must be trusted."""
    length, descriptors, _, _ = socket.recv_fds(channel, _LENGTH_BYTES, _MAX_DESCRIPTORS)
    data = b""
    while len(data) < int.from_bytes(length, "big"):
        if not (more := channel.recv(int.from_bytes(length, "big") - len(data))):
            raise EOFError
        data += more
    return pickle.loads(data), descriptors
