"""Models go from node to node, and are checked before each start. No Hub has them, unless a test says so."""

import contextlib
import os
import shutil

import pytest

from harness import Harness, Metrics, assert_explains, eventually
from lab.commands import run
from mock_hub import Repository, sharded

SIZE = 2_000_000
SHARD = "model-00002-of-00012.safetensors"
FOLDER = ["-o", "model=~/models/mine"]
TO_SECOND = ["--node", "spark-2"]


@pytest.fixture
def model(empty):
    return Repository("fake/model", sharded(12, SIZE)).put_in(empty.cluster.nodes[0].hf_home)


def flip_a_bit(file):
    """The file keeps its size and its modification time."""
    before = file.stat()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextlib.contextmanager
def restarted(node, *arguments, fabric=None):
    usual = node.fabric
    node.agent.stop()
    node.fabric = usual if fabric is None else fabric
    node.start_agent(*arguments)
    try:
        yield
    finally:
        node.agent.stop()
        node.fabric = usual
        node.start_agent()


@pytest.mark.parametrize("victim", ["sender", "receiver", "controller"])
def test_a_copy_goes_on_after_a_kill(empty, model, victim):
    cluster = empty.cluster
    sender, receiver = cluster.nodes[:2]
    blobs = model.folder(receiver.hf_home) / "blobs"
    pull = empty.start("pull", "fake/model", "--limit", "8MB", *TO_SECOND)
    eventually(lambda: len(list(model.snapshot(receiver.hf_home).glob("*.safetensors"))) >= 4)
    eventually(lambda: any(it.stat().st_size > 0 for it in blobs.glob("*.incomplete")))
    {"sender": sender.agent, "receiver": receiver.agent, "controller": cluster.controller}[victim].kill()
    finished = {it: it.stat().st_ctime_ns for it in blobs.iterdir() if not it.suffix}
    assert len(finished) < len(model.files)
    assert model.has_no_bad_blob_in(receiver.hf_home)

    {"sender": sender.start_agent, "receiver": receiver.start_agent, "controller": cluster.start_controller}[victim]()
    assert pull.wait(60) == 0, pull.stdout.read()
    assert model.is_whole_in(receiver.hf_home)
    assert {it: it.stat().st_ctime_ns for it in finished} == finished
    assert empty.hub.requests == []
    if victim == "receiver":
        assert empty.moved(receiver, "received") < 8 * SIZE


def test_a_start_goes_on_without_its_client_and_controller(empty, model):
    receiver = empty.cluster.nodes[1]
    with restarted(receiver, "--transfer-limit", "10MB"):
        empty.run("-d")
        eventually(lambda: "copying fake/model from spark-1: " in empty.status()["ranks"][1]["activity"])
        empty.cluster.kill_controller()
        eventually(lambda: model.is_whole_in(receiver.hf_home))
        empty.cluster.start_controller()
        empty.await_phase("ready")
        assert empty.moved(receiver, "received") == sum(map(len, model.files.values()))


@pytest.mark.usefixtures("needs_namespaces")
def test_a_full_disk_is_reported_before_or_during_a_copy(empty, model):
    node = empty.cluster.nodes[1]
    node.hf_home.mkdir(parents=True, exist_ok=True)
    run(["mount", "-t", "tmpfs", "-o", "size=10m", "none", node.hf_home])
    try:
        with restarted(node):
            assert_explains(
                empty.sparkd("pull", "fake/model", *TO_SECOND, check=False), 1, "too little space", "24.0 MB"
            )
            assert list(node.hf_home.iterdir()) == []

            run(["mount", "-o", "remount,size=30m", node.hf_home])
            pull = empty.start("pull", "fake/model", "--limit", "8MB", *TO_SECOND)
            eventually(lambda: any(node.hf_home.rglob("*.incomplete")))
            (node.hf_home / "filler").write_bytes(bytes(14 << 20))
            assert pull.wait(60) == 1
            assert "No space left" in pull.stdout.read()
            assert model.has_no_bad_blob_in(node.hf_home)

            (node.hf_home / "filler").unlink()
            empty.sparkd("pull", "fake/model", *TO_SECOND)
            assert model.is_whole_in(node.hf_home)
    finally:
        run(["umount", "--lazy", node.hf_home])
        with restarted(node):
            pass


@pytest.mark.parametrize("harm", ["bit", "cut", "cut config", "blob gone", "link gone", "line feed"])
@pytest.mark.parametrize("seen_before", [True, False])
def test_a_start_repairs_a_node_from_another(empty, model, harm, seen_before):
    head, other = (it.hf_home for it in empty.cluster.nodes[:2])
    model.put_in(other)
    if seen_before:
        empty.sparkd("pull", "fake/model", "--node", "spark-1,spark-2")
    ref = model.folder(head) / "refs/main"
    {
        "bit": lambda: flip_a_bit(model.blob(head, SHARD)),
        "cut": lambda: os.truncate(model.blob(head, SHARD), 1000),
        "cut config": lambda: os.truncate(model.blob(head, "config.json"), 5),
        "blob gone": model.blob(head, SHARD).unlink,
        "link gone": (model.snapshot(head) / SHARD).unlink,
        "line feed": lambda: ref.write_text(model.commit + "\n"),
    }[harm]()
    stderr = empty.run().stderr
    assert ("is damaged" in stderr, "differs from the Hub's" in stderr) == (harm.startswith("cut"), harm == "bit")
    assert model.is_whole_in(head)
    assert ref.read_text() == model.commit
    assert empty.hub.requests == []


