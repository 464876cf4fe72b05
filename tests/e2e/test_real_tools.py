"""Real llama-benchy, `vllm bench serve` and vLLM's MoE tuner, with real vLLM on the CPU."""

import json

import pytest

from benchmark_tools import SMALL, figure
from harness import NO_PROBES, ROOT, or_skip
from lab import MODEL, listen_arguments, vllm_arguments
from lab.benchmark_tools import llama_benchy_arguments, moe_tuner
from lab.commands import run
from lab.vllm import vllm_environment

pytestmark = pytest.mark.real_engine

# This script prints the table that llama-benchy itself makes of a report.
OWN_TABLE = """
import json, sys
from llama_benchy.results import BenchmarkMetadata, BenchmarkResults, BenchmarkRun
report = json.load(open(sys.argv[1]))
results = BenchmarkResults()
results.metadata, results.model_name = BenchmarkMetadata(**report), report["model"]
results.runs = [BenchmarkRun(**it) for it in report["benchmarks"]]
print(results._generate_md_report(report["max_concurrency"]))
"""
# This script has the real tuner plan each case on a GB10, and the engine's own functions look up the tuned file.
CHECK_NAMES = """
import json, pathlib, sys
script, cases = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2])
from vllm.model_executor.layers.fused_moe import fused_moe
fused_moe.get_device_name_as_file_name = lambda: "NVIDIA_GB10"
import tuner
answers = []
for model, flags, shape in cases:
    _, chosen = tuner.choose(script, ["--model", model, *flags], pathlib.Path(model), "", [])
    asked = {}
    chosen._names["benchmark_config"] = lambda **named: asked.update(named) or 5
    chosen.time(1, 64, 7)
    answers.append({
        "name": chosen.name, "sizes": len(chosen.batch_sizes), "config": chosen.configs[1],
        "timed": [asked[it] for it in ("config", "num_tokens", "num_experts", "shard_intermediate_size", "num_iters")],
        "engine_name": fused_moe.get_config_file_name(*shape),
        "loaded": fused_moe.get_moe_configs(*shape[:3], *(shape[3] or [])),
    })
print(json.dumps(answers))
"""
QWEN_122B = {"hidden_size": 3072, "moe_intermediate_size": 1024, "num_experts": 256, "num_experts_per_tok": 8}
QWEN_35B = {**QWEN_122B, "hidden_size": 2048, "moe_intermediate_size": 512}
AUTOROUND = {"quant_method": "auto-round", "bits": 4, "group_size": 128, "data_type": "int"}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
AWQ = {
    "quant_method": "compressed-tensors",
    "config_groups": {"a": {"weights": {"num_bits": 4, "type": "int", "group_size": 32}}},
}
# Each row has a text config, a quantisation, the tuner's flags, and the engine's key: E, N, dtype and block shape.
MODELS = [
    (QWEN_122B, AUTOROUND, ["--tp-size", "2"], [256, 512, "int4_w4a16", [0, 128]]),
    (QWEN_122B, AUTOROUND, ["--tp-size", "1"], [256, 1024, "int4_w4a16", [0, 128]]),
    (QWEN_122B, AWQ, ["--tp-size", "1"], [256, 1024, "int4_w4a16", [0, 32]]),
    (QWEN_122B, FP8, ["--tp-size", "2"], [256, 512, "fp8_w8a8", [128, 128]]),
    (QWEN_122B, FP8, ["--tp-size", "2", "--enable-expert-parallel"], [128, 1024, "fp8_w8a8", [128, 128]]),
    (QWEN_35B, None, ["--tp-size", "1"], [256, 512, None, None]),
]


def cells(table):
    return [[it.strip() for it in line.split("|")] for line in table.splitlines() if line.startswith("| ")]


