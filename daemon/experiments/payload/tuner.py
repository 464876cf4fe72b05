"""Drives vLLM's benchmark_moe.py, unchanged, one timing at a time.

The script runs as it would from the command line, so the shape, the search space and the file's name are its own. Only
Ray is stood in for, and the stand-in notes what each worker would have been asked.
"""

import builtins
import contextlib
import importlib.metadata
import importlib.util
import inspect
import io
import json
import re
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from job import HERE, JobError, download, say

Json = dict[str, Any]

SCRIPT = "benchmark_moe.py"
DTYPES = ("auto", "fp8_w8a8", "int8_w8a16", "int4_w4a16")
OWN_SCRIPT = f"give the {SCRIPT} of the image's vLLM with --tuner"


def find_script() -> bytes:
    """Returns the user's tuner script, or else that in the image's source tree, or else that of its vLLM version."""
    spec = importlib.util.find_spec("vllm")
    roots = [Path(spec.origin).parents[1]] if spec and spec.origin else []
    roots += map(Path, [".", "/vllm-workspace", "/workspace/vllm", "/opt/vllm/vllm-src"])
    for path in [HERE / SCRIPT, *(it / "benchmarks/kernels" / SCRIPT for it in roots)]:
        if path.is_file():
            return path.read_bytes()
    if not spec:
        raise JobError("the image's python3 has no vLLM", "tune a recipe whose image has it")
    version = importlib.metadata.version("vllm")
    commit = re.search(r"\+g([0-9a-f]{7,})", version)
    reference = commit[1] if commit else "v" + version.partition("+")[0]
    url = f"https://raw.githubusercontent.com/vllm-project/vllm/{reference}/benchmarks/kernels/{SCRIPT}"
    say(f"fetching {url}")
    try:
        return download(url)
    except OSError as error:
        raise JobError(f"the image lacks vLLM's tuner, and {url} cannot be fetched: {error}", OWN_SCRIPT) from None


def dtype_for(config: Json, method: str) -> str:
    """Returns the model's --dtype, without which the tuner takes every model for unquantised."""
    quantization = config.get("quantization_config") or config.get("text_config", {}).get("quantization_config") or {}
    method = str(quantization.get("quant_algo") or quantization.get("quant_method") or method).lower()
    weights = next((it.get("weights") or {} for it in quantization.get("config_groups", {}).values()), {})
    bits = weights.get("num_bits") or quantization.get("bits")
    floats = weights.get("type") == "float" or "fp" in method or "fp" in str(quantization.get("data_type"))
    if not method:
        return "auto"
    if floats and "fp4" not in method and bits in (8, None):
        return "fp8_w8a8"
    if not floats and (bits in (4, 8) or method == "experts_int8"):
        return "int4_w4a16" if bits == 4 else "int8_w8a16"
    raise JobError(
        f"vLLM's tuner has no kernel for this quantisation, {method}", "tune an FP8, INT4, INT8 or BF16 model"
    )


class Tuner:
    """Runs the script once without timing anything, to learn its configs, batch sizes and file name."""

    def __init__(self, script: Path, arguments: list[str]) -> None:
        self._calls: list[Json] = []
        self._names: Json = {
            "__name__": "__main__",
            "__file__": str(script),
            "__builtins__": {**vars(builtins), "__import__": self._import},
        }
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            sys.argv = [str(script), *arguments, "--tune", "--save-dir", folder]
            exec(compile(script.read_bytes(), script, "exec"), self._names)
            self._timer_arguments = self._watch_one_search()
            (saved,) = Path(folder).iterdir()
            self.name = saved.name
            self.triton_version = str(json.loads(saved.read_bytes()).get("triton_version", ""))
        self.batch_sizes = [it["num_tokens"] for it in self._calls]
        self._space: list[Json] = self._calls[0]["search_space"]
        self.configs = [self._names["sort_config"](it) for it in self._space]

    def time(self, config: int, batch: int, iterations: int) -> float:
        """Returns the kernel's time in microseconds."""
        own = {"config": self._space[config], "num_tokens": batch, "num_iters": iterations}
        return float(self._names["benchmark_config"](**{**self._timer_arguments, **own}))

    def _watch_one_search(self) -> Json:
        """Returns the arguments that the worker gives the timer, which differ between versions."""
        timer = self._names["benchmark_config"]
        arguments: Json = {}

        def watch(*positional: Any, **named: Any) -> float:
            arguments.update(inspect.signature(timer).bind(*positional, **named).arguments)
            return 1

        self._names["benchmark_config"] = watch
        self._worker.tune(**{**self._calls[0], "search_space": self._calls[0]["search_space"][:1]})
        self._names["benchmark_config"] = timer
        return arguments

    def _import(self, name: str, *rest: Any) -> Any:
        if name.partition(".")[0] != "ray":
            return builtins.__import__(name, *rest)
        return SimpleNamespace(
            init=lambda **_: None,
            available_resources=lambda: {"GPU": 1},
            get_gpu_ids=lambda: [0],
            remote=lambda **_: self._stand_in_for,
            get=lambda results: results,
            tqdm=lambda items, **_: items,
        )

    def _stand_in_for(self, worker_class: type) -> Any:
        def note(*arguments: Any) -> Any:
            self._calls.append(dict(inspect.signature(self._worker.tune).bind(*arguments).arguments))
            return self._calls[-1]["search_space"][0]

        def make(*arguments: Any) -> Any:
            self._worker: Any = worker_class(*arguments)
            return SimpleNamespace(tune=SimpleNamespace(remote=note))

        return SimpleNamespace(remote=make)


def choose(script: Path, arguments: list[str], model: Path, method: str, wanted: list[str]) -> tuple[str, Tuner]:
    """Returns the dtype, and its tuner, whose file is one that the engine has looked for."""
    config = json.loads((model / "config.json").read_bytes()) if (model / "config.json").exists() else {}
    named = [it[1] if (it := re.search(r"dtype=(\w+)", name)) else "auto" for name in wanted]
    written = []
    for dtype in sorted(set(named) & set(DTYPES), key=DTYPES.index, reverse=True) or [dtype_for(config, method)]:
        tuner = Tuner(script, [*arguments, "--dtype", dtype])
        if not wanted or tuner.name in wanted:
            return dtype, tuner
        written.append(tuner.name)
    raise JobError(
        f"the engine looks for {' and '.join(wanted)}, and the tuner would write {' or '.join(written)}",
        f"the tuner reads this model otherwise than the engine does; give a mended {SCRIPT} with --tuner",
    )
