"""Real llama-benchy, for the fake engine and the real one."""

from harness import FAKE_ENGINE, ROOT, or_skip
from lab import Mode
from lab.benchmark_tools import llama_benchy_arguments
from lab.commands import SYSTEM_PATH
from lab.model import download_model
from lab.vllm import vllm_environment

BOOK = ["--book", ROOT / "docs/reference/recipes.md"]
SMALL = ["--prompt-tokens", "32", "--reply-tokens", "8", *BOOK]


def add_llama_benchy(harness):
    """Makes llama-benchy available to local ranks. Returns the last arguments for `sparkd bench`."""
    programs = or_skip("the packages of vLLM", vllm_environment) / "bin"
    tokenizer = or_skip("a tokenizer", download_model, programs / "python")
    harness.options += or_skip("llama-benchy", llama_benchy_arguments, Mode.LOCAL)
    harness.options += ["-e", f"PATH={FAKE_ENGINE}:{programs}:{SYSTEM_PATH}", "-e", f"HOME={harness.folder}"]
    return [*SMALL, "--", "--skip-coherence", "--tokenizer", tokenizer]


def figure(point, test, name):
    (row,) = [it for it in point["rows"] if it["test"] == test]
    return row["figures"][name]
