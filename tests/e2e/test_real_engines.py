"""Real vLLM at TP=2."""

import json

import pytest

from harness import ROOT
from lab import MODEL, LabError, fetch, listen_arguments, vllm_arguments

CHAT = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
PROMPT = {"model": MODEL, "prompt": "One, two, three,", "max_tokens": 32, "min_tokens": 32, "temperature": 0}


@pytest.fixture
def serve(cluster):
    try:
        options = [*vllm_arguments(cluster.mode), *listen_arguments(cluster.mode)]
    except LabError as error:
        pytest.skip(f"needs vLLM and its model: {error}")

    def run(*arguments):
        result = cluster.sparkd(
            "run", ROOT / "recipes/cpu/distilgpt2.yaml", "--json", *options, *arguments, timeout=900
        )
        return json.loads(result.stdout)["endpoint"]

    return run


def test_both_ranks_serve_and_only_the_mod_makes_chat_work(cluster, serve):
    endpoint = serve("--tp", "2")
    assert fetch(endpoint + "/v1/chat/completions", CHAT).status == 400

    endpoint = serve("--tp", "2", "--apply-mod", ROOT / "mods/chat-template")
    assert fetch(endpoint + "/v1/chat/completions", CHAT).status == 200
    logs = cluster.sparkd("logs", "distilgpt2").stdout.splitlines()
    for rank, node in enumerate(cluster.nodes):
        assert any(it.startswith(f"[rank {rank} {node.name}]") and f"world_size=2 rank={rank}" in it for it in logs)


@pytest.mark.usefixtures("needs_own_docker")
def test_every_token_crosses_the_fabric(cluster, serve):
    endpoint = serve("--tp", "2")
    before = cluster.nodes[1].fabric_bytes_sent()
    assert json.loads(fetch(endpoint + "/v1/completions", PROMPT).text)["usage"]["completion_tokens"] == 32
    # For each token, each of the six layers sums 768 floats across the ranks twice.
    assert cluster.nodes[1].fabric_bytes_sent() - before > 32 * 6 * 2 * 768 * 4 / 2
