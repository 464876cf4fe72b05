"""Prints the flags that a Python engine takes. It runs the engine up to where that parses its arguments.

payload/list-flags.sh runs this with the engine's package, the command's flags and the words that start the engine. In a
fast start, a fork of the process that imports the engine does the work, so nothing is imported twice.
"""

import argparse
import contextlib
import multiprocessing.process
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from sparkd_handover import is_of_this_rank
from sparkd_process import STREAMS, Command, receive, run_program, send
from sparkd_settings import Settings, names_in_script

_NOT_THE_ENGINE = 3
_MAX_WAIT_FOR_IMPORTER_S = 3
_MAX_LIFE_S = 120


def _address(settings: Settings) -> str:
    return f"\0{settings.address}-flags"


def _interpreter() -> tuple[Path, str]:
    return Path("/proc/self/exe").readlink(), sys.prefix


def _options_of(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> set[str]:
    options = {it for action in parser._actions for it in action.option_strings}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction) and arguments and arguments[0] in action.choices:
            options |= _options_of(action.choices[arguments[0]], arguments[1:])
    return options


def _find_flags(words: list[str], flags: list[str], answer: Callable[[list[str]], object]) -> NoReturn:
    """Gives no answer if the engine would ignore an unknown flag, or begins to start without having parsed any."""
    parse_known = argparse.ArgumentParser.parse_known_args
    parse_all = argparse.ArgumentParser.parse_args

    def give_up(*_: object) -> NoReturn:
        os._exit(1)

    def leniently(parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
        if "--port" in _options_of(parser, []):
            give_up()
        return parse_known(parser, args, namespace)

    def strictly(parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
        arguments = list(sys.argv[1:] if args is None else args)
        options = _options_of(parser, arguments)
        if "--port" not in options or "--port" not in arguments:
            return parse_all(parser, args, namespace)
        # A flag that has not come this far was taken by the engine's own code, or by a mod's.
        answer(sorted(options | (set(flags) - set(arguments))))
        os._exit(0)

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_MAX_LIFE_S)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in STREAMS:
        os.dup2(nowhere, stream)
    for owner, name, replacement in (
        (argparse.ArgumentParser, "parse_known_args", leniently),
        (argparse.ArgumentParser, "parse_args", strictly),
        (multiprocessing.process.BaseProcess, "start", give_up),
        (socket.socket, "listen", give_up),
    ):
        setattr(owner, name, replacement)
    try:
        run_program(words + [word for it in flags for word in (it, "1")])
    finally:
        give_up()


def listen_for_question(settings: Settings) -> socket.socket:
    """The process that imports the engine calls this before it begins."""
    listener = socket.socket(socket.AF_UNIX)
    listener.setblocking(False)
    with contextlib.suppress(OSError):
        listener.bind(_address(settings))
        listener.listen()
    return listener


def answer_in_a_fork(listener: socket.socket) -> None:
    """Returns at once, and leaves the engine no child. Does nothing if nobody has asked."""
    with contextlib.suppress(OSError), listener.accept()[0] as asker:
        if not is_of_this_rank(asker):
            return
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            if os.fork() == 0:
                os.nice(1)
                (interpreter, words, flags), _ = receive(asker)
                if interpreter == _interpreter():
                    _find_flags(words, flags, lambda found: send(asker, found))
        finally:
            os._exit(0)


def _ask_importer(words: list[str], flags: list[str]) -> list[str]:
    deadline = time.monotonic() + _MAX_WAIT_FOR_IMPORTER_S
    while time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as importer:
            try:
                importer.connect(_address(Settings.read()))
            except OSError:
                time.sleep(0.05)
                continue
            with contextlib.suppress(EOFError, OSError):
                if is_of_this_rank(importer):
                    send(importer, (_interpreter(), words, flags))
                    return list(receive(importer)[0])
            break
    return []


def main() -> None:
    package, listed, program, *rest = sys.argv[1:]
    flags = [it for it in listed.split() if it.startswith("--")]
    words = [sys.executable, *rest]
    if rest[0] != "-m":
        words.insert(1, shutil.which(program) or program)
        names = names_in_script(words[1])
        if not names or any(it.split(".")[0] != package for it in names):
            sys.exit(_NOT_THE_ENGINE)
    output = os.fdopen(os.dup(1), "w")

    def answer(found: list[str]) -> None:
        print(*found, sep="\n", file=output, flush=True)

    if found := _ask_importer(words, flags):
        answer(found)
        return
    os.nice(19)
    sys.path[0] = Command(words, {}).first_path()
    _find_flags(words, flags, answer)


if __name__ == "__main__":
    main()
