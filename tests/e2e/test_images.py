"""Images go from node to node. Only the head starts with one."""

import contextlib
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from harness import Harness, assert_explains, eventually
from lab import IMAGE
from lab.image import ENGINE_PREFIX, base_image
from mock_hub import FAKE_MODEL

pytestmark = pytest.mark.usefixtures("needs_own_docker")
NAME = "built:latest"
PULLED = "127.0.0.1:5000/engine"


@pytest.fixture
def harness(empty):
    empty.hub.add(FAKE_MODEL)
    yield Harness(empty.cluster, empty.folder, docker=True)
    empty.cluster.reset()
    for node in empty.cluster.nodes:
        node.docker("rmi", NAME, PULLED, check=False)
    empty.sparkd("image", "prune", "--yes")


def build(node, word, size=1000):
    script = f"echo {word} > /word; head -c {size} /dev/urandom > /noise"
    node.docker("run", "--name=maker", "--network=host", IMAGE, "sh", "-c", script)
    node.docker("commit", "maker", NAME)
    node.docker("rm", "maker")


def has_containerd_store(node):
    return "containerd" in node.docker("info", "--format={{.DriverStatus}}").stdout


def words(harness):
    return [harness.sparkd("exec", "demo", "--rank", rank, "--", "cat", "/word").stdout.strip() for rank in "01"]


def test_the_heads_image_wins_and_only_new_layers_travel(harness):
    head, other, _ = harness.cluster.nodes
    harness.run()
    build(other, "theirs")
    build(head, "first")
    before = harness.moved(other, "received")
    assert "was another image here" in harness.run("--image", NAME).stderr
    assert words(harness) == ["first"] * 2
    assert harness.moved(other, "received") > before
    assert (harness.moved(other, "received") - before < 100_000) != has_containerd_store(other)

    build(head, "second")
    told = harness.run("--image", NAME, "--pull").stderr
    assert "built by hand" in told
    assert "has new content" in told
    assert words(harness) == ["second"] * 2

    for node in (head, other):
        node.docker("image", "prune", "--force")
    assert_explains(harness.sparkd("image", "prune", check=False), 2, "--yes")
    assert len(harness.report("image", "prune", "--yes")["nodes"][1]["items"]) == 1
    assert "history" in harness.sparkd("image", "list").stdout
    harness.sparkd("rollback", "demo")
    assert words(harness) == ["first"] * 2

    harness.sparkd("rollback", "demo")
    eventually(lambda: len(harness.containers("--all")) == 2)
    harness.sparkd("image", "prune", "--history", "--yes")
    assert_explains(harness.sparkd("rollback", "demo", check=False), 1, "that one is gone", "still serves")


def test_an_image_is_removed_by_name_unless_something_needs_it(harness):
    head, other, _ = harness.cluster.nodes
    build(head, "first")
    harness.run("--image", NAME)
    harness.sparkd("profile", "save", "kept")
    assert_explains(harness.sparkd("image", "rm", NAME, "--yes", check=False), 1, "in use")
    harness.sparkd("stop", "demo")
    assert_explains(harness.sparkd("image", "rm", NAME, check=False), 2, "which demo needs")
    harness.sparkd("image", "rm", NAME, "--yes", "--nodes", other.name)
    assert other.docker("image", "inspect", NAME, check=False).returncode != 0

    harness.sparkd("rm", "demo")
    head.docker("tag", NAME, "second")
    harness.sparkd("image", "rm", NAME, "--yes")
    head.docker("rmi", "second")
    harness.sparkd("image", "prune", "--history", "--yes")
    harness.sparkd("profile", "use", "kept")
    assert words(harness) == ["first"] * 2

    (identity,) = {it.split()[2] for it in harness.sparkd("image", "list").stdout.splitlines() if "demo" in it}
    harness.sparkd("rm", "demo")
    harness.sparkd("profile", "rm", "kept")
    harness.sparkd("image", "rm", identity)
    assert_explains(harness.sparkd("image", "rm", identity, check=False), 2, "no node has", "sparkd image list")


def test_a_cut_copy_names_nothing_and_is_made_again(harness):
    head, other, _ = harness.cluster.nodes
    harness.sparkd("pull", harness.recipe)
    build(head, "large", 12_000_000)
    pull = harness.start("pull", harness.recipe, "--image", NAME, "--limit", "3MB")
    assert any("copying built:latest from spark-1" in line for line in pull.stdout)
    other.kill_agent()
    assert other.docker("image", "inspect", NAME, check=False).returncode != 0
    other.start_agent()
    assert pull.wait(60) == 0, pull.stdout.read()
    assert other.docker("run", "--rm", "--network=host", NAME, "cat", "/word").stdout == "large\n"


