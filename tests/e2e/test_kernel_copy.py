"""Compiled kernels go from a node that has run an image to one that has not."""

import os
import shutil
import stat

import pytest

from harness import Harness
from lab import IMAGE
from mock_hub import FAKE_MODEL

pytestmark = pytest.mark.usefixtures("needs_own_docker")
OTHER_IMAGE = "other:latest"
OWNER = 4321
COMPILED_NS = 1_700_000_000_123_456_789
KERNELS = (".triton/cache/AB/add.cubin", ".cache/flashinfer/ops/moe/.ninja_log", ".nv/ComputeCache/0/1/2f")
PRIVATE = (
    ".cache/vllm/flashinfer_autotune_cache/0.6/rank_0.json",
    ".cache/vllm/startup_plan/1f.json",
    ".triton/cache/AB/add.autotune.json",
    ".triton/cache/AB/add.best_config",
    ".cache/flashinfer/ops/moe.lock",
)


def forget_kernels(cluster):
    for node in cluster.nodes:
        for folder in (node.state_dir / "caches", node.state_dir / "ledgers", node.home / ".triton"):
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def harness(empty):
    empty.hub.add(FAKE_MODEL)
    forget_kernels(empty.cluster)
    yield Harness(empty.cluster, empty.folder, docker=True)
    empty.cluster.reset()
    for node in empty.cluster.nodes:
        node.docker("rmi", OTHER_IMAGE, check=False)
    empty.sparkd("image", "prune", "--yes")
    forget_kernels(empty.cluster)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, ns=(COMPILED_NS, COMPILED_NS))
    return path


def cached(node):
    caches = node.state_dir / "caches"
    return {str(it.relative_to(caches)) for it in caches.rglob("*") if not it.is_dir()}


def run_on(harness, node, *arguments):
    return harness.run("--tp", "1", "--node", node.name, *arguments)


def compile_on(harness, node):
    """Runs the image on the node, and has its container write the files."""
    run_on(harness, node)
    script = 'cd; for f; do mkdir -p "${f%/*}"; echo "$f" > "$f"; done'
    harness.sparkd("exec", "demo", "--", "sh", "-c", script, "sh", *KERNELS, *PRIVATE)
    for path in cached(node):
        os.utime(node.state_dir / "caches" / path, ns=(COMPILED_NS, COMPILED_NS))
    harness.sparkd("rm", "demo")


def test_kernels_arrive_once_and_nothing_else_changes(harness):
    head, other, _ = harness.cluster.nodes
    compile_on(harness, head)
    assert cached(head) == {*KERNELS, *PRIVATE}
    theirs = head.state_dir / "caches/.triton/cache"
    write(theirs / "CD/launcher.so", "x" * 100_000).chmod(0o4750)
    write(theirs / "AB/add.json", "the head's")
    (theirs / "AB/link").symlink_to("add.cubin")
    os.mkfifo(theirs / "AB/pipe")
    ours = other.home / ".triton/cache"
    write(ours / "AB/add.json", "its own")
    os.chown(ours.parent, OWNER, OWNER)
    harness.sparkd("pull", harness.recipe, "--tp", "1", "--node", other.name)
    before = harness.moved(other, "received")

    assert "kernels were copied" not in run_on(harness, other).stderr
    seen = harness.sparkd("exec", "demo", "--", "cat", *(f"/root/{it}" for it in KERNELS)).stdout
    assert tuple(seen.split()) == KERNELS
    assert cached(other) == set(KERNELS[1:])
    assert list(ours.parent.iterdir()) == [ours]
    assert sorted(it.name for it in (ours / "AB").iterdir()) == ["add.cubin", "add.json"]
    assert (ours / "AB/add.json").read_text() == "its own"
    copy = (ours / "CD/launcher.so").stat()
    assert (stat.S_IMODE(copy.st_mode), copy.st_mtime_ns) == (0o750, COMPILED_NS)
    assert (copy.st_uid, (ours / "CD").stat().st_uid) == (OWNER, OWNER)
    assert harness.moved(other, "received") - before > 100_000

    harness.sparkd("rm", "demo")
    write(theirs / "EF/later.cubin", "later")
    run_on(harness, other)
    assert not (ours / "EF").exists()


def test_a_plain_start_and_another_image_get_nothing(harness):
    head, other, _ = harness.cluster.nodes
    compile_on(harness, head)
    run_on(harness, other, "-o", "sparkd.fast_start=false")
    assert cached(other) == set()

    head.docker("run", "--name=maker", "--network=host", IMAGE, "touch", "/other")
    head.docker("commit", "maker", OTHER_IMAGE)
    head.docker("rm", "maker")
    harness.run("--image", OTHER_IMAGE)
    assert cached(other) == set()

    harness.run()
    assert cached(other) == set(KERNELS)


def test_the_owners_warm_cache_reaches_a_cold_peer_in_the_first_start(harness):
    head, other, _ = harness.cluster.nodes
    write(head.home / KERNELS[0], "from another launcher")
    harness.run()
    assert cached(other) == {KERNELS[0]}
