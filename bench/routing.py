#!/usr/bin/env python3
"""Time to the first token from two real vLLM replicas, through the gateway and through nginx with `least_conn`."""

import http.client
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from lab import Cluster, LabError, Mode, vllm_arguments, wait_until
from lab.model import CHAT_MODEL
from lab.packages import debian_files
from report import ROOT, report
from temporary_cluster import temporary_cluster

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
PEER_PORT = 8090
TURNS = 6
# Each of these words is one token. A replica's cache holds 23,000.
WORDS = "house water light river stone green night paper sound table horse field bread cloud music glass".split()  # noqa: SIM905
OPENING_WORDS = 2000
TURN_WORDS = 150
BATCH = 24

NGINX = """\
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream engines {{ least_conn; server {0}:8000; server {1}:8000; }}
  server {{
    listen {0}:{2};
    location / {{ proxy_pass http://engines; proxy_http_version 1.1; proxy_buffering off; proxy_read_timeout 1h; }}
  }}
}}
"""

Messages = list[dict[str, str]]


def said(words: int) -> dict[str, str]:
    """A message that no cache has."""
    return {"role": "user", "content": " ".join(random.choices(WORDS, k=words))}


class Proxy(NamedTuple):
    address: str
    key: str = ""

    def ask(self, messages: Messages, *, stream: bool = True) -> float:
        """Returns the seconds until the first token, and adds the reply to the messages."""
        body = {"model": CHAT_MODEL, "messages": messages, "max_tokens": 4, "ignore_eos": True, "stream": stream}
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(self.address, timeout=3600)
        began = time.monotonic()
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        with connection.getresponse() as response:
            lines = [(time.monotonic(), it.removeprefix(b"data: ")) for it in response if b'"content"' in it]
        connection.close()
        if response.status != http.client.OK or not lines:
            raise LabError(f"{self.address} has answered {response.status}")
        parts = (json.loads(it)["choices"][0]["delta" if stream else "message"]["content"] for _, it in lines)
        messages.append({"role": "assistant", "content": "".join(parts)})
        return lines[0][0] - began


def conversations(proxy: Proxy, count: int, seed: int) -> float:
    """The mean over all turns but the first. Two users go from one conversation to the next, in a random order."""
    histories = [[said(OPENING_WORDS)] for _ in range(count)]
    order = random.Random(seed)
    times: list[float] = []
    with ThreadPoolExecutor(2) as users:
        list(users.map(proxy.ask, histories))
        for _ in range(TURNS - 1):
            for history in histories:
                history.append(said(TURN_WORDS))
            times += users.map(proxy.ask, order.sample(histories, count))
    return statistics.mean(times)


def unrelated(proxy: Proxy) -> float:
    """Four users, whose requests share only their instructions."""
    instructions = said(100) | {"role": "system"}
    with ThreadPoolExecutor(4) as users:
        return statistics.mean(users.map(proxy.ask, [[instructions, said(200)] for _ in range(48)]))


def beside_a_batch(batch: Proxy, chat: Proxy, *, stream: bool) -> tuple[float, float]:
    """Returns the mean of five short requests that come during the batch's start, and the time of the whole batch."""
    chat.ask([said(10)])
    began = time.monotonic()
    with ThreadPoolExecutor(BATCH + 5) as pool:
        long = [pool.submit(batch.ask, [said(OPENING_WORDS)], stream=stream) for _ in range(BATCH)]
        short = []
        for _ in range(5):
            time.sleep(1.7)
            short.append(pool.submit(chat.ask, [said(10)]))
        for it in long:
            it.result()
    return statistics.mean(it.result() for it in short), time.monotonic() - began


def serve(cluster: Cluster, folder: Path) -> subprocess.Popen[bytes]:
    recipe = [str(ROOT / "recipes/cpu/distilgpt2.yaml"), "-o", f"model={CHAT_MODEL}", "-o", "max_model_len=4096"]
    options = ["--replicas", "2", "-o", "sparkd.fast_start=false", *vllm_arguments(cluster.mode, CHAT_MODEL)]
    cluster.sparkd("run", *recipe, *options, timeout=900)
    (folder / "nginx.conf").write_text(NGINX.format(*(it.address for it in cluster.nodes), PEER_PORT))
    nginx = debian_files("nginx") / "usr/sbin/nginx"
    peer = cluster.nodes[0].popen([nginx, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"])
    wait_until((folder / "nginx.pid").exists, 30)
    return peer


def measure(cluster: Cluster) -> None:
    def with_key(name: str, *rights: str) -> Proxy:
        return Proxy(cluster.gateway, cluster.sparkd("key", "create", name, *rights).stdout.strip())

    def compare(title: str, load: Callable[[Proxy, int], float], goal: float) -> None:
        print(title, flush=True)
        report(names, [(load(ours, seed), load(peer, seed)) for seed in range(ROUNDS)], goal=goal)

    names = ("sparkd", "nginx, to the replica with the fewest requests")
    ours, peer = with_key("batch"), Proxy(f"{cluster.nodes[0].address}:{PEER_PORT}")
    unrelated(peer)  # This warms the engines up.
    compare("12 conversations, which fit the two caches together", lambda it, seed: conversations(it, 12, seed), 0.5)
    compare("4 conversations, which fit each cache", lambda it, seed: conversations(it, 4, seed), 0.5)
    compare("Unrelated requests", lambda it, _: unrelated(it), 1)
    chat = with_key("chat", "--priority", "high")
    for stream in (True, False):
        rounds = [
            (beside_a_batch(ours, chat, stream=stream), beside_a_batch(peer, peer, stream=stream))
            for _ in range(ROUNDS)
        ]
        print(f"A short request beside {BATCH} long ones that are {'' if stream else 'not '}streamed")
        report(names, [(own[0], other[0]) for own, other in rounds], goal=0.2)
        print("The whole batch", flush=True)
        report(names, [(own[1], other[1]) for own, other in rounds], goal=1.1)


def main() -> None:
    with temporary_cluster(Mode.ISOLATED) as (cluster, folder), serve(cluster, folder) as peer:
        try:
            measure(cluster)
        finally:
            peer.kill()


if __name__ == "__main__":
    main()
