"""The client in a home folder of its own, with no cluster."""

import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness import BINARY
from lab.commands import NO_FIREWALL, SYSTEM_PATH, run


class Client:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "HOME": str(folder),
            "HF_ENDPOINT": "http://127.0.0.1:1",
            "PATH": f"{NO_FIREWALL}:{SYSTEM_PATH}",
            "SPARKD_SOCKET": str(folder / "none.sock"),
        }

    def __call__(self, *arguments, check=True):
        # The memory cap is on data, since the program's libraries alone take much address space.
        return run(["prlimit", "--data=150000000", BINARY, *arguments], env=self.env, check=check, cwd=self.folder)

    def write(self, files, under="."):
        for name, content in files.items():
            path = self.folder / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return self.folder / under

    def commit(self, name, files):
        folder = self.write(files, f"git/{name}")
        for step in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m change"):
            run(["git", *step.split()], env=self.env, cwd=folder)
        return folder


@contextlib.contextmanager
def web_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