def test_a_damaged_file_is_not_passed_on_and_comes_from_the_hub(empty, model):
    head, other = (it.hf_home for it in empty.cluster.nodes[:2])
    flip_a_bit(model.blob(head, SHARD))
    assert_explains(
        empty.sparkd("pull", "fake/model", "--offline", *TO_SECOND, check=False), 1, SHARD, "damaged on spark-1"
    )
    assert model.has_no_bad_blob_in(other)
    assert_explains(empty.run(check=False), 1, SHARD)

    empty.hub.add(model.files)
    empty.run()
    assert model.is_whole_in(head)
    assert empty.hub.downloads == [(SHARD, 0)]
    assert Metrics(empty.cluster).value("sparkd_model_damaged_files_total", node="spark-1") > 0


def test_a_copy_that_was_damaged_is_taken_once_it_is_mended(empty, model):
    head, other = (it.hf_home for it in empty.cluster.nodes[:2])
    flip_a_bit(model.blob(head, SHARD))
    empty.hub.add(model.files)
    empty.hub.faults["resolve"] = ["429"] * 100
    with empty.start("pull", "fake/model", *TO_SECOND) as pull:
        eventually(lambda: len(empty.hub.faults["resolve"]) < 100)
        model.blob(head, SHARD).with_name("mended").write_bytes(model.files[SHARD])
        model.blob(head, SHARD).with_name("mended").replace(model.blob(head, SHARD))
        output = pull.communicate(timeout=60)[0]
    assert (pull.returncode, "damaged on spark-1" in output) == (0, True), output
    assert model.is_whole_in(other)
    assert empty.hub.downloads == []


def test_an_edited_config_is_reported_and_left_alone(empty, model):
    head, other, third = (it.hf_home for it in empty.cluster.nodes)
    empty.run()
    for cache in (head, other):
        (model.snapshot(cache) / "config.json").write_text('{"layers": 200}')
    assert "config.json of fake/model has been edited" in empty.sparkd("restart", "demo").stderr
    assert "as another node has edited it" in empty.sparkd("pull", "fake/model", "--offline").stderr
    for cache in (head, other, third):
        assert model.found_in(cache) == model.files | {"config.json": b'{"layers": 200}'}
    assert model.has_no_bad_blob_in(third)


def test_weights_of_ones_own_in_a_snapshot_are_left_alone(empty, model):
    own = model.snapshot(empty.cluster.nodes[0].hf_home) / SHARD
    empty.run()
    own.unlink()
    own.write_bytes(b"patched")
    assert f"{SHARD} of fake/model has been edited" in empty.sparkd("restart", "demo").stderr
    assert own.read_bytes() == b"patched"


def test_a_link_out_of_the_cache_is_not_followed(empty, model, tmp_path):
    head, other = (it.hf_home for it in empty.cluster.nodes[:2])
    empty.sparkd("pull", "fake/model", "--node", "spark-1")
    model.blob(head, SHARD).rename(tmp_path / "outside")
    model.blob(head, SHARD).symlink_to(tmp_path / "outside")
    (model.snapshot(head) / "private.txt").symlink_to(empty.write("private.txt", "not in the cache"))
    assert_explains(empty.sparkd("pull", "fake/model", "--offline", *TO_SECOND, check=False), 1, SHARD)
    assert set(model.found_in(other)) == set(model.files) - {SHARD}