def test_stored_figures_are_those_of_both_tools(harness):
    cluster = harness.cluster
    benchy = or_skip("llama-benchy", llama_benchy_arguments, cluster.mode)
    options = [*or_skip("vLLM", vllm_arguments, cluster.mode), *listen_arguments(cluster.mode), *benchy, *NO_PROBES]
    options += ["--apply-mod", ROOT / "mods/chat-template", "-e", "VLLM_API_KEY=s3cret-key"]
    cluster.sparkd("run", ROOT / "recipes/cpu/distilgpt2.yaml", *options, timeout=900)

    def measure(name, *arguments):
        text = cluster.sparkd("bench", "distilgpt2", "--name", name, *arguments, timeout=900).stdout
        (variant,) = harness.report("bench", "show", name, "--output", harness.folder / name)["variants"]
        assert variant["setup"]["model_commit"]
        return text, variant["points"]

    text, points = measure("benchy", "--concurrency", "1,2", *SMALL, "--", "--skip-coherence", "--exact-tg")
    for number, point in enumerate(points, 1):
        file = harness.folder / f"benchy/variant-1-point-{number}/llama-benchy.json"
        (theirs,) = json.loads(file.read_text())["benchmarks"]
        for test, ours, name in (("pp32", "ttfr_ms", "ttfr"), ("tg8", "tokens_per_second", "tg_throughput")):
            assert list(figure(point, test, ours).values())[:3] == [
                theirs[name][it] for it in ("mean", "std", "values")
            ]
        assert point["observed"]["generated_tokens"] >= 4 * 8 * number
    limit = harness.report("bench", "show", "benchy")["variants"][0]["speed_limit"]
    # distilgpt2 has 81,912,576 weights, of which the 1024 x 768 for positions are a table. It runs in 32 bits.
    assert limit["active_weight_bytes"] == 4 * (81_912_576 - 1024 * 768)
    assert limit["measured_tokens_per_second"] == figure(points[0], "tg8", "tokens_per_second")["mean"]
    assert "that memory bandwidth allows" in text
    env = dict([benchy[-1].split("=", 1)])
    own = cells(run([vllm_environment() / "bin/python", "-c", OWN_TABLE, file], env=env, timeout=300).stdout)
    assert [cells(text)[0], *cells(text)[3:]] == own

    turns = [{"value": "How far is the moon from here?"}, {"value": "It is far, very far indeed."}]
    talks = harness.write("talks/sharegpt.json", json.dumps([{"conversations": turns}] * 4))
    shared = ["-v", f"{talks.parent}:{talks.parent}:ro", "--", "--dataset-path", talks]
    for name, test, arguments in (
        ("random", "random 16+8", ["--tool", "vllm", "--prompt-tokens", "16", "--reply-tokens", "8"]),
        ("sharegpt", "sharegpt", ["--profile", "sharegpt", *shared]),
    ):
        text, (point,) = measure(name, "--runs", "1", "--requests", "4", "--concurrency", "2", *arguments)
        theirs = json.loads((harness.folder / f"{name}/variant-1-point-1/vllm-bench-1.json").read_text())
        ((row_test, figures),) = [(it["test"], it["figures"]) for it in point["rows"]]
        assert (row_test, theirs["completed"], theirs["model_id"], len(figures)) == (test, 4, MODEL, 18)
        assert {key: it["mean"] for key, it in figures.items()} == {key: theirs[key] for key in figures}
        log = (harness.folder / f"{name}/variant-1-point-1/log.txt").read_text()
        assert cells(text)[1][3].split()[0] == log.partition("Output token throughput (tok/s):")[2].split()[0]


def test_the_real_tuner_names_each_file_as_the_engine_looks_it_up(local):
    python = or_skip("vLLM", vllm_environment) / "bin/python"
    entry = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
    fp8 = "E=256,N=512,device_name=NVIDIA_GB10,dtype=fp8_w8a8,block_shape=[128,128].json"
    local.sparkd("tuned", "add", local.write(fp8, json.dumps({"triton_version": "3.6.0", "1": entry})))
    local.sparkd("tuned", "export", local.folder / "out", "--layout", "vllm")
    cases = []
    for number, (text, quantization, flags, shape) in enumerate(MODELS):
        config = {
            "architectures": ["Qwen3_5MoeForConditionalGeneration"],
            "model_type": "qwen3_5_moe",
            "text_config": text,
        }
        config |= {"quantization_config": quantization} if quantization else {}
        cases.append([str(local.write(f"{number}/config.json", json.dumps(config)).parent), flags, shape])
    env = {
        "PYTHONPATH": str(ROOT / "daemon/experiments/payload"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HF_HUB_OFFLINE": "1",
    }
    env |= {"VLLM_TUNED_CONFIG_FOLDER": str(local.folder / "out"), "HOME": str(local.folder)}
    check = [python, "-c", CHECK_NAMES, or_skip("vLLM's tuner", moe_tuner), json.dumps(cases)]
    answers = json.loads(run(check, env=env, timeout=600).stdout.splitlines()[-1])
    for answer, (_, _, _, (experts, size, dtype, _)) in zip(answers, MODELS, strict=True):
        assert (answer["name"], answer["sizes"]) == (answer["engine_name"], 18)
        assert answer["timed"] == [answer["config"], 64, experts, 2 * size, 7]
        assert ("SPLIT_K" in answer["config"]) == (dtype == "int4_w4a16")
        assert answer["loaded"] == ({"1": entry} if answer["name"] == fp8 else None)
    assert answers[3]["name"] == fp8
