"""`sparkd pull` of one large file from a Hub that limits each connection, against one stream and `hf download`."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab import Mode
from lab.vllm import vllm_environment
from report import compare
from temporary_cluster import temporary_cluster

MIB = 1 << 20
CONTENT = os.urandom(MIB) * 256
DIGEST = hashlib.sha256(CONTENT).hexdigest()
COMMIT = "0" * 40
MODEL, FILE = "bench/model-GGUF", "model-Q4_K_M.gguf"
ENTRY = {"type": "file", "path": FILE, "size": len(CONTENT), "oid": COMMIT}
LARGE = {"oid": DIGEST, "size": len(CONTENT), "pointerSize": 134}


class LimitingHub(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    bytes_per_second = 0.0
    delay_s = 0.0

    def log_message(self, *_: object) -> None:
        pass

    def begin(self, status: int, size: int, headers: dict[str, str]) -> None:
        time.sleep(self.delay_s)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(size)}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_HEAD(self) -> None:
        self.begin(200, len(CONTENT), {"X-Repo-Commit": COMMIT, "ETag": f'"{DIGEST}"'})

    def do_GET(self) -> None:
        if self.path.startswith("/api/"):
            about = {"id": MODEL, "sha": COMMIT, "siblings": [{"rfilename": FILE}]}
            body = json.dumps([ENTRY | {"lfs": LARGE}] if "/tree/" in self.path else about).encode()
            self.begin(200, len(body), {})
            self.wfile.write(body)
            return
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        part = memoryview(CONTENT)[int(first) : int(last) + 1 if last else None]
        self.begin(206 if "Range" in self.headers else 200, len(part), {})
        began, piece = time.monotonic(), MIB // 4
        for done in range(0, len(part), piece):
            time.sleep(max(0.0, began + (done + piece) / self.bytes_per_second - time.monotonic()))
            self.wfile.write(part[done : done + piece])


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main() -> None:
    hf = vllm_environment() / "bin"
    with temporary_cluster(Mode.NAMESPACES, 1, empty=True) as (cluster, folder):
        (node,) = cluster.nodes
        server = Server((cluster.host_address, cluster.hub_port), LimitingHub)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"{node.env['HF_ENDPOINT']}/{MODEL}/resolve/{COMMIT}/{FILE}"

        def timed(work: Callable[[], object]) -> Callable[[], float]:
            def once() -> float:
                shutil.rmtree(node.hf_home, ignore_errors=True)
                began = time.perf_counter()
                work()
                return time.perf_counter() - began

            return once

        ours = ("sparkd pull", timed(lambda: cluster.sparkd("pull", MODEL)))
        stream = [
            "python3",
            "-c",
            "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])",
            url,
            str(folder / FILE),
        ]
        client = [str(hf / "python"), "-m", "huggingface_hub.cli.hf", "download", MODEL, FILE]
        print(f"{len(CONTENT) // MIB} MiB, at 20 MB/s for each connection, and 50 ms for each request")
        LimitingHub.bytes_per_second, LimitingHub.delay_s = 20e6, 0.05
        compare(ours, ("one stream", timed(lambda: node.run(stream))), goal=0.25, rounds=3)
        compare(ours, ("hf download", timed(lambda: node.run(client))), goal=1, rounds=3)
        print("The same with no limit")
        LimitingHub.bytes_per_second, LimitingHub.delay_s = float("inf"), 0
        compare(ours, ("hf download", timed(lambda: node.run(client))), goal=1, rounds=5)


if __name__ == "__main__":
    main()