def content(folder):
    return {str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


@pytest.fixture
def folders(empty):
    """A model's folder on the second node, and the copy that one start has made of it on the first."""
    copy, original = (it.home / "models/mine" for it in empty.cluster.nodes[:2])
    (original / "sub").mkdir(parents=True)
    for path, data in (sharded(12, 1000) | {"sub/notes.txt": b"mine"}).items():
        (original / path).write_bytes(data)
    empty.run(*FOLDER)
    assert content(copy) == content(original)
    yield copy, original
    for folder in (copy, original):
        shutil.rmtree(folder, ignore_errors=True)


def test_a_copied_folder_is_kept_in_step(empty, folders):
    copy, original = folders
    (original / "sub/notes.txt").unlink()
    (original / "model-00001-of-00012.safetensors").write_bytes(b"trained again")
    flip_a_bit(copy / SHARD)
    empty.sparkd("restart", "demo")
    assert content(copy) == content(original)

    empty.sparkd("stop", "demo")
    empty.sparkd("model", "prune", "--older-than", "0", "--yes")
    assert content(copy) == content(original)
    empty.sparkd("model", "rm", copy, "--yes")
    assert not copy.exists()
    assert_explains(empty.sparkd("model", "rm", original, check=False), 2, "no node has")


def test_a_snapshot_whose_files_lie_in_the_caches_shared_store_is_copied_and_mounted(empty, needs_own_docker):
    path = "elsewhere/hub/models--a--b/snapshots/" + "1" * 40
    copy, original = (it.home / path for it in empty.cluster.nodes[:2])
    store = original.parents[2] / "blobs/ab"
    for folder in (original, store):
        folder.mkdir(parents=True)
    files = sharded(2, 1000)
    for name, data in files.items():
        (store / name).write_bytes(data)
        (original / name).symlink_to(f"../../../blobs/ab/{name}")
    harness = Harness(empty.cluster, empty.folder, docker=True)
    harness.run("-o", f"model=~/{path}")
    assert content(copy) == files
    harness.sparkd("exec", "demo", "--rank", "1", "--", "bash", "-c", f"cat ~/{path}/*.safetensors >/dev/null")
    harness.sparkd("rm", "demo")
    for folder in (copy, original):
        shutil.rmtree(folder.parents[3])


def test_an_original_that_has_lost_a_shard_gets_it_back(empty, folders):
    copy, original = folders
    before = content(copy)
    (original / SHARD).unlink()
    empty.sparkd("restart", "demo")
    assert content(copy) == content(original) == before


def test_a_copy_that_was_written_to_is_the_users(empty, folders):
    copy, original = folders
    trained, before = os.urandom(1000), content(original)
    (copy / SHARD).write_bytes(trained)
    assert_explains(empty.sparkd("restart", "demo", check=False), 1, SHARD, "differs")
    empty.run(*FOLDER, "--no-fetch")
    empty.run(*FOLDER, "--tp", "1")
    empty.sparkd("rm", "demo")
    empty.sparkd("model", "rm", copy)
    assert (content(copy), content(original)) == ({SHARD: trained}, before)


def sent_on(node, interface):
    return int(node.run(["cat", f"/sys/class/net/{interface}/statistics/tx_bytes"]).stdout)


@contextlib.contextmanager
def cable(number, near, far):
    name = f"cable{number}"
    run(["ip", "-n", near.namespace, "link", "add", name, "type", "veth", "peer", name, "netns", far.namespace])
    for end, node in enumerate((near, far), 1):
        node.run(["ip", "address", "add", f"198.19.255.{4 * number + end}/30", "dev", name])
        node.run(["ip", "link", "set", name, "up"])
    try:
        eventually(
            lambda: all(it.run(["cat", f"/sys/class/net/{name}/operstate"]).stdout == "up\n" for it in (near, far))
        )
        yield name
    finally:
        near.run(["ip", "link", "delete", name])


@pytest.mark.usefixtures("needs_namespaces")
def test_every_cable_is_used_and_a_middle_node_relays(empty, model):
    first, middle, last = empty.cluster.nodes
    with (
        cable(0, first, middle) as one,
        cable(1, first, middle) as two,
        cable(2, middle, last) as onward,
        restarted(first, fabric=[one, two]),
        restarted(middle, fabric=[one, two, onward]),
        restarted(last, fabric=[onward]),
    ):
        empty.sparkd("pull", "fake/model", "--node", last.name, "--limit", "40MB")
        assert model.is_whole_in(last.hf_home)
        assert not middle.hf_home.exists()
        assert min(sent_on(first, one), sent_on(first, two)) > SIZE
        assert sent_on(middle, onward) > 12 * SIZE


SNIFFER = """
import signal, socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
wire.bind((sys.argv[1], 0))
signal.alarm(20)
print(flush=True)
seen = b""
while len(seen) < 500_000:
    seen += wire.recv(1 << 17)
print(b"PLAIN WEIGHTS" in seen)
"""


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.parametrize(("interface", "plain"), [("fabric0", True), ("mgmt0", False)])
def test_only_the_fabric_carries_plain_bytes_and_a_dead_one_is_passed_over(empty, interface, plain):
    sender, receiver = empty.cluster.nodes[:2]
    model = Repository("fake/model", {"model.safetensors": b"PLAIN WEIGHTS" * SIZE}).put_in(sender.hf_home)
    route = ["unreachable", sender.fabric_address]
    with receiver.popen(["/usr/bin/python3", "-c", SNIFFER, interface], stdout=-1, text=True) as sniffer:
        sniffer.stdout.readline()
        if not plain:
            receiver.run(["ip", "route", "add", *route])
        stderr = empty.sparkd("pull", "fake/model", "--limit", "50MB", *TO_SECOND, check=False).stderr
        receiver.run(["ip", "route", "delete", *route], check=False)
        assert sniffer.stdout.read() == f"{plain}\n"
    assert ("slower route" in stderr) != plain
    assert model.is_whole_in(receiver.hf_home)
