"""A background process that outlives its starter, with a log and a record in a folder."""

import dataclasses
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .commands import Argument, last_lines
from .errors import LabError
from .processes import Process
from .records import read_record, write_record
from .waiting import wait_until


class Daemon:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._folder = folder
        self._record = folder / f"{name}.process"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def process(self) -> Process | None:
        record = read_record(self._record)
        return Process(**record) if record else None

    def running(self) -> bool:
        process = self.process
        return process is not None and process.running()

    def start(self, argv: Sequence[Argument], env: Mapping[str, str]) -> None:
        """Start the program in a session of its own, holding none of this process's terminal or pipes."""
        if self.running():
            raise LabError(f"the {self.name} of {self._folder} is already running")
        self._reap()
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=self._folder,
                start_new_session=True,
            )
        if process := Process.find(self._child.pid):
            write_record(self._record, dataclasses.asdict(process))

    def wait_for(self, what: str, condition: Callable[[], object], timeout_s: float = 60) -> None:
        """Wait for a sign of life, and give up at once if the process ends."""
        in_time = wait_until(lambda: not self.running() or condition(), timeout_s)
        if in_time and self.running():
            return
        problem = f"ended before it could {what}" if in_time else f"did not {what} within {timeout_s:g} s"
        output = last_lines(self.log.read_text(errors="replace"))
        raise LabError(f"the {self.name} {problem}. The end of {self.log}:\n{output}")

    def stop(self, grace_s: float = 10) -> None:
        if process := self.process:
            process.stop(grace_s)
        self._reap()

    def kill(self) -> None:
        if process := self.process:
            process.kill()
        self._reap()

    def _reap(self) -> None:
        if self._child:
            self._child.poll()
