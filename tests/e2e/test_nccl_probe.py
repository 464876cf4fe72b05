"""The NCCL probe without a cluster: against NVIDIA's headers, NVIDIA's libraries, and a fake that sums."""

import contextlib
import re
import socket
import subprocess

import pytest

from harness import ROOT, eventually
from lab import free_ports
from lab.commands import run
from nccl_libraries import VERSION, fake_libraries, include_flags, wheel_folders

PROBE = ROOT / "build/nccl-probe"
PASSED, CANNOT_RUN, FAILED = 0, 69, 70
CONSTANTS = {
    "kSuccess": ("ncclSuccess", "cudaSuccess"),
    "kNcclCudaError": ("ncclUnhandledCudaError",),
    "kFloat32": ("ncclFloat32",),
    "kSum": ("ncclSum",),
    "kHostToDevice": ("cudaMemcpyHostToDevice",),
    "kDeviceToHost": ("cudaMemcpyDeviceToHost",),
    "kIdBytes": ("NCCL_UNIQUE_ID_BYTES",),
    "kNotReady": ("cudaErrorNotReady",),
}
# Ours<T> is the type that stands for NVIDIA's T in our header. The C++ half of cuda_runtime.h overloads its functions.
TRANSLATION = """\
#include <type_traits>
#include <cuda_runtime_api.h>
namespace plain { using ::cudaMalloc; }
#include <nccl.h>
using namespace nccl_probe;
template <class T> struct As { using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == 4, unsigned, T>; };
template <class T> using Ours = typename As<T>::Type;
template <class T> struct As<T*> { using Type = Ours<T>*; };
template <class R, class... A> struct As<R(A...)> { using Type = Ours<R>(Ours<A>...); };
template <> struct As<ncclComm_t> { using Type = Communicator; };
template <> struct As<cudaStream_t> { using Type = Stream; };
template <> struct As<ncclUniqueId> { using Type = UniqueId; };
static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && alignof(UniqueId) == alignof(ncclUniqueId));
"""


def compile_against_nvidias(header):
    lines = [header.replace("#pragma once", ""), TRANSLATION]
    for name in re.findall(r"constexpr \w+ (\w+) =", header):
        lines += [f"static_assert({name} == static_cast<unsigned>({it}));" for it in CONSTANTS[name]]
    functions = re.findall(r'>\s+(\w+)\{\s*"(\w+)"\}', header)
    assert len(functions) == header.count("  Function<")
    for name, symbol in functions:
        theirs = f"plain::{symbol}" if symbol == "cudaMalloc" else symbol
        lines.append(f"static_assert(std::is_same_v<decltype(Api::{name})::Type, Ours<decltype({theirs})>>);")
    compiler = ["g++", "-std=c++20", "-fsyntax-only", "-w", *include_flags(), "-xc++", "-"]
    return subprocess.run(compiler, input="\n".join(lines), capture_output=True, text=True, check=False).stderr


def test_our_declarations_are_nvidias():
    header = (ROOT / "agent/payload/nccl_probe/nccl_api.h").read_text()
    assert compile_against_nvidias(header) == ""
    for right, wrong in (("kFloat32 = 7", "kFloat32 = 8"), ("int, UniqueId, int", "int, UniqueId*, int")):
        assert "static assertion failed" in compile_against_nvidias(header.replace(right, wrong))


def test_the_program_needs_only_the_c_library_of_ubuntu_22():
    facts = run(["readelf", "--dynamic", "--version-info", PROBE]).stdout
    assert [it for it in re.findall(r"NEEDED.*\[(.*)\]", facts) if not it.startswith("ld-linux")] == ["libc.so.6"]
    assert max(int(it) for it in re.findall(r"GLIBC_2\.(\d+)", facts)) <= 34


class Ranks:
    def __init__(self, stack):
        self.port = free_ports(1)[0]
        self._stack = stack

    def start(self, rank, count, *, mebibytes=2, seconds=60, tag="tag", **env):
        argv = [PROBE, *map(str, (rank, count, "127.0.0.1", self.port, tag, mebibytes, seconds))]
        env = {"LD_LIBRARY_PATH": str(fake_libraries()), "PATH": "/nowhere"} | env
        process = self._stack.enter_context(subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True))
        self._stack.callback(process.kill)
        return process

    def run(self, count, **options):
        """Rank 0 comes last, so the others have to wait for it."""
        processes = [self.start(rank, count, **options) for rank in reversed(range(count))]
        return [outcome(it) for it in reversed(processes)]


