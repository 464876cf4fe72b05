"""Two nodes that share this machine's GPU. Their engine is a stand-in for vLLM, whose workers use real PyTorch."""

import os
import shutil
from pathlib import Path

import pytest

import python_engine
from harness import RECIPE, Harness, new_cluster
from lab import choose_mode
from mock_hub import FAKE_MODEL, MockHub


@pytest.fixture(scope="session")
def cluster():
    if not shutil.which("nvidia-smi"):
        pytest.exit("these tests need an NVIDIA GPU, and a `python3` with PyTorch, Transformers and pynvml", 1)
    with (
        new_cluster(choose_mode().mode.without_docker, empty=True) as cluster,
        MockHub(cluster.host_address, cluster.hub_port) as hub,
    ):
        hub.add(FAKE_MODEL)
        yield cluster


@pytest.fixture
def harness(cluster, tmp_path):
    harness = Harness(cluster, tmp_path, docker=False)
    engine = python_engine.install(harness)
    shutil.copy(Path(__file__).with_name("gpu_work.py"), engine / "lib")
    harness.options += ["-e", f"PATH={engine}:{os.environ['PATH']}"]
    # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
    harness.write("demo.yaml", RECIPE + "env: {NCCL_HOSTID: $HOME}\n")
    yield harness
    cluster.reset()
