"""Imports the engine, forks its spare children, and becomes it. The arguments are options, as JSON, and its command.

With the option `channel`, this is the parked process, and the real command comes later from sparkd_parking.py.
"""

import gc
import json
import os
import socket
import sys
import time
from typing import Any

from sparkd_children import Spares, become_child
from sparkd_flags import answer_in_a_fork, listen_for_question
from sparkd_imports import Imports, import_modules, imported_files, modules_of, version_of_file
from sparkd_process import SHELL_VARIABLES, STREAMS, Command, receive, run_program, say, send, take_words
from sparkd_settings import Settings

# How long each generation of spares waits. vLLM's server starts the engine core once it has read the model's
# configuration, and the core starts the workers at once.
_UNUSED_S = (60, 5)


def _read_arguments() -> tuple[dict[str, Any], Command]:
    options = json.loads(sys.argv[1])
    command = Command(sys.argv[2:], Command.of_this_process().environment)
    if options.get("libraries"):
        del command.environment["LD_PRELOAD"], os.environ["LD_PRELOAD"]
    return options, command


def _await_command(channel: socket.socket, began_ns: int) -> list[str]:
    """Exits if a file has changed since it was imported, as it would if the rank's command patches the engine."""
    versions = {it: version_of_file(it) for it in imported_files()}
    # Writing bytecode changes a folder.
    changed = [it for it, version in versions.items() if it.endswith(".py") and version[1:] >= (began_ns,)]
    send(channel, None)
    (sys.executable, words, environment), streams = receive(channel)
    changed += [it for it, version in versions.items() if version != version_of_file(it)]
    send(channel, f"{min(changed)} has changed since it was imported" if changed else "")
    if changed:
        os._exit(0)
    for number, stream in zip(STREAMS, streams, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    for name in SHELL_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update({name: environment[name] for name in SHELL_VARIABLES if name in environment})
    return list(words)


def _import_engine(settings: Settings, options: dict[str, Any], command: Command) -> Imports:
    """Starts again with fewer modules if one of them does harm that the engine's first process would have escaped."""
    own_path = list(sys.path)
    sys.path[0] = command.first_path()
    take_words(command.words)
    with listen_for_question(settings) as listener:
        # The first modules have the parser, and the question is answered while the late ones are imported.
        after = {settings.modules[-1]: lambda: answer_in_a_fork(listener)}
        imports = import_modules(modules_of(settings)[: options.get("count")], after)
    if imports.doubt and imports.good > 0 and (imports.failed or imports.good >= len(settings.modules)):
        sys.path = own_path
        settings.importer(command, **options | {"count": imports.good}).execute()
    return imports


def main() -> None:
    began_ns = time.time_ns()
    settings = Settings.read()
    options, command = _read_arguments()
    imports = _import_engine(settings, options, command)
    # Each collection would walk the modules' objects again, and so copy the pages that a child shares with its parent.
    gc.freeze()
    words = command.words
    if "channel" in options:
        readers = sorted(imports.argument_readers - set(settings.argument_readers))
        if imports.doubt or readers:
            say(f"nothing is parked, since {imports.doubt or readers[0] + ' reads the arguments as it is imported'}")
            os._exit(0)
        with socket.socket(fileno=options["channel"]) as channel:
            try:
                words = _await_command(channel, began_ns)
            except (EOFError, OSError):
                os._exit(0)
    if imports.failed:
        say(f"plain start, since {imports.doubt}")
        command.execute()
    for stream, output in zip((sys.stdout, sys.stderr), imports.output, strict=True):
        stream.buffer.write(output)
        stream.flush()
    if imports.doubt:
        say(f"plain start, since {imports.doubt}")
        run_program(words)
        return
    say(f"fast start, imported at the release, since {options['why']}" if "why" in options else "fast start, parked")
    spares = Spares(imports.variables, options.get("libraries", []))
    to_parent = None
    for unused_s in _UNUSED_S:
        if (channel_of_spare := spares.fork(settings.children, unused_s)) is None:
            break
        if to_parent:
            to_parent.close()
        to_parent = channel_of_spare
    if to_parent:
        become_child(to_parent)
    else:
        run_program(words)


if __name__ == "__main__":
    main()
