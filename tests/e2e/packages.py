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


def link_program(target, version):
    """Links this build again with another version. The linker takes that object in place of the library's."""
    ours = target.with_suffix(".o")
    run(["c++", "-fPIE", "-c", f"-I{ROOT}", f'-DSPARKD_VERSION="{version}"', ROOT / "platform/version.cc", "-o", ours])
    link = run(["ninja", "-t", "commands", "-s", "sparkd"], cwd=BINARY.parent).stdout
    assert link.count(" -o sparkd ") == 1
    run(["sh", "-c", link.replace(" -o sparkd ", f" {ours} -o {target} ")], cwd=BINARY.parent, timeout=300)
    assert run([target, "--version"]).stdout.split()[-1] == version


def make_package(target, version=VERSION, **variables):
    with tempfile.TemporaryDirectory() as build:
        link_program(Path(build, "sparkd"), version)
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
