"""What the agent has written about this start: the Preload message of proto/sparkd/v1/startup.proto, and an address."""

import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from sparkd_process import FOLDER, SHELL_VARIABLES, Command

# All that pip's and uv's scripts name, besides the module that they import.
_NAMES_IN_A_SCRIPT = {"__doc__", "__name__", "argv", "endswith", "exit", "main", "re", "removesuffix", "sub", "sys"}


def names_in_script(path: str) -> set[str] | None:
    """Returns what a script names beyond the usual, or nothing if it is not Python."""
    try:
        return set(compile(Path(path).read_bytes(), path, "exec").co_names) - _NAMES_IN_A_SCRIPT
    except (OSError, SyntaxError, ValueError):
        return None


class Settings(NamedTuple):
    address: str  # Of the parked process, in the abstract namespace.
    launchers: list[str]
    modules: list[str]
    late_modules: list[str]
    plugin_groups: list[str]
    libraries: list[str]
    children: int
    argument_readers: list[str]

    @staticmethod
    def read() -> "Settings":
        return Settings(**json.loads((FOLDER / "settings.json").read_bytes()))

    def is_engine(self, words: list[str]) -> bool:
        """A script of the engine's name that does more than call it is a wrapper, which must run before any import."""
        if len(words) < 3 or getattr(sys.flags, "safe_path", False):
            return False
        named = [words[1] if words[1] == "-m" else Path(words[1]).name, *words[2:]]
        if not any(named[: len(it.split())] == it.split() for it in self.launchers):
            return False
        names = set() if words[1] == "-m" else names_in_script(words[1])
        return names is not None and names <= set(self.modules)

    def expected_words(self) -> list[str]:
        program, *rest = self.launchers[0].split()
        return [sys.executable, program if program == "-m" else shutil.which(program) or program, *rest]

    def importer(self, command: Command, **options: object) -> Command:
        """Returns the command that imports the engine and then runs `command`, whose words `ps` still shows."""
        folders = [Path(it) for it in sys.path if it.endswith("-packages")]
        libraries = [str(it) for pattern in self.libraries for folder in folders for it in folder.glob(pattern)]
        # setproctitle finds the process's title through its first variable, so that must be one that stays.
        environment = dict(sorted(command.environment.items(), key=lambda it: it[0] in SHELL_VARIABLES))
        if libraries and "LD_PRELOAD" not in environment:
            environment["LD_PRELOAD"] = ":".join(libraries)
            options["libraries"] = libraries
        script = str(FOLDER / "sparkd_engine.py")
        return Command([sys.executable, script, json.dumps(options), *command.words], environment)
