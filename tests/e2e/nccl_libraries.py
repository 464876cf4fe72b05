"""NVIDIA's own NCCL and CUDA runtime, and a fake of both."""

import functools
import subprocess
from pathlib import Path

from harness import or_skip
from lab.cache import cached, fingerprint
from lab.packages import python_package

VERSION = "2.30.7"
_WHEELS = (
    f"nvidia-nccl-cu13=={VERSION}",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-cccl==13.0.85",
)


@functools.cache
def wheel_folders():
    """Returns the folder `nvidia` of each wheel, NCCL's first and the CUDA runtime's second."""
    return [or_skip("NVIDIA's libraries", python_package, it) / "nvidia" for it in _WHEELS]


def include_flags():
    return [f"-isystem{it}" for folder in wheel_folders() for it in folder.glob("*/include")]


def fake_libraries():
    """Returns a folder for LD_LIBRARY_PATH that holds the fake NCCL and CUDA runtime."""
    source = Path(__file__).with_name("fake_nccl") / "nccl.c"

    def build(folder):
        folder.mkdir(exist_ok=True)
        compiler = ["gcc", "-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *include_flags()]
        subprocess.run([*compiler, source, "-o", folder / "libnccl.so.2"], check=True)
        (folder / "libcudart.so.13").symlink_to("libnccl.so.2")

    machine = subprocess.check_output(["gcc", "-dumpmachine"], text=True)
    return cached(f"fake-nccl-{fingerprint(source.read_text(), machine, *_WHEELS)}", build)
