"""A Hugging Face Hub that fails on request, with its file server on a port of its own."""

import hashlib
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

FAKE_MODEL = {"config.json": b"{}", "model.safetensors": b"no real weights"}
PAGE = 3


def sharded(count, size):
    names = [f"model-{it:05}-of-{count:05}.safetensors" for it in range(1, count + 1)]
    index = json.dumps({"weight_map": {f"layer.{number}": name for number, name in enumerate(names)}}).encode()
    return {"config.json": b'{"layers": 2}', "model.safetensors.index.json": index} | {
        it: os.urandom(size) for it in names
    }


class Sparse(bytes):
    """The start of a file that the Hub lists with a larger size."""

    def __new__(cls, size, start=b""):
        content = super().__new__(cls, start)
        content.size = int(size)
        return content


def is_large(path):
    return not path.endswith((".json", ".md", ".txt", ".jinja"))


class Repository:
    """One commit of a model's repository."""

    def __init__(self, name, files):
        self.name = name
        self.files = files
        self.git_hashes = {path: hashlib.sha1(b"blob %d\0" % len(it) + it).hexdigest() for path, it in files.items()}
        self.hashes = self.git_hashes | {
            path: hashlib.sha256(it).hexdigest() for path, it in files.items() if is_large(path)
        }
        self.commit = hashlib.sha1(repr(self.hashes).encode()).hexdigest()

    def folder(self, cache):
        return cache / "hub" / f"models--{self.name.replace('/', '--')}"

    def snapshot(self, cache):
        return self.folder(cache) / "snapshots" / self.commit

    def blob(self, cache, path):
        return self.folder(cache) / "blobs" / self.hashes[path]

    def put_in(self, cache):
        """Writes the model into a cache as an older client of the Hub would, with no list of the files."""
        for path, content in self.files.items():
            link, blob = self.snapshot(cache) / path, self.blob(cache, path)
            if not link.exists():
                for folder in (link.parent, blob.parent, self.folder(cache) / "refs"):
                    folder.mkdir(parents=True, exist_ok=True)
                blob.write_bytes(content)
                link.symlink_to(os.path.relpath(blob, link.parent))
        # Other test processes may be reading the reference, and must never find it empty.
        reference = self.folder(cache) / "refs/main"
        if not reference.exists() or reference.read_text() != self.commit:
            reference.write_text(self.commit)
        return self

    def found_in(self, cache):
        snapshot = self.snapshot(cache)
        return {str(it.relative_to(snapshot)): it.read_bytes() for it in snapshot.rglob("*") if it.is_file()}

    def is_whole_in(self, cache):
        return self.found_in(cache) == self.files

    def has_no_bad_blob_in(self, cache):
        blobs = {self.blob(cache, path): content for path, content in self.files.items()}
        return all(blob.read_bytes() == content for blob, content in blobs.items() if blob.exists())

    def tree(self):
        for path, content in self.files.items():
            size = getattr(content, "size", len(content))
            entry = {"type": "file", "path": path, "size": size, "oid": self.git_hashes[path]}
            yield entry | ({"lfs": {"oid": self.hashes[path], "size": size}} if is_large(path) else {})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        if url.path == "/api/models":
            base = parse_qs(url.query)["filter"][0].removeprefix("base_model:quantized:")
            self.reply(200, json.dumps([{"id": it} for it in hub.quantizations.get(base, [])]).encode())
            return
        parts = [unquote(it) for it in url.path.removeprefix("/api/models").split("/")[1:]]
        name, verb, revision, path = "/".join(parts[:2]), parts[2], parts[3], "/".join(parts[4:])
        token = self.headers["Authorization"]
        hub.requests.append((self.server is hub.file_server, self.path, token))
        repository = hub.revisions.get((name, revision))
        if self.server is hub.file_server:
            self.send_file(hub, repository, path)
        elif hub.take_fault(verb) == "429":
            self.reply(429, RateLimit='"api";r=0;t=1')
        elif repository is None:
            known = (name, "main") in hub.revisions
            self.reply(404 if known else 401, X_Error_Code="RevisionNotFound" if known else "RepoNotFound")
        elif verb == "revision":
            self.reply(200, json.dumps({"sha": repository.commit}).encode())
        elif verb == "tree":
            start, entries = int(parse_qs(url.query).get("cursor", [0])[0]), list(repository.tree())
            link = (
                {"Link": f'<{hub.url}{url.path}?cursor={start + PAGE}>; rel="next"'} if entries[start + PAGE :] else {}
            )
            self.reply(200, json.dumps(entries[start : start + PAGE]).encode(), **link)
        elif hub.token and token != f"Bearer {hub.token}":
            self.reply(403, X_Error_Code="GatedRepo", X_Error_Message="You must ask for access")
        elif is_large(path):
            self.reply(302, Location=f"{hub.files_url}{url.path}?signed=1")
        elif verb == "resolve":
            self.reply(307, Location=f"/{name}/cached/{revision}/{quote(path)}")
        else:
            self.send_file(hub, repository, path)

    def send_range(self, hub, path, content, start, end, fault):
        body = bytes(end - start) if fault == "wrong" else content[start:end]
        with hub.lock:
            hub.open_ranges += 1
            hub.most_open_ranges = max(hub.most_open_ranges, hub.open_ranges)
            refused = fault == "expired" or hub.open_ranges > hub.range_limit
        time.sleep(hub.range_delay_s)
        with hub.lock:
            hub.open_ranges -= 1
        if refused:
            self.reply(403 if fault else 503)
            return
        hub.ranges.append((path, start, end))
        part = body[: len(body) // 2]
        sizes = {"Content_Length": len(body)} if fault == "cut" else {}
        self.reply(206, part if fault in ("cut", "short range") else body, **sizes)

    def send_file(self, hub, repository, path):
        content, fault = repository.files[path], hub.take_fault(path)
        first, last = (self.headers.get("Range", "bytes=0-") if fault != "no range" else "bytes=0-")[6:].split("-")
        start = int(first)
        if hub.resume and not hub.resume.is_set() and start >= hub.pause_after_bytes:
            hub.paused = True
            hub.resume.wait()
            return
        if last:
            self.send_range(hub, path, content, start, int(last) + 1, fault)
            return
        hub.downloads.append((path, start))
        body = bytes(len(content) - start) if fault == "wrong" else content[start:]
        if fault == "short range":
            body = body[: len(body) // 2]
        self.reply(206 if start else 200, body[: len(body) // 2] if fault == "cut" else body, Content_Length=len(body))


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A client may give a range up.
            super().handle_error(request, client_address)


class MockHub:
    def __init__(self, address, port):
        self.revisions = {}
        self.quantizations = {}  # The names of repositories, by the model that they were made from.
        self.token = None  # Setting a token makes every model a gated one.
        self.faults = {}  # The faults for the next requests, by a file's path or by `revision`, `tree` or `resolve`.
        self.requests = []  # Each is (went to the file server, path, Authorization header).
        self.downloads = []  # Each is (path, offset).
        self.ranges = []  # The requests that name their end too. Each is (path, start, end).
        self.range_delay_s, self.range_limit = 0, 1000  # More ranges at once are refused.
        self.lock, self.open_ranges, self.most_open_ranges = threading.Lock(), 0, 0
        # Until the event `resume` is set, requests for what lies beyond so many bytes stall. They are then cut.
        self.resume, self.pause_after_bytes, self.paused = None, 0, False
        self.server, self.file_server = (Server((address, it), Handler) for it in (port, 0))
        self.url, self.files_url = (f"http://{address}:{it.server_port}" for it in (self.server, self.file_server))

    def __enter__(self):
        for server in (self.server, self.file_server):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in (self.server, self.file_server):
            server.shutdown()
            server.server_close()

    def add(self, files, name="fake/model", branch="main"):
        repository = Repository(name, files)
        self.revisions[name, branch] = self.revisions[name, repository.commit] = repository
        return repository

    def take_fault(self, subject):
        try:
            return self.faults[subject].pop(0)
        except (KeyError, IndexError):
            return None
