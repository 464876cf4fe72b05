"""A stand-in for vLLM's benchmark_moe.py, with the same outline and a timer that needs no GPU.

Of its 48 configs, one crashes its process, one hangs, one spoils the GPU, four do not fit, and one runs only
for large batches. The fastest for each batch size is known.

Environment:
  FAKE_TUNER_LOG=PATH    gets a line for each timing that has finished
  FAKE_TUNER_GATE=PATH   while that exists, one config of each half waits at batch size 64
  FAKE_TUNER_BROKEN=TEXT every timing fails on the node whose name holds this
"""

import argparse
import itertools
import json
import os
import re
import signal
import time
from pathlib import Path

NAME = "E=8,N={},device_name=NVIDIA_GB10{}.json"
SPACE = [
    {"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": g, "num_warps": 4, "num_stages": 2}
    for m, n, g in itertools.product((16, 32, 64, 128), (32, 64, 128, 256), (1, 16, 32))
]
CRASHES, HANGS, RAISES = 4, 38, 13
TOO_LARGE = (22, 23, 46, 47)
# The config that crashes would win where it does run.
BEST = {1: 7, 64: 31, 4096: 40}


class OutOfResources(Exception):
    pass


spoilt = []


def benchmark_config(config, num_tokens, num_iters=100):
    number = SPACE.index(config)
    node = re.search(r"spark-\d+", os.environ["SPARKD_DIR"])[0]
    if os.environ.get("FAKE_TUNER_BROKEN", "\0") in node:
        raise RuntimeError("CUDA error: no device")
    gate = Path(os.environ.get("FAKE_TUNER_GATE", "/absent"))
    while number in (10, 30) and num_tokens == 64 and gate.exists():
        gate.with_name(f"waits-{node}").touch()
        time.sleep(0.05)
    if number == CRASHES and num_tokens > 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if number == HANGS:
        signal.pause()
    if number == BEST[4096] and num_tokens == 1:
        raise RuntimeError("BLOCK_SIZE_M must be at most 64")
    if number == RAISES or spoilt:
        spoilt.append(number)
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if number in TOO_LARGE:
        raise OutOfResources
    with Path(os.environ["FAKE_TUNER_LOG"]).open("a") as log:
        log.write(json.dumps([node, number, num_tokens, num_iters]) + "\n")
    return 1 if number == CRASHES else num_tokens * (100 + abs(number - BEST[num_tokens]))


def sort_config(config):
    return config


def main():
    import ray

    @ray.remote(num_gpus=1)
    class Worker:
        def __init__(self, seed):
            self.seed = seed

        def tune(self, num_tokens, search_space):
            return min(search_space, key=lambda it: benchmark_config(it, num_tokens, num_iters=20))

    parser = argparse.ArgumentParser()
    for flag in ("--model", "--dtype", "--save-dir"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--tp-size", type=int, required=True)
    parser.add_argument("--batch-size", type=int, nargs="+", default=list(BEST))
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    ray.init()
    worker = Worker.remote(0)
    best = ray.get([worker.tune.remote(it, SPACE) for it in options.batch_size])
    name = NAME.format(512 // options.tp_size, "" if options.dtype == "auto" else f",dtype={options.dtype}")
    content = {"triton_version": "3.6.0", **dict(zip(options.batch_size, best, strict=True))}
    Path(options.save_dir, name).write_text(json.dumps(content))


if __name__ == "__main__":
    main()
