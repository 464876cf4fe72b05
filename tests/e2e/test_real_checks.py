"""Real vLLM and llama.cpp say which flags they know, and keep serving when a replacement is refused."""

import json

import pytest

from harness import NO_RESTARTS, ROOT, assert_explains, eventually, or_skip
from lab import listen_arguments, llama_cpp_arguments, vllm_arguments

pytestmark = pytest.mark.real_engine


def command_for(harness, recipe, engine):
    mode = harness.cluster.mode
    options = ["--name", "demo", *or_skip("the engine", engine, mode), *listen_arguments(mode), *NO_RESTARTS]

    def sparkd(verb, *more, **how):
        return harness.sparkd(verb, ROOT / f"recipes/cpu/{recipe}.yaml", *options, *more, timeout=900, **how)

    return sparkd


def flag_warnings(sparkd, *flags):
    return [it for it in json.loads(sparkd("plan", "--json", "--", *flags).stdout)["warnings"] if "did not know" in it]


def test_vllm(harness):
    sparkd = command_for(harness, "distilgpt2", vllm_arguments)
    spellings = ["--max_num_seqs=4", "--no-enable-prefix-caching", "--compilation-config.mode", "0", "--uvicorn-log"]
    sparkd("run", "--", *spellings, "info", "-O0")
    eventually(lambda: flag_warnings(sparkd, "--max-num-sesq", "4"), 120)
    assert flag_warnings(sparkd, *spellings) == []

    typo = sparkd("run", "--", "--max-num-sesq", "4", check=False)
    assert_explains(typo, 1, "does not know the flag `--max-num-sesq` (did you mean `--max-num-seqs`?)", "still serves")
    longer = sparkd("run", "--max-model-len", "1025", check=False)
    assert_explains(longer, 1, "longer than the 1024 that the model allows", "still serves")
    assert harness.events("replacing") == []


def test_llama_cpp(harness):
    sparkd = command_for(harness, "smollm2-llama-cpp", llama_cpp_arguments)
    sparkd("run")
    eventually(lambda: flag_warnings(sparkd, "--ctx-sise", "4"))
    typo = sparkd("run", "--", "--jinja", "--ctx-sise", "256", check=False)
    assert_explains(typo, 1, "does not know the flag `--ctx-sise` (did you mean `--ctx-size`?)", "still serves")
    assert harness.events("replacing") == []
    sparkd("run", "--", "--ctx_size", "256", "-np", "1", "--no-warmup", "--alias", "--like-a-flag")
    assert json.loads(harness.ask("/v1/models").text)["data"][0]["id"] == "--like-a-flag"
