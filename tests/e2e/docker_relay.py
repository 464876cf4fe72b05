"""A relay between an agent and its real Docker engine, which alters the requests or the replies."""

import contextlib
import socket
import socketserver
import threading


def copy(source, target, change):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(change(data))
        target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def relay(node, *, request=bytes, reply=bytes):
    """Yields a DOCKER_HOST. Neither change may alter a length. The agent is stopped afterwards."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(node.env["DOCKER_HOST"].removeprefix("unix://"))
                threading.Thread(target=copy, args=(self.request, engine, request), daemon=True).start()
                copy(engine, self.request, reply)

    path = node.folder / "relay.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"unix://{path}"
        finally:
            node.agent.stop()
            server.shutdown()
            path.unlink()


def without_devices(request):
    """Docker ignores the keys that it does not know, and so starts a container whose GPU exists only in a fixture."""
    return request.replace(b'"Device', b'"Absent')
