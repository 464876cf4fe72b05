"""Imports the engine's modules, notes what they depend on, and checks that the process is still safe to fork."""

import contextlib
import ctypes
import importlib
import importlib.metadata
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sparkd_process import open_descriptors
from sparkd_settings import Settings

_CUDA_ERROR_NOT_INITIALIZED = 3
_OUTPUT_NAME = "sparkd-import-output"
# NVML has the driver start this thread, though CUDA is not initialised. A child can still initialise it.
_DRIVER_THREAD = re.compile("cuda[0-9a-f]{11}")
# jemalloc starts its threads again in a child too.
_THREADS_THAT_SURVIVE_A_FORK = re.compile(f"jemalloc_bg_thd|{_DRIVER_THREAD.pattern}")


class Imports(NamedTuple):
    """How far the modules were imported. `doubt` is about the one after the first `good`."""

    good: int
    doubt: str
    failed: bool
    variables: set[str]  # Those that were read or written.
    argument_readers: set[str]
    output: list[bytes]  # What was written to the standard output and the standard error.


def modules_of(settings: Settings) -> list[str]:
    """A plugin may patch what the late modules import, so it must come before them."""
    package = settings.modules[0].split(".")[0]
    plugins = [it for group in settings.plugin_groups for it in importlib.metadata.entry_points(group=group)]
    foreign = any(it.module.split(".")[0] != package for it in plugins)
    return settings.modules + ([] if foreign else settings.late_modules)


def _has_touched_cuda(mappings: str) -> bool:
    """Asks the driver itself, since any library may have called it. This call initialises nothing."""
    return any(
        ctypes.CDLL(path, os.RTLD_NOLOAD).cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_ERROR_NOT_INITIALIZED
        for path in set(re.findall(r"(?m) (/\S*/libcuda\.so[.\d]*)$", mappings))
    )


def _names_of_other_threads() -> list[str]:
    def name_of(task: Path) -> str:
        try:
            return (task / "comm").read_text().strip()
        except OSError:  # It is just ending.
            return ""

    return [name_of(it) for it in Path("/proc/self/task").iterdir() if it.name != str(os.getpid())]


def _has_other_threads() -> bool:
    def others() -> bool:
        return not all(map(_THREADS_THAT_SURVIVE_A_FORK.fullmatch, _names_of_other_threads()))

    if not others():
        return False
    # OpenBLAS ends its threads before a fork, and starts them again when it needs them.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    deadline = time.monotonic() + 0.5
    while others() and time.monotonic() < deadline:
        time.sleep(0.01)
    return others()


def _without_the_drivers(opened: list[str]) -> list[str]:
    """The driver holds both ends of two pipes for its thread, and eventfds that outlast NVML's shutdown."""
    if not any(map(_DRIVER_THREAD.fullmatch, _names_of_other_threads())):
        return opened
    pipes = sorted({it for it in opened if it.startswith("pipe:") and opened.count(it) == 2})[:2]
    return [it for it in opened if it not in ("anon_inode:[eventfd]", *pipes)]


def _danger_in_forking(own_descriptors: set[int]) -> str:
    mappings = Path("/proc/self/maps").read_text(errors="replace")
    opened = [target for number, target in open_descriptors().items() if number not in own_descriptors]
    if _has_touched_cuda(mappings):
        return "initialises CUDA"
    if any(not it.startswith("/") or _OUTPUT_NAME in it for it in _without_the_drivers(opened)):
        return "keeps a socket or a pipe open"
    if re.search(r" rw-s .* /dev/(shm/|zero)", mappings):
        return "maps shared memory"
    return "starts a thread" if _has_other_threads() else ""


@contextlib.contextmanager
def _variables_noted() -> Iterator[set[str]]:
    """A copy of the whole environment, as made for another program, does not count."""
    names: set[str] = set()
    usual = type(os.environ)

    class Noting(usual):  # type: ignore[misc,valid-type]
        def __getitem__(self, name: str) -> Any:
            if sys._getframe(1).f_code.co_name not in ("copy", "__iter__"):
                names.add(name)
            return super().__getitem__(name)

        def __setitem__(self, name: str, value: str) -> None:
            names.add(name)
            super().__setitem__(name, value)

    os.environ.__class__ = Noting
    yield names
    os.environ.__class__ = usual


class _NotingArguments(list[str]):
    """Notes which modules read more than the program's name."""

    def __init__(self, words: list[str]) -> None:
        super().__init__(words)
        self.readers: set[str] = set()

    def _note(self) -> None:
        self.readers.add(sys._getframe(2).f_globals.get("__name__", ""))

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            self._note()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        self._note()
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self._note()
        return super().__contains__(word)


@contextlib.contextmanager
def _output_held_back() -> Iterator[list[bytes]]:
    """An import that is given up must leave nothing in the log, since the plain start says it all again."""
    output: list[bytes] = []
    streams = [(number, os.dup(number), os.memfd_create(_OUTPUT_NAME)) for number in (1, 2)]
    for number, _, held in streams:
        os.dup2(held, number)
    yield output
    sys.stdout.flush()
    sys.stderr.flush()
    for number, original, held in streams:
        output.append(os.pread(held, os.fstat(held).st_size, 0))
        os.dup2(original, number)
        os.close(original)
        os.close(held)


def _import(name: str, essential: bool) -> None:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if essential or not f"{name}.".startswith(f"{error.name}."):  # Versions differ in their modules.
            raise


def import_modules(modules: list[str], after: Mapping[str, Callable[[], None]]) -> Imports:
    """Stops after the first module that fails, or that makes a fork unsafe. `after` has what follows a sound one."""
    count, doubt, failed = 0, "", False
    arguments = sys.argv = _NotingArguments(sys.argv)
    with _output_held_back() as output, _variables_noted() as variables:
        own_descriptors = set(open_descriptors())
        while count < len(modules) and not doubt:
            try:
                _import(modules[count], count == 0)
                doubt = _danger_in_forking(own_descriptors)
            except BaseException as error:
                doubt, failed = f"raises {type(error).__name__}", True
            if not doubt and modules[count] in after:
                after[modules[count]]()
            count += not doubt
    readers = arguments.readers
    sys.argv = sys.argv.copy()
    return Imports(count, doubt and f"importing {modules[count]} {doubt}", failed, variables, readers, output)


def imported_files() -> set[str]:
    """Returns the modules' files, the folders in which new ones would be found, and the files that variables name."""
    spaces = [object.__getattribute__(it, "__dict__") for it in list(sys.modules.values()) if hasattr(it, "__class__")]
    files = {name for it in spaces if isinstance(name := it.get("__file__"), str) and name.startswith("/")}
    named = {it for it in os.environ.values() if os.path.isfile(it)}  # noqa: PTH113
    return files | {str(Path(it).parent) for it in files} | named | set(sys.path)


def version_of_file(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return found.st_ino, found.st_ctime_ns
