"""`sparkd model list`, `verify`, `rm` and `prune`."""

import os

from harness import assert_explains
from mock_hub import FAKE_MODEL, Repository, sharded

SHARD = "model-00001-of-00002.safetensors"


def items(harness, *arguments):
    return {
        (node["name"], it["kind"], it["name"]): it
        for node in harness.report(*arguments)["nodes"]
        for it in node["items"]
    }


def test_list_and_verify_tell_what_is_where(empty):
    model = empty.hub.add(sharded(2, 1000))
    head, other, third = (it.hf_home for it in empty.cluster.nodes)
    empty.run()
    model.put_in(third).blob(third, SHARD).unlink()
    listed = items(empty, "model", "list")
    used = listed["spark-2", "model", "fake/model"]
    assert (used["version"], used["bytes"], used["used_by"]) == (
        model.commit,
        sum(map(len, model.files.values())) + len(model.commit),
        ["demo"],
    )
    assert [(it["whole"], bool(it["used_unix_ms"])) for it in listed.values()] == [
        (True, True),
        (True, True),
        (False, False),
    ]
    assert "incomplete" in empty.sparkd("model", "list").stdout

    model.blob(other, SHARD).write_bytes(bytes(1000))
    model.blob(head, "config.json").write_text("{}")
    result = empty.sparkd("model", "verify", check=False)
    assert_explains(result, 1, "2 files", "sparkd pull")
    for line in ("spark-1: whole\n  config.json has been edited", f"{SHARD} is damaged", f"{SHARD} is missing"):
        assert line in result.stdout
    empty.sparkd("pull", "fake/model")
    empty.sparkd("model", "verify", "fake/model")
    assert_explains(empty.sparkd("model", "verify", "fake/other", check=False), 2, "fake/other")
    assert_explains(empty.sparkd("model", "list", "--node", "spark-9", check=False), 2, "spark-9")


def test_rm_refuses_what_is_in_use(empty):
    model = empty.hub.add(FAKE_MODEL)
    empty.sparkd("pull", "fake/model")
    empty.run()
    assert_explains(empty.sparkd("model", "rm", "fake/model", check=False), 1, "in use by demo")
    assert_explains(empty.sparkd("model", "rm", "fake/model", "--node", "SPARK-2.local", check=False), 1, "in use")
    empty.sparkd("model", "rm", "fake/model", "--node", "spark-3.local")
    assert [model.is_whole_in(it.hf_home) for it in empty.cluster.nodes] == [True, True, False]
    empty.run("--tp", "1", "-o", f"model={model.snapshot(empty.cluster.nodes[0].hf_home)}")
    assert_explains(empty.sparkd("model", "rm", "fake/model", check=False), 1, "in use by demo")
    empty.sparkd("stop", "demo")
    empty.sparkd("model", "rm", "fake/model", "--yes")
    assert items(empty, "model", "list") == {}


def test_prune_keeps_what_is_used_needed_or_not_ours(empty):
    head = empty.cluster.nodes[0]
    old = empty.hub.add(sharded(2, 1000))
    empty.run("--tp", "1")
    new = empty.hub.add(old.files | {SHARD: b"new weights"})
    empty.run("--tp", "1", "--pull")
    tried = empty.hub.add(FAKE_MODEL, "fake/tried")
    empty.sparkd("pull", "fake/tried", "--node", head.name)
    theirs = Repository("fake/theirs", FAKE_MODEL).put_in(head.hf_home)
    partial = theirs.folder(head.hf_home) / "blobs/abc.incomplete"
    compiled = head.home / ".cache/vllm/graphs/one"
    ollamas = head.home / ".ollama/models/one"
    for file in (partial, compiled, ollamas):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("long ago")
        os.utime(file, (1e9, 1e9))

    assert list(items(empty, "model", "prune", "--dry-run")) == [("spark-1", "leftovers", "fake/theirs")]
    assert_explains(empty.sparkd("model", "prune", check=False), 2, "--yes")
    assert partial.exists()
    empty.sparkd("model", "prune", "--older-than", "0", "--yes")
    assert [it.is_whole_in(head.hf_home) for it in (old, new, theirs, tried)] == [True, True, True, False]
    assert (partial.exists(), compiled.exists()) == (False, True)

    empty.sparkd("stop", "demo")
    empty.sparkd("model", "prune", "--history", "--older-than", "0", "--yes")
    assert ollamas.exists()
    assert [it.is_whole_in(head.hf_home) for it in (old, new, theirs)] == [False, True, True]
    assert not old.blob(head.hf_home, SHARD).exists()
    assert list(compiled.parents[1].iterdir()) == []
