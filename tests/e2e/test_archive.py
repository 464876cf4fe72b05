"""Models move to another disk, and come back from it. The disk is a tmpfs that only some nodes may have."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import assert_explains
from mock_hub import FAKE_MODEL, sharded

SHARD = "model-00001-of-00002.safetensors"
MODEL = "fake/model"


@pytest.fixture
def disk(empty):
    folder = empty.cluster.folder / "my disk"
    folder.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400M", "tmpfs", folder], check=False).returncode != 0:
        pytest.skip("needs to mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=False, capture_output=True)
    shutil.rmtree(folder)


@contextlib.contextmanager
def seen_by(harness, disk, *nodes):
    """Restarts the agents, each of which has the mounts of its start. For all but `nodes`, the disk is not mounted."""
    for node in harness.cluster.nodes:
        node.agent.stop()
        node.start_agent()
        if node not in nodes:
            unmount(node, disk)
    yield
    for node in harness.cluster.nodes:
        node.agent.stop()


def unmount(node, disk):
    subprocess.run(["nsenter", "--mount", f"--target={node.agent.process.pid}", "umount", "--lazy", disk], check=True)


def archive(harness, folder, *options, check=True):
    return harness.sparkd("model", "archive", MODEL, "--to", folder, *options, check=check)


def cut_off_the_hub(harness):
    for server in (harness.hub.server, harness.hub.file_server):
        server.shutdown()
        server.server_close()


@pytest.mark.usefixtures("needs_namespaces")
def test_a_model_moves_to_one_nodes_disk_and_a_start_brings_it_back_with_no_hub(empty, disk):
    head, second, third = nodes = empty.cluster.nodes
    model = empty.hub.add(sharded(2, 1 << 20) | {"sub/empty.txt": b""})
    empty.run("--tp", "3")
    with seen_by(empty, disk, third):
        assert_explains(archive(empty, disk, check=False), 1, "in use by demo", "sparkd stop demo")
        empty.sparkd("stop", "demo")
        moved = archive(empty, disk / "models")
        assert "2.1 MB on spark-1 and 2.1 MB on spark-2 and 2.1 MB on spark-3" in moved.stdout
        assert "warning" not in moved.stderr
        assert not any(model.folder(it.hf_home).exists() for it in nodes)
        assert (disk / "models/fake--model/snapshots" / model.commit / SHARD).read_bytes() == model.files[SHARD]
        assert f"archived in {disk}/models" in empty.sparkd("model", "list").stdout

        cut_off_the_hub(empty)
        empty.sparkd("start", "demo")
        assert all(model.is_whole_in(it.hf_home) for it in nodes)
        assert empty.complete().status == 200

        empty.sparkd("rm", "demo")
        assert [
            it["freed_bytes"] > 0 for it in empty.report("model", "archive", MODEL, "--to", disk / "models")["nodes"]
        ] == [True] * 3
        assert "left to the engine" not in empty.run().stderr
        assert [model.is_whole_in(it.hf_home) for it in (head, second, third)] == [True, True, False]

        empty.sparkd("rm", "demo")
        archive(empty, disk / "models")
        assert not any(model.folder(it.hf_home).exists() for it in nodes)
        unmount(third, disk)
        assert_explains(
            empty.run(check=False), 1, f"archived in {disk}/models", "spark-3 cannot read", "connect that disk"
        )
        assert "its files stay in" in empty.sparkd("model", "rm", MODEL, "--yes").stderr
        assert MODEL not in empty.sparkd("model", "list").stdout


@pytest.mark.usefixtures("needs_namespaces")
def test_a_disk_that_goes_or_fills_in_mid_copy_loses_nothing(empty, disk):
    head = empty.cluster.nodes[0]
    model = empty.hub.add(sharded(2, 64 << 20)).put_in(head.hf_home)
    first = disk / "fake--model/blobs" / min(model.hashes[it] for it in model.files if "-of-" in it)
    with seen_by(empty, disk, head):
        moving = empty.start("model", "archive", MODEL, "--to", disk)
        while not (first.with_suffix(".incomplete").exists() or first.exists()):
            assert moving.poll() is None
        os.kill(head.agent.process.pid, signal.SIGSTOP)
        unmount(head, disk)
        os.kill(head.agent.process.pid, signal.SIGCONT)
        assert "The model is still on the node" in moving.communicate(timeout=60)[0]
        assert moving.returncode == 1
        assert model.is_whole_in(head.hf_home)
        assert list(Path(f"/proc/{head.agent.process.pid}/root{disk}").iterdir()) == []

    with seen_by(empty, disk, head):
        with (disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free)
        assert_explains(archive(empty, disk, check=False), 1, "too little space", "still on the node")
        (disk / "filler").unlink()
        first.write_bytes(bytes(64 << 20))
        archive(empty, disk)
        cut_off_the_hub(empty)
        empty.sparkd("pull", MODEL, "--node", head.name)
        assert model.is_whole_in(head.hf_home)


def test_edits_and_other_snapshots_come_back_and_damage_goes_nowhere(empty, disk):
    head = empty.cluster.nodes[0]
    old = empty.hub.add(sharded(2, 1000)).put_in(head.hf_home)
    model = empty.hub.add(old.files | {"README.md": b"newer"}).put_in(head.hf_home)
    model.blob(head.hf_home, "config.json").write_text('{"edited": true}')
    with seen_by(empty, disk, *empty.cluster.nodes):
        model.blob(head.hf_home, SHARD).write_bytes(bytes(1000))
        assert_explains(archive(empty, disk, check=False), 1, f"{SHARD} of {MODEL} is damaged", "sparkd pull")
        model.blob(head.hf_home, SHARD).write_bytes(model.files[SHARD])
        own = model.folder(head.hf_home) / "my notes"
        own.write_text("mine")
        assert_explains(archive(empty, disk, check=False), 1, "my notes", "move it out")
        own.unlink()
        model.put_in(empty.cluster.nodes[2].hf_home).put_in(empty.cluster.nodes[1].hf_home)
        archive(empty, disk)
        mine = disk / "fake--model/snapshots" / model.commit / "README.md"
        mine.unlink()
        mine.write_text("mine")

        empty.hub.requests.clear()
        empty.sparkd("pull", MODEL, "--node", head.name)
        empty.sparkd("pull", MODEL, "--node", head.name, "--revision", old.commit)
        assert empty.hub.requests == []
        for it in (old, model):
            assert it.found_in(head.hf_home) == it.files | {"config.json": b'{"edited": true}'}

        with (disk / "fake--model/lock").open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            assert_explains(archive(empty, disk, check=False), 1, "another command is writing")
        archive(empty, disk)
        assert mine.read_text() == "mine"
        (disk / "fake--model/blobs" / model.hashes[SHARD]).write_bytes(bytes(1000))
        assert "is damaged in the archive" in empty.sparkd("pull", MODEL, "--node", head.name).stderr
        assert model.found_in(head.hf_home)[SHARD] == model.files[SHARD]
        assert model.found_in(head.hf_home)["config.json"] == b'{"edited": true}'


@pytest.mark.usefixtures("needs_namespaces")
def test_a_node_without_the_disk_keeps_what_the_archive_lacks(empty, disk):
    head, other, third = empty.cluster.nodes
    model = empty.hub.add(FAKE_MODEL).put_in(head.hf_home)
    newer = empty.hub.add(FAKE_MODEL | {"model.safetensors": b"newer"}).put_in(other.hf_home)
    with seen_by(empty, disk, head):
        assert_explains(archive(empty, disk, "--node", third.name, check=False), 2, f"no node has `{MODEL}`")
        assert "stays here" in archive(empty, disk).stderr
        assert not model.folder(head.hf_home).exists()
        assert newer.is_whole_in(other.hf_home)


@pytest.mark.usefixtures("needs_namespaces")
def test_what_the_agent_cannot_read_keeps_the_model_on_the_node(empty, disk):
    head = empty.cluster.nodes[0]
    model = empty.hub.add(sharded(2, 1000) | {"sub/notes.txt": b"notes"}).put_in(head.hf_home)
    with seen_by(empty, disk, head):
        head.agent.stop()
        head.start_agent(under=["setpriv", "--bounding-set=-dac_override,-dac_read_search"])
        for path in (model.blob(head.hf_home, SHARD), model.folder(head.hf_home) / "snapshots" / model.commit / "sub"):
            mode = path.stat().st_mode
            path.chmod(0)
            assert_explains(archive(empty, disk, check=False), 1, "cannot read", "chown")
            path.chmod(mode)
            assert model.is_whole_in(head.hf_home)


def test_bad_input_moves_nothing(empty):
    head = empty.cluster.nodes[0]
    model = empty.hub.add(FAKE_MODEL).put_in(head.hf_home)
    assert_explains(archive(empty, head.home / "absent", check=False), 2, "no node has this folder", "mount the disk")
    assert_explains(archive(empty, model.folder(head.hf_home), check=False), 1, "in the model cache itself")
    for name, phrase in (
        ("/models/mine", "yours to move"),
        ("fake/absent", "no node has"),
        ("../x", "not a repository"),
    ):
        assert_explains(empty.sparkd("model", "archive", name, "--to", head.home, check=False), 2, phrase)
    assert_explains(archive(empty, "/dev/shm/absent", check=False), 1, "in the node's memory")
    index = head.home / "fake--model/index.json"
    index.parent.mkdir()
    index.write_text('{"format": 1, "snapshots": [{"commit": "../.."}]}')
    assert_explains(archive(empty, head.home, check=False), 1, "index is damaged")
    assert model.is_whole_in(head.hf_home)
    index.unlink()
    assert "the node's own disk" in archive(empty, head.home).stderr
    shutil.rmtree(head.home / "fake--model")
