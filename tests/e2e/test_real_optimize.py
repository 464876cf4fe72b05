"""An optimization's trials in real vLLM on the CPU. bench/optimize.py shows what they gain."""

import pytest

from harness import ROOT, eventually, or_skip
from lab import fetch, listen_arguments, vllm_arguments

pytestmark = pytest.mark.real_engine


def test_trials_launch_the_changed_engine_and_send_it_the_same_requests(harness, gateway):
    cluster = harness.cluster
    options = [
        *or_skip("vLLM", vllm_arguments, cluster.mode),
        *listen_arguments(cluster.mode),
        "-e",
        "VLLM_API_KEY=k3y!",
    ]
    cluster.sparkd(
        "run", ROOT / "recipes/cpu/distilgpt2.yaml", "--name=slow", *options, "-o", "max_num_seqs=1", timeout=900
    )
    request = {"model": "slow", "prompt": "The sea is", "max_tokens": 8}
    assert {gateway.ask("/v1/completions", request).status for _ in range(10)} == {200}
    asked = ("optimize", "slow", "--for=throughput", "--clients=4", "--name=o", "--budget=30m")
    eventually(lambda: harness.report(*asked, "--dry-run")["optimization"]["load"]["profile"] is None)
    harness.sparkd(*asked, "--detach")
    eventually(lambda: harness.report("optimize", "show", "o")["done"] >= 2, 1200)
    cluster.sparkd("optimize", "stop", "o", timeout=900)

    report = harness.report("optimize", "show", "o")
    first, second = report["optimization"]["trials"][:2]
    assert (first["state"], first["symptoms"], second["settings"]) == ("passed", ["queueing"], {"max_num_seqs": "4"})
    assert "--max-num-seqs 4" in report["variants"][1]["setup"]["command"]
    assert [it["name"] for it in first["checks"]] == ["errors", "identifiers", "recall", "loops", "special tokens"]
    assert [(it["checks"][0]["failed"], it["score"] > 0) for it in (first, second)] == [(0, True)] * 2
    assert "k3y!" not in str(report)
    (status,) = cluster.status()["deployments"]
    assert (status["phase"], status["revision"]) == ("ready", 1)
    assert fetch(status["endpoint"] + "/v1/models", headers={"Authorization": "Bearer k3y!"}).status == 200
