#!/usr/bin/env python3
"""What `sparkd optimize` gains with real vLLM on a recipe that is mistuned on purpose, and on one that is good."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab import Cluster, LabError, Mode, fetch, listen_arguments, vllm_arguments
from lab.model import CHAT_MODEL
from report import ROOT
from temporary_cluster import temporary_cluster

BUDGET = sys.argv[1] if sys.argv[1:] else "20m"
CLIENTS = 8
GOAL = 1.5
BENCH = f"--tool vllm --concurrency {CLIENTS} --requests 16 --prompt-tokens 48 --reply-tokens 32 --runs 3".split()


def use(cluster: Cluster) -> None:
    """Sends the owner's requests, which the gateway's history then holds."""
    headers = {"Authorization": "Bearer " + cluster.sparkd("key", "create", "owner").stdout.strip()}

    def ask(number: int) -> int:
        messages = [{"role": "user", "content": f"Write a long story about the year {1900 + number}."}]
        body = {"model": "chat", "messages": messages, "max_tokens": 32}
        return fetch(f"http://{cluster.gateway}/v1/chat/completions", body, headers=headers, timeout=600).status

    with ThreadPoolExecutor(CLIENTS) as pool:
        if set(pool.map(ask, range(2 * CLIENTS))) != {200}:
            raise LabError("a request through the gateway has failed")


def optimize(cluster: Cluster, name: str, *options: str) -> dict[str, Any]:
    arguments = ("optimize", "chat", "--for=throughput", "--budget", BUDGET, "--apply", "--name", name)
    done = cluster.sparkd(*arguments, *options, timeout=7200)
    print(done.stderr.partition("The optimization is")[0] + done.stdout)
    result: dict[str, Any] = json.loads(cluster.sparkd("optimize", "show", name, "--json").stdout)["optimization"]
    print(f"launches: {len(result['trials'])}, in {sum(it['seconds'] for it in result['trials']):.0f} s\n", flush=True)
    return result


def main() -> None:
    with temporary_cluster(Mode.LOCAL, nodes=1) as (cluster, _):
        options = [*vllm_arguments(cluster.mode, CHAT_MODEL), "-o", f"model={CHAT_MODEL}", "-o", "max_model_len=2048"]
        options += [*listen_arguments(cluster.mode), "-o", "max_num_seqs=1"]
        cluster.sparkd("run", ROOT / "recipes/cpu/distilgpt2.yaml", "--name=chat", *options, timeout=900)
        use(cluster)
        cluster.sparkd("bench", "chat", "--name=before", *BENCH, timeout=3600)
        optimize(cluster, "mistuned")
        cluster.sparkd("bench", "chat", "--name=after", *BENCH, timeout=3600)
        (compared,) = json.loads(cluster.sparkd("bench", "compare", "before", "after", "--json").stdout)["comparisons"]
        (it,) = (it for it in compared["figures"] if it["figure"] == "output_throughput")
        print(f"vllm bench serve: {it['base_mean']:.1f} tokens a second before, and {it['mean']:.1f} after")
        print(f"ratio {it['ratio']:.2f}; the goal of at least {GOAL} is {'met' if it['ratio'] >= GOAL else 'missed'}\n")
        # With 8 clients, these values cannot matter, so any gain would be noise.
        changes = optimize(cluster, "good", "--try=max_num_seqs=16,32")["settings"]
        print(f"on the good recipe: {changes or 'no change'}; the goal of none is {'missed' if changes else 'met'}")


if __name__ == "__main__":
    main()
