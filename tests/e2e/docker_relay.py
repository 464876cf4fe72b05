"""A relay between an agent and its real Docker engine, which injects a fault into the replies."""

import contextlib
import socket
import socketserver
import threading


def copy(source, target, change=bytes):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(change(data))
        target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def altered_docker(node, old, new):
    """Replaces `old` in Docker's replies with `new`, which must be as long. The agent is stopped afterwards."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(node.env["DOCKER_HOST"].removeprefix("unix://"))
                threading.Thread(target=copy, args=(self.request, engine), daemon=True).start()
                copy(engine, self.request, lambda data: data.replace(old, new))

    path = node.folder / "relay.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            node.agent.stop()
            node.start_agent(env={"DOCKER_HOST": f"unix://{path}"})
            yield
        finally:
            node.agent.stop()
            server.shutdown()
            path.unlink()