def outcome(process):
    line = process.communicate(timeout=90)[0].strip()
    return process.returncode, line


@pytest.fixture
def ranks():
    with contextlib.ExitStack() as stack:
        yield Ranks(stack)


def test_the_real_libraries_are_found_beside_python_and_say_that_there_is_no_gpu(ranks, tmp_path):
    packages = tmp_path / "lib/python3.12/site-packages/nvidia"
    packages.mkdir(parents=True)
    for folder in wheel_folders()[:2]:
        for it in folder.iterdir():
            (packages / it.name).symlink_to(it)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to("/usr/bin/python3")
    for status, line in ranks.run(2, PATH=f"/nowhere:{tmp_path}/bin", CUDA_VISIBLE_DEVICES=""):
        assert status == CANNOT_RUN
        assert re.fullmatch(rf"NCCL probe: cannot-run version={VERSION}: rank \d: no GPU can be used: .*CUDA.*", line)


@pytest.mark.parametrize(("count", "mebibytes"), [(1, 1), (2, 128), (4, 3)])
def test_ranks_meet_and_sum(ranks, count, mebibytes):
    for status, line in ranks.run(count, mebibytes=mebibytes, NCCL_IB_DISABLE="0"):
        assert status == PASSED, line
        figures = re.fullmatch(
            rf"NCCL probe: passed version={VERSION} transport=IB latency_us=(.+) bus_gb_s=(.+)", line
        )
        assert (float(figures[1]) > 0 and float(figures[2]) > 0) or count == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong:2", "rank 2: the all-reduce is wrong: element 524287 is 1201, and not 1200"),
        ("stale:0", "rank 0: the all-reduce is wrong: element 0 is 0, and not 6"),
        (
            "init:1",
            "rank 1: ncclCommInitRank: unhandled system error; NCCL says: Call to ibv_modify_qp failed with 110",
        ),
        ("broken:1", "rank 1: ncclAllReduce: remote process exited"),
    ],
)
def test_every_rank_reports_one_ranks_failure(ranks, fault, message):
    for status, line in ranks.run(3, FAKE_FAULT=fault):
        assert status == FAILED
        assert message in line


def test_an_all_reduce_that_never_ends_fails_at_the_deadline(ranks):
    for status, line in ranks.run(2, seconds=6, FAKE_FAULT="hang:1"):
        assert status == FAILED
        assert line.endswith("still in the large all-reduces after 6 s")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"FAKE_FAULT": "no-gpu"}, "rank 1: no GPU can be used: no CUDA-capable device is detected"),
        ({"VLLM_NCCL_SO_PATH": "/nowhere"}, "rank 1: the image has no libnccl.so.2 that can be loaded"),
        ({"VLLM_NCCL_SO_PATH": "libm.so.6"}, "rank 1: the image's libnccl.so.2 lacks nccl"),
        ({"FAKE_FAULT": "crash:1"}, "the probe of rank 1 has gone"),
    ],
)
def test_what_says_nothing_about_the_fabric_is_no_failure(ranks, env, message):
    ranks.start(1, 2, **env)
    status, line = outcome(ranks.start(0, 2))
    assert status == CANNOT_RUN
    assert message in line


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_never_comes_is_named(ranks, rank):
    status, line = outcome(ranks.start(rank, 2, seconds=2))
    assert status == CANNOT_RUN
    assert line.endswith(f"rank {1 - rank} has not come to the meeting")


def test_other_clients_that_connect_are_turned_away(ranks):
    first = ranks.start(0, 2)
    with socket.socket() as stray:
        eventually(lambda: stray.connect_ex(("127.0.0.1", ranks.port)) == 0)
        stray.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert outcome(ranks.start(1, 2, tag="another"))[0] == CANNOT_RUN
        assert [outcome(it)[0] for it in (ranks.start(1, 2), first)] == [PASSED] * 2


@pytest.mark.parametrize("words", ["", "2 2 127.0.0.1 1 t 1 1", "0 2 host 1 t 1 1", "0 2 127.0.0.1 1 t 129 1"])
def test_wrong_usage(words):
    result = run([PROBE, *words.split()], check=False)
    assert (result.returncode, result.stderr[:6]) == (2, "usage:")
