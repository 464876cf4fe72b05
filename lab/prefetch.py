"""Fills the cache with the largest things that the tests need, so that the downloads can run beside the build.

Usage: python3 -m lab.prefetch
"""

import sys
from collections.abc import Callable

from .clients import claude_code, codex
from .conda import LLAMA_CPP, OPEN_MPI, PYTHONS, conda_environment
from .console import say
from .errors import LabError
from .gguf import gguf_file
from .image import base_image
from .model import EMBEDDING_MODEL, MODEL, download_model
from .vllm import vllm_environment

# In the order in which the tests first need them. A test that comes too early waits for the entry's lock.
_STEPS: tuple[Callable[[], object], ...] = (
    base_image,
    lambda: download_model(vllm_environment() / "bin/python", MODEL),
    lambda: download_model(vllm_environment() / "bin/python", EMBEDDING_MODEL),
    lambda: conda_environment(LLAMA_CPP),
    gguf_file,
    claude_code,
    codex,
    lambda: [conda_environment(it) for it in (*PYTHONS, *OPEN_MPI)],
)


def main() -> int:
    status = 0
    for step in _STEPS:
        try:
            step()
        except LabError as error:
            say(f"Not fetched: {error}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
