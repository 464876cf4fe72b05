"""`why` explains failures that are provoked in real vLLM and llama.cpp."""

import pytest

from harness import NO_RESTARTS, ROOT, or_skip
from lab import listen_arguments, llama_cpp_arguments, vllm_arguments

pytestmark = pytest.mark.real_engine

# A failed fast start would be followed by a plain one, and take twice as long.
PLAIN = ("-o", "sparkd.fast_start=false")


@pytest.fixture
def failure_of(harness):
    def run(recipe, engine, *arguments):
        mode = harness.cluster.mode
        options = [*or_skip("the engine and its model", engine, mode), *listen_arguments(mode), *NO_RESTARTS, *PLAIN]
        path = ROOT / f"recipes/cpu/{recipe}.yaml"
        result = harness.sparkd("run", path, "--name", "demo", *options, *arguments, check=False, timeout=600)
        (failure,) = harness.report("why", "demo")["failures"]
        assert result.returncode == 1 and failure["cause"] in result.stderr
        return failure

    return run


@pytest.mark.parametrize(
    ("flags", "signature", "words", "remedy"),
    [
        (["--chat-template", "/absent/chat.jinja"], "chat-template-path", "/absent/chat.jinja", "-v "),
        (
            ["--speculative-config", '{"method":"ngram"}'],
            "speculative",
            "num_speculative_tokens",
            "--speculative-config",
        ),
    ],
)
def test_vllm_refuses_its_command(failure_of, flags, signature, words, remedy):
    failure = failure_of("distilgpt2", vllm_arguments, "--", *flags)
    assert (failure["signature"], words in failure["cause"], remedy in failure["remedy"]) == (signature, True, True)


@pytest.mark.usefixtures("needs_docker")
def test_a_vllm_worker_fails_between_a_harmless_traceback_and_the_wrappers(harness, failure_of):
    harness.write("plugin/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    harness.write("plugin/broken-1.dist-info/entry_points.txt", "[vllm.general_plugins]\nbroken = absent_module:f\n")
    plugin = ("-v", f"{harness.folder}/plugin:/plugin:ro", "-e", "PYTHONPATH=/plugin")
    failure = failure_of("distilgpt2", vllm_arguments, *plugin, "-e", "GLOO_SOCKET_IFNAME=absent0")
    log = harness.sparkd("logs", "demo", "--failed").stdout
    assert "No module named 'absent_module'" in log and "Engine core initialization failed" in log
    assert (failure["signature"], "absent0" in failure["cause"]) == ("interface", True)
    assert "GLOO_SOCKET_IFNAME" in failure["remedy"]


@pytest.mark.parametrize(
    ("flags", "signature", "words", "remedy"),
    [
        (["--override-kv", "llama.block_count=int:31"], "gguf", "missing tensor 'blk.30.", "GGUF"),
        (["--override-kv", "general.architecture=str:novel"], "architecture", "'novel'", "newer image"),
        (["--lora", "/absent/adapter.gguf"], "model-path", "/absent/adapter.gguf", "-v "),
        # This build goes on to a segmentation fault.
        (["--cache-type-v", "q8_0", "--flash-attn", "off"], "flash-attention", "V cache", "--flash-attn on"),
    ],
)
def test_llama_cpp_cannot_load(failure_of, flags, signature, words, remedy):
    failure = failure_of("smollm2-llama-cpp", llama_cpp_arguments, "--", *flags)
    assert (failure["signature"], words in failure["cause"], remedy in failure["remedy"]) == (signature, True, True)