@pytest.mark.parametrize("damaged", [False, True])
def test_a_cut_copy_goes_on_from_the_layers_that_arrived(harness, damaged):
    head, other, _ = harness.cluster.nodes
    harness.sparkd("pull", harness.recipe)
    harness.write(
        "Dockerfile", f"FROM {IMAGE}\n" + "".join(f"RUN head -c 4000000 /dev/urandom > /{it}\n" for it in "abcd")
    )
    head.docker("build", "--network=host", "--no-cache", "--tag", NAME, harness.folder)
    spools = other.state_dir / "arriving-layers"

    def arrived():
        return [it for it in spools.glob("*/*") if it.name != "arriving"]

    pull = harness.start(
        "pull", harness.recipe, "--image", NAME, "--limit", "40MB" if has_containerd_store(other) else "3MB"
    )
    eventually(lambda: len(arrived()) >= 2)
    other.kill_agent()
    pull.kill()
    pull.communicate()
    kept = sum(it.stat().st_size for it in arrived())
    if damaged:
        os.truncate(arrived()[0], 100_000)
    other.start_agent()
    harness.sparkd("pull", harness.recipe, "--image", NAME)
    sums = {
        it.docker("run", "--rm", "--network=host", NAME, "cksum", "/a", "/b", "/c", "/d").stdout for it in (head, other)
    }
    assert len(sums) == 1
    assert list(spools.iterdir()) == []
    if not damaged and not has_containerd_store(other):
        assert harness.moved(other, "received") < 16_200_000 - kept


@contextlib.contextmanager
def registry(head, *others):
    """Runs a registry on the head's own loopback, with another image each time.

    The containerd store cannot hand on an image whose first layer it had before, so such nodes get a registry too.
    """
    argv = [sys.executable, Path(__file__).with_name("tiny_registry.py"), base_image(), f"{ENGINE_PREFIX}/bin:/usr/bin"]
    argv.append(uuid.uuid4().hex)
    with contextlib.ExitStack() as stack:
        for node in (head, *filter(has_containerd_store, others)):
            server = stack.enter_context(node.popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
            server.stdout.readline()
        yield


def test_one_node_pulls_and_a_tag_moves_only_with_pull(harness):
    def digests():
        return [it["image_digest"] for it in harness.report("history", "demo")["revisions"] if it["image_digest"]]

    head = harness.cluster.nodes[0]
    with registry(*harness.cluster.nodes):
        absent = harness.run("--tp", "1", "--image", "127.0.0.1:5000/absent", check=False)
        assert_explains(absent, 1, "pulling the image 127.0.0.1:5000/absent failed", "spark-1")
        assert_explains(harness.run("--image", PULLED, "--offline", check=False), 1, "pulling is off")
        harness.assert_nothing_runs()
        harness.run("--image", PULLED)
    first = head.docker("inspect", "--format={{.Id}}", PULLED).stdout.strip()
    with registry(*harness.cluster.nodes):
        assert "unchanged" in harness.run("--image", PULLED).stdout
        assert harness.report("update", "demo", "--dry-run")["changes"] == [f"image: {PULLED} has new content"]
        assert head.docker("inspect", "--format={{.Id}}", PULLED).stdout.strip() == first
        harness.run("--image", PULLED, "--pull")
        assert harness.sparkd("update", "demo", "--dry-run").stdout == "demo would not change\n"
    old, new = digests()
    assert old != new
    assert len({harness.sparkd("exec", "demo", "--rank", it, "--", "cksum", "/noise").stdout for it in "01"}) == 1
    assert harness.events("images-differ") == []

    third = harness.run("--image", old, "--tp", "3", "--offline", check=not has_containerd_store(head))
    if third.returncode != 0:
        assert_explains(third, 1, "has not kept all the layers")
    assert harness.complete().status == 200

    harness.sparkd("rm", "demo")
    head.docker("inspect", first)
    harness.sparkd("image", "prune", "--yes")
    assert head.docker("inspect", first, check=False).returncode != 0


def test_prune_takes_an_image_that_was_pulled_by_tag_and_digest(harness):
    head = harness.cluster.nodes[0]
    with registry(head):
        digest = re.search(r"sha256:\w+", head.docker("pull", PULLED).stdout)[0]
        head.docker("rmi", PULLED)
        harness.run("--tp", "1", "--image", f"{PULLED}:latest@{digest}")
    harness.sparkd("rm", "demo")
    image = head.docker("inspect", "--format={{.Id}}", f"{PULLED}@{digest}").stdout.strip()
    harness.sparkd("image", "prune", "--yes")
    assert head.docker("inspect", image, check=False).returncode != 0


def test_prune_leaves_an_image_that_the_user_has_pulled_by_its_digest(harness):
    head = harness.cluster.nodes[0]
    with registry(head):
        digest = re.search(r"sha256:\w+", head.docker("pull", PULLED).stdout)[0]
        head.docker("rmi", PULLED)
        head.docker("pull", name := f"{PULLED}@{digest}")
    harness.run("--tp", "1", "--image", name)
    harness.sparkd("rm", "demo")
    harness.sparkd("image", "prune", "--yes")
    assert "Deleted" in head.docker("rmi", name).stdout
