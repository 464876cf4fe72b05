#!/usr/bin/env python3
"""Measure what the gateway adds to a stream, and its memory with many, beside direct access, nginx and LiteLLM."""

import contextlib
import itertools
import json
import multiprocessing
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from lab import LabError, wait_until
from lab.cache import cached, download_environment, fingerprint
from lab.commands import SYSTEM_PATH, Argument, run
from lab.packages import debian_files
from process_usage import megabytes
from report import BINARY

LITELLM = "litellm[proxy]==1.108.22"
PORTS = {"direct": 8001, "sparkd": 8002, "nginx": 8003, "LiteLLM": 8004}
GOALS = {"nginx": 1.5, "LiteLLM": 1 / 20}
ROUNDS = 30
STREAMS = 2000
MOST_MB = 100
INSIDE = "--inside"

NGINX = f"""\
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 128m; keepalive_requests 1000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream engine {{ server 127.0.0.1:{PORTS["direct"]}; keepalive 16; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{PORTS["nginx"]} backlog=4096;
    location / {{
      proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    }}
  }}
}}
"""
LITELLM_MODELS = {
    "model_list": [
        {
            "model_name": "chat",
            "litellm_params": {
                "model": "openai/fake",
                "api_base": f"http://127.0.0.1:{PORTS['direct']}/v1",
                "api_key": "none",
            },
        }
    ]
}


