"""This build's Debian package, a later version of it, and a server for a release."""

import contextlib
import functools
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import BINARY, ROOT
from lab.commands import environment, run

VERSION = run([BINARY, "--version"]).stdout.split()[-1]
NEXT_VERSION = "9" + VERSION[1:]
BREAK_APT = """echo 'DPkg::Pre-Invoke {"false";};' > /etc/apt/apt.conf.d/99broken"""
MEND_APT = "rm /etc/apt/apt.conf.d/99broken"


def make_package(target, version=VERSION, **variables):
    """The program of another version is this one, with that version written into it."""
    program = BINARY.read_bytes()
    assert program.count(f"{VERSION}\0".encode()) == 1
    with tempfile.TemporaryDirectory() as build:
        Path(build, "sparkd").write_bytes(program.replace(f"{VERSION}\0".encode(), f"{version}\0".encode()))
        Path(build, "sparkd").chmod(0o755)
        run([ROOT / "scripts/package", build], env=environment(**variables), timeout=300)
        target.write_bytes(next(Path(build).glob("*.deb")).read_bytes())
    return target


def make_next_package(target):
    return make_package(target, NEXT_VERSION, DPKG_DEB_COMPRESSOR_LEVEL="0")


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(folder, address):
    """Gives the URL of the folder."""
    with ThreadingHTTPServer((address, 0), functools.partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()
