"""TensorRT-LLM's launch across nodes, with real Open MPI and a stand-in for the server."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import NO_RESTARTS, Harness, assert_explains, eventually, or_skip, process_file
from lab import IMAGE
from lab.conda import OPEN_MPI, conda_environment

pytestmark = pytest.mark.usefixtures("needs_own_docker")
STAND_IN = Path(__file__).with_name("fake_trtllm")
RECIPE = f"""\
runtime: trtllm
model: fake/model
container: {IMAGE}
defaults: {{tensor_parallel: 2, kv_cache_dtype: fp8}}
"""
SEND = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2])), 5) as peer:
    peer.sendall(b"0" * 64 + b"touch /tmp/intruded\\0")
    try:
        print(peer.recv(1))
    except ConnectionResetError:
        print(b"")
"""


@pytest.fixture(params=OPEN_MPI)
def trtllm(request, cluster, tmp_path):
    """A harness whose containers have Open MPI as NVIDIA's image has it: under $OPAL_PREFIX, and on the PATH."""
    prefix = or_skip("Open MPI", conda_environment, request.param)
    harness = Harness(cluster, tmp_path, docker=True, programs=STAND_IN)
    harness.recipe.write_text(RECIPE)
    harness.options += ["-v", f"{prefix}:{prefix}:ro", "-e", f"PATH=/opt/engine/bin:/usr/bin:/bin:{prefix}/bin"]
    for name in ("OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"):
        harness.options += ["-e", f"{name}={prefix}"]
    harness.options += ["-e", "OMPI_MCA_mpi_yield_when_idle=1"]
    # The lab's nodes share one host name, with which a collective of Open MPI 5 hangs.
    rename = harness.mod("rename", "hostname node-$SPARKRUN_NODE_RANK; sleep 600 &")
    harness.options += ["-o", "cap_add=SYS_ADMIN", "--apply-mod", rename]
    return harness


def test_two_nodes_work_together_with_no_ssh_and_start_again_after_a_rank_dies(trtllm):
    head, other = trtllm.cluster.nodes
    trtllm.run()
    sent = other.fabric_bytes_sent()
    answer = json.loads(trtllm.complete().text)
    assert answer["choices"][0]["text"] == "3"
    assert other.fabric_bytes_sent() - sent > 60_000
    assert answer["extra"] == {"kv_cache_config": {"dtype": "fp8"}}
    assert [it["network"] for it in answer["ranks"]] == [
        int(node.run(["stat", "-Lc%i", "/proc/self/ns/net"]).stdout) for node in (head, other)
    ]
    assert [it["environ"]["VLLM_HOST_IP"] for it in answer["ranks"]] == [head.fabric_address, other.fabric_address]
    assert [it["cores"] for it in answer["ranks"]] == [len(os.sched_getaffinity(0))] * 2
    assert "mpi_rank: 1" in trtllm.sparkd("logs", "demo").stdout

    token = answer["ranks"][0]["environ"]["SPARKD_MPI_TOKEN"]
    assert trtllm.sparkd("exec", "demo", "--", "sh", "-c", "command -v ssh sshd", check=False).stdout == ""
    assert not any(token.encode() in process_file(it, "cmdline") for it in trtllm.processes())
    for node in (head, other):
        assert token not in node.docker("inspect", *node.docker("ps", "--quiet").stdout.split()).stdout
        assert node.run(["grep", "-rlFa", "-Dskip", token, node.state_dir], check=False).stdout == ""
    port = answer["ranks"][0]["environ"]["SPARKD_MPI_PORT"]
    assert other.run(["ss", "-Hltn", f"sport = {port}"]).stdout == ""

    (worker,) = (it for it in trtllm.processes() if b"OMPI_COMM_WORLD_RANK=1\0" in process_file(it, "environ"))
    os.kill(worker, signal.SIGKILL)
    trtllm.await_restart()
    trtllm.sparkd("stop", "demo")
    trtllm.assert_nothing_runs()


def test_the_servers_error_is_the_cause_and_a_recipes_own_mpirun_works(trtllm):
    failed = trtllm.run(*NO_RESTARTS, "-e", "FAKE_FAILURE=the checkpoint is odd", check=False)
    assert_explains(failed, 1, "RuntimeError: the checkpoint is odd")
    command = "mpirun -x HOME trtllm-llmapi-launch trtllm-serve {model} --tp_size 2 --port 8355 --host 0.0.0.0"
    trtllm.recipe.write_text(f"container: {IMAGE}\nmodel: fake/model\ncommand: {command}\n")
    trtllm.run()
    assert json.loads(trtllm.complete().text)["choices"][0]["text"] == "3"


@pytest.mark.parametrize("trtllm", OPEN_MPI[:1], indirect=True)
def test_a_waiting_rank_runs_nothing_without_the_token(trtllm):
    head, other = trtllm.cluster.nodes
    serve = "trtllm-serve {model} --tp_size 2 --host 0.0.0.0 --port 8000"
    trtllm.recipe.write_text(f"{RECIPE}command: until [ -e /tmp/go ]; do sleep 0.1; done; {serve}\n")
    trtllm.run("--detach", "--master-port", "29777")
    eventually(lambda: re.search("waiting for mpirun", trtllm.sparkd("logs", "demo", check=False).stdout))
    assert head.run(["python3", "-c", SEND, other.fabric_address, "29777"]).stdout == "b''\n"
    trtllm.sparkd("exec", "demo", "--", "touch", "/tmp/go")
    trtllm.await_phase("ready")
    assert trtllm.sparkd("exec", "demo", "--rank", "1", "--", "ls", "/tmp/intruded", check=False).returncode == 2