class Client:
    """One connection that is kept alive."""

    def __init__(self, name: str, key: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", PORTS[name]), 120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._key = key

    def ask(self, tokens: int, pause_ms: int) -> int:
        """Returns the time at which the request was sent."""
        messages = [{"role": "user", "content": "Tell me about the sea. " * 40}]
        body = json.dumps(
            {"model": "chat", "messages": messages, "stream": True, "max_tokens": tokens, "seed": pause_ms}
        )
        head = f"Host: localhost\r\nAuthorization: Bearer {self._key}\r\nContent-Type: application/json\r\n"
        request = f"POST /v1/chat/completions HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        began = time.monotonic_ns()
        self.socket.sendall(request)
        return began

    def tokens(self, count: int, *, to_the_end: bool = True) -> list[tuple[int, int]]:
        """Gives the time at which each event was sent, and the time at which it arrived."""
        seen: list[tuple[int, int]] = []
        text = b""
        while not text.endswith(b"\r\n0\r\n\r\n") if to_the_end else len(seen) < count:
            piece = self.socket.recv(65536)
            now = time.monotonic_ns()
            text += piece
            if not piece or not text.startswith(b"HTTP/1.1 200"):
                raise LabError(f"the request has failed: {text[:500]!r}")
            seen += [(int(it), now) for it in re.findall(rb"<(\d+)>", text)[len(seen) :]]
        if len(seen) < count:
            raise LabError(f"only {len(seen)} of {count} tokens have come")
        return seen


def measure_latency(key: str) -> None:
    first: dict[str, list[int]] = {name: [] for name in PORTS}
    each: dict[str, list[int]] = {name: [] for name in PORTS}
    for _ in range(ROUNDS):
        for name in PORTS:
            client = Client(name, key)
            with client.socket:
                for number in range(10 if name == "LiteLLM" else 100):
                    began = client.ask(1, 0)
                    first[name] += [arrived - began for _, arrived in client.tokens(1) if number > 2]
                client.ask(30, 3)
                each[name] += [arrived - sent for sent, arrived in client.tokens(30)[1:-1]]
    for title, samples in (
        ("From the request to its first token", first),
        ("From the engine to the client, each token", each),
    ):
        medians = {name: statistics.median(times) / 1000 for name, times in samples.items()}
        added = {name: median - medians["direct"] for name, median in medians.items()}
        print(title)
        for name, median in medians.items():
            print(f"  {name:8} median {median:8.1f} µs, {added[name]:8.1f} added  ({len(samples[name])} samples)")
        for peer, goal in GOALS.items():
            ratio = added["sparkd"] / added[peer]
            print(
                f"  ratio to {peer} {ratio:.3f}; the goal of at most {goal:g} is {'met' if ratio <= goal else 'missed'}"
            )


def abuse(port: int, key: str) -> None:
    """Holds a thousand unfinished requests, and sends malformed, oversized and very large ones in turn."""
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n".encode()
    large = head + b'Content-Length: 99999999\r\n\r\n{"a":[' + b"1," * (10 << 20)
    slow = [socket.create_connection(("127.0.0.1", port)) for _ in range(1000)]
    for connection in slow:
        connection.sendall(head)
    for request in itertools.cycle((b"\0\r\n\r\n", head + b"Content-Length: 9999999999\r\n\r\n", large)):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(request)
        time.sleep(0.05)


def measure_beside_abuse(name: str, key: str) -> float:
    abuser = multiprocessing.Process(target=abuse, args=(PORTS[name], key))
    abuser.start()
    client, times = Client(name, key), []
    with client.socket:
        for _ in range(1500):
            began = client.ask(1, 0)
            times.append((client.tokens(1)[0][1] - began) / 1000)
            time.sleep(0.003)
    abuser.kill()
    abuser.join()
    median, tail = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print(f"  {name:8} median {median:8.1f} µs, 99th percentile {tail:8.1f}, longest {max(times):8.1f}")
    return tail


def measure_memory(name: str, pid: int, key: str) -> float:
    """Each stream has had two tokens, and gets another every two seconds."""
    before = megabytes(pid)["Rss"]
    with contextlib.ExitStack() as stack:
        clients = [Client(name, key) for _ in range(STREAMS)]
        for client in clients:
            stack.enter_context(client.socket)
            client.ask(1000, 2000)
        for client in clients:
            client.tokens(2, to_the_end=False)
        resident = megabytes(pid)["Rss"]
    print(f"  {name:8} {resident:6.1f} MB resident, from {before:.1f}")
    return resident


def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def measure(nginx: Path, litellm: Path) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    run(["ip", "link", "set", "lo", "up"])
    with tempfile.TemporaryDirectory(prefix="sparkd-bench-") as name, contextlib.ExitStack() as stack:
        home = Path(name)
        env = {"HOME": name, "PATH": SYSTEM_PATH, "SPARKD_SOCKET": f"{name}/sparkd.sock"}
        log = stack.enter_context((home / "log").open("w"))

        def start(subject: str, argv: Sequence[Argument], **more: str) -> int:
            process = stack.enter_context(subprocess.Popen(argv, env=env | more, cwd=home, stdout=log, stderr=log))
            stack.callback(process.kill)
            if not wait_until(lambda: is_listening(PORTS[subject]), 180):
                raise LabError(f"{subject} did not start:\n{(home / 'log').read_text()[-2000:]}")
            return process.pid

        start("direct", [sys.executable, Path(__file__).with_name("streaming_engine.py"), str(PORTS["direct"])])
        ours = start("sparkd", [BINARY, "controller", "--state-dir", home, "--gateway", f"127.0.0.1:{PORTS['sparkd']}"])
        wait_until(lambda: run([BINARY, "gateway"], env=env, check=False).returncode == 0, 30)
        rights = ["--priority", "low", "--max-concurrent", str(2 * STREAMS), "--model", "chat"]
        key = run([BINARY, "key", "create", "bench", *rights], env=env).stdout.strip()
        run([BINARY, "config", "set", "cors_origins", "https://page.example"], env=env)
        run([BINARY, "alias", "set", "chat", "fake", "--url", f"http://127.0.0.1:{PORTS['direct']}"], env=env)
        (home / "nginx.conf").write_text(NGINX)
        peer = start("nginx", [nginx, "-p", home, "-c", home / "nginx.conf", "-e", "stderr"])
        (home / "litellm.yaml").write_text(json.dumps(LITELLM_MODELS))
        # The script's first line names the folder in which it was installed, which has been renamed since.
        proxy: list[Argument] = [litellm / "bin/python", litellm / "bin/litellm", "--config", "litellm.yaml"]
        proxy += ["--host", "127.0.0.1", "--port", str(PORTS["LiteLLM"])]
        start("LiteLLM", proxy, LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MASTER_KEY=key, LITELLM_LOG="ERROR")

        try:
            measure_latency(key)
        except LabError as error:
            raise LabError(f"{error}\n{(home / 'log').read_text()[-3000:]}") from error
        print(f"With {STREAMS} open streams")
        own, other = measure_memory("sparkd", ours, key), measure_memory("nginx", peer, key)
        verdict = "met" if own < MOST_MB else "missed"
        print(f"  ratio to nginx {own / other:.2f}; the goal of under {MOST_MB} MB is {verdict}")
        print("From the request to its first token, beside slow, malformed and oversized ones")
        print(f"  ratio to nginx {measure_beside_abuse('sparkd', key) / measure_beside_abuse('nginx', key):.2f}")


def install_litellm(target: Path) -> None:
    run([sys.executable, "-m", "venv", target], timeout=300, remedy="install python3-venv")
    run([target / "bin/pip", "install", "--quiet", LITELLM], env=download_environment(), timeout=1800)


def main() -> int:
    if sys.argv[1:2] == [INSIDE]:
        measure(Path(sys.argv[2]), Path(sys.argv[3]))
        return 0
    # All subjects run in one empty network namespace, so that nothing can call out.
    isolate = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    try:
        run([*isolate, "true"], remedy="run this benchmark as root")
        peers = debian_files("nginx") / "usr/sbin/nginx", cached(f"litellm-{fingerprint(LITELLM)}", install_litellm)
    except LabError as error:
        print(f"This benchmark needs a network namespace, nginx and LiteLLM: {error}", file=sys.stderr)
        return 1
    return subprocess.call([*isolate, sys.executable, __file__, INSIDE, *map(str, peers)])


if __name__ == "__main__":
    sys.exit(main())
