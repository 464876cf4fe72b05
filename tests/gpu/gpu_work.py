"""What the stand-in's workers do on the GPU. Importing this initialises nothing."""

import os
import sys
import threading
import time
from pathlib import Path

import pynvml
import torch
import torch.distributed
import transformers  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def _double(values, size: tl.constexpr):
    at = values + tl.arange(0, size)
    tl.store(at, tl.load(at) * 2)


def ask_nvml():
    pynvml.nvmlInit()
    print(f"NVML finds the {pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))}", flush=True)
    pynvml.nvmlShutdown()


def run_kernel():
    cache = Path.home() / ".triton"
    before = set(cache.rglob("*.cubin"))
    values = torch.ones(64, device="cuda")
    _double[(1,)](values, 64)
    how = "kept" if set(cache.rglob("*.cubin")) == before else "compiled"
    print(f"a {how} kernel gives {values.sum().item():.0f}", flush=True)


def all_reduce():
    def flag(name):
        return sys.argv[sys.argv.index(name) + 1]

    rank, address = int(flag("--node-rank")), f"tcp://{flag('--master-addr')}:{os.environ['STORE_PORT']}"
    torch.distributed.init_process_group("nccl", init_method=address, rank=rank, world_size=2)
    value = torch.tensor([rank + 1], device="cuda")
    torch.distributed.all_reduce(value)
    print(f"the ranks add up to {value.item()}", flush=True)


def keep_busy(gibibytes):
    def work():
        held = torch.empty(gibibytes << 30, dtype=torch.uint8, device="cuda")
        matrix = held[: 2 << 26].view(torch.bfloat16).view(8192, 8192)
        end = time.monotonic() + 60
        while time.monotonic() < end:
            (matrix @ matrix).sum().item()

    threading.Thread(target=work, daemon=True).start()
