"""Downloads, from a mock Hub."""

import fcntl
import os

import pytest

from harness import RECIPE, assert_explains, eventually
from mock_hub import FAKE_MODEL, sharded
from terminal import Terminal

SHARD = "model-00001-of-00002.safetensors"
SHARDS = [SHARD, "model-00002-of-00002.safetensors"]
ON_HEAD = ["--node", "spark-1"]


def head_cache(harness):
    return harness.cluster.nodes[0].hf_home


def test_run_downloads_each_file_once_and_then_needs_no_hub(empty):
    wanted = sharded(4, 1 << 20) | {"sub folder/a#b.txt": b"", "README.md": b"read me"}
    model = empty.hub.add(wanted | {"pytorch_model.bin": b"again", "original/consolidated.00.pth": b"and again"})
    draft = empty.hub.add(FAKE_MODEL | {"config.json": b"{ }", "model.safetensors": b"draft"}, "fake/draft")
    speculative = ["--", "--speculative-config", '{"model": "fake/draft", "num_speculative_tokens": 2}']
    empty.run("--tp", "3", *speculative)
    for node in empty.cluster.nodes:
        assert model.found_in(node.hf_home) == wanted
        assert draft.is_whole_in(node.hf_home)
        assert (model.folder(node.hf_home) / "refs/main").read_text() == model.commit
    assert sorted(path for path, _ in empty.hub.downloads) == sorted([*filter(wanted.get, wanted), *draft.files])

    empty.hub.requests.clear()
    empty.sparkd("restart", "demo")
    assert "warning" not in empty.run("--tp", "3", "--offline", *speculative).stderr
    assert empty.hub.requests == []


def test_a_branch_moves_only_with_pull_and_never_for_a_restart(empty):
    old = empty.hub.add(sharded(2, 1000))
    empty.run()
    new = empty.hub.add(old.files | {"config.json": b'{"layers": 3}'})
    assert "unchanged" in empty.run().stdout
    empty.hub.downloads.clear()
    empty.sparkd("pull", "fake/model", "--pull")
    assert empty.hub.downloads == [("config.json", 0)]

    empty.sparkd("restart", "demo")
    assert empty.ranks()[1]["argv"][2].endswith(old.commit)
    assert f"{old.commit[:12]} -> {new.commit[:12]}" in empty.run("--pull").stderr
    assert [it["model_commit"] for it in empty.report("history", "demo")["revisions"]] == [old.commit, new.commit]


def test_only_the_wanted_quantisation_of_the_wanted_revision(empty):
    wanted = {f"Q8_0/m-Q8_0-0000{it}-of-00002.gguf": b"part %d" % it for it in (1, 2)} | {"mmproj-F16.gguf": b"eyes"}
    empty.hub.add({"m-Q4_K_M.gguf": b"only this"}, "fake/m-GGUF")
    model = empty.hub.add(wanted | {"m-Q4_K_M.gguf": b"four", "mmproj-F32.gguf": b"more"}, "fake/m-GGUF", "refs/pr/1")
    empty.sparkd("pull", "fake/m-GGUF:Q8_0", "--revision", "refs/pr/1", *ON_HEAD)
    assert model.found_in(head_cache(empty)) == wanted
    assert_explains(empty.sparkd("pull", "fake/m-GGUF:Q8_0", check=False), 1, "no GGUF file", "m-Q4_K_M.gguf")
    assert_explains(empty.sparkd("pull", "fake/m-GGUF", "--revision", "nope", check=False), 1, "no such revision")


def test_a_gated_model_needs_the_token_which_goes_to_no_other_host(empty):
    model = empty.hub.add(sharded(2, 1000))
    empty.hub.token = "hf_made-up"
    assert_explains(empty.run(check=False), 1, "gated", "sparkd secret set HF_TOKEN")
    empty.pipe(b"hf_made-up", "secret", "set", "HF_TOKEN")
    empty.run()
    assert model.is_whole_in(head_cache(empty))
    assert {token for elsewhere, _, token in empty.hub.requests if elsewhere} == {None}


def test_a_missing_model_costs_no_serving_one(empty):
    empty.hub.add(FAKE_MODEL)
    empty.run()
    serving = empty.processes()
    assert_explains(empty.run("-o", "model=fake/typo", check=False), 1, "no model fake/typo", "still serves")
    requests = len(empty.hub.requests)
    assert_explains(empty.run("-o", "model=fake/other", "--offline", check=False), 1, "fake/other", "--offline")
    assert len(empty.hub.requests) == requests
    assert empty.processes() == serving
    empty.run("-o", "model=fake/typo", "--no-fetch")


def test_with_no_hub_an_unknown_model_is_left_to_the_engine(empty):
    empty.write("demo.yaml", RECIPE + f"env: {{HF_ENDPOINT: '{empty.hub.files_url}'}}\n")
    empty.hub.file_server.shutdown()
    empty.hub.file_server.server_close()
    assert "left to the engine" in empty.run().stderr
    assert_explains(empty.sparkd("pull", empty.recipe, *empty.options_of_no_server, check=False), 1, "cannot reach")


@pytest.mark.parametrize(
    ("faults", "offsets"),
    [
        ({"tree": ["429"], "resolve": ["429"] * 4}, [0]),
        ({SHARD: ["cut", "cut"]}, [0, 1 << 20, 3 << 19]),
        ({SHARD: ["cut", "no range"]}, [0, 0]),
        ({SHARD: ["cut", "short range", "short range"]}, [0, 1 << 20, 3 << 19, 7 << 18]),
        ({SHARD: ["cut", "short range", "no range"]}, [0, 1 << 20, 0]),
        ({SHARD: ["cut", "wrong"]}, [0, 1 << 20, 0]),
    ],
)
def test_a_download_survives_rate_limits_cuts_and_wrong_bytes(empty, faults, offsets):
    model = empty.hub.add(sharded(2, 2 << 20))
    empty.hub.faults = {subject: list(kinds) for subject, kinds in faults.items()}
    empty.sparkd("pull", "fake/model", *ON_HEAD)
    assert model.is_whole_in(head_cache(empty))
    assert [start for path, start in empty.hub.downloads if path == SHARD] == offsets
    assert not any(empty.hub.faults.values())


@pytest.mark.parametrize(
    "faults",
    [[], ["no range"], [None, "no range"], [None] * 5 + ["cut", "short range", "expired"], ["cut", None, "wrong"]],
)
def test_a_large_file_comes_in_ranges_whatever_the_server_does(empty, faults):
    model = empty.hub.add(FAKE_MODEL | {"model.safetensors": os.urandom((20 << 20) + 7)})
    empty.hub.faults, empty.hub.token, empty.hub.range_delay_s = {"model.safetensors": list(faults)}, "hf_made-up", 0.02
    empty.pipe(b"hf_made-up", "secret", "set", "HF_TOKEN")
    empty.sparkd("pull", "fake/model", *ON_HEAD)
    assert model.is_whole_in(head_cache(empty))
    assert (empty.hub.most_open_ranges > 1) == (faults != ["no range"])
    assert {token for elsewhere, _, token in empty.hub.requests if elsewhere} == {None}
    assert sum("safetensors" in path and not elsewhere for elsewhere, path, _ in empty.hub.requests) <= 1 + len(faults)


def test_a_server_that_takes_few_connections_gets_fewer(empty):
    model = empty.hub.add(FAKE_MODEL | {"model.safetensors": os.urandom(30 << 20)})
    empty.hub.range_limit, empty.hub.range_delay_s = 1, 0.1
    assert "waiting" not in empty.sparkd("pull", "fake/model", *ON_HEAD).stderr
    assert model.is_whole_in(head_cache(empty))


def test_an_interrupted_download_in_ranges_leaves_a_true_start_of_the_file_and_goes_on_from_it(empty):
    head = empty.cluster.nodes[0]
    model = empty.hub.add(FAKE_MODEL | {"model.safetensors": (content := os.urandom(60 << 20))})
    partial = model.blob(head.hf_home, "model.safetensors").with_suffix(".incomplete")
    pull = empty.start("pull", "fake/model", "--limit", "5MB", *ON_HEAD)
    eventually(lambda: partial.exists() and partial.stat().st_size > 5 << 20)
    head.kill_agent()
    pull.kill()
    pull.communicate()
    arrived = partial.read_bytes()
    assert content.startswith(arrived)
    head.start_agent()
    empty.hub.ranges.clear()
    empty.sparkd("pull", "fake/model", *ON_HEAD)
    assert model.is_whole_in(head.hf_home)
    assert min(start for _, start, _ in empty.hub.ranges) >= len(arrived)


def leave_unfinished(harness, present):
    """Leaves a model in the head's cache as a client would that was interrupted when it had the files `present`."""
    cache = head_cache(harness)
    model = harness.hub.add(sharded(2, 1000) | {"training_args.bin": b"not weights"}).put_in(cache)
    for path in set(model.files) - set(present):
        (model.snapshot(cache) / path).unlink()
        model.blob(cache, path).unlink()
    return model


@pytest.mark.parametrize("present", [["config.json", "training_args.bin"], ["config.json", SHARD], SHARDS])
@pytest.mark.parametrize("by_commit", [False, True])
def test_another_clients_unfinished_download_does_not_pass_as_whole(empty, present, by_commit):
    model = leave_unfinished(empty, present)
    empty.run(*(["--", "--revision", model.commit] if by_commit else []))
    assert [model.found_in(it.hf_home) for it in empty.cluster.nodes[:2]] == [model.files] * 2
    assert {path for path, _ in empty.hub.downloads} == set(model.files) - set(present)


def test_weights_with_no_config_are_completed_when_the_hub_is_back(empty):
    model = leave_unfinished(empty, SHARDS)
    empty.hub.faults = {"tree": ["429"] * 100}
    empty.run()
    assert set(model.found_in(empty.cluster.nodes[1].hf_home)) == set(SHARDS)
    empty.hub.faults = {}
    empty.sparkd("restart", "demo")
    assert [model.found_in(it.hf_home) for it in empty.cluster.nodes[:2]] == [model.files] * 2


@pytest.mark.parametrize("hub_is_up", [True, False])
def test_a_part_of_a_file_makes_only_the_first_start_ask_the_hub(empty, hub_is_up):
    present = ["config.json", *SHARDS]
    model = leave_unfinished(empty, present)
    (model.folder(head_cache(empty)) / "blobs/abc.incomplete").touch()
    empty.hub.faults = {} if hub_is_up else {"tree": ["429"] * 100}
    empty.run()
    assert set(model.found_in(empty.cluster.nodes[1].hf_home)) == set(model.files if hub_is_up else present)
    empty.hub.requests.clear()
    empty.sparkd("restart", "demo")
    assert empty.hub.requests == []


def test_no_start_needs_a_readme(empty):
    empty.hub.add(FAKE_MODEL | {"README.md": b"read me"})
    empty.sparkd("pull", "fake/model", "--exclude", "*.md", *ON_HEAD)
    empty.run("--offline")
    assert empty.complete().status == 200


def test_a_wrong_hash_never_gets_a_name(empty):
    model = empty.hub.add(sharded(2, 1000))
    empty.hub.faults = {SHARD: ["wrong"] * 9}
    assert_explains(empty.sparkd("pull", "fake/model", *ON_HEAD, check=False), 1, SHARD, "hash")
    assert list(model.folder(head_cache(empty)).glob(f"blobs/{model.hashes[SHARD]}*")) == []
    assert not (model.folder(head_cache(empty)) / "refs").exists()


@pytest.mark.parametrize("path", ["../../../../outside.txt", "/outside.txt", "a/../../outside.txt"])
def test_a_name_that_leads_out_is_refused(empty, path):
    empty.hub.add(FAKE_MODEL | {path: b"x"})
    assert_explains(empty.sparkd("pull", "fake/model", check=False), 1, path, "not safe")
    assert not head_cache(empty).exists()


def test_files_belong_to_the_caches_owner_and_wait_for_the_clients_lock(empty):
    model = empty.hub.add(FAKE_MODEL)
    cache = head_cache(empty)
    lock = cache / "hub/.locks/models--fake--model" / f"{model.hashes['model.safetensors']}.lock"
    lock.parent.mkdir(parents=True)
    if os.geteuid() == 0:
        os.chown(cache, 4321, 4321)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        pull = empty.start("pull", "fake/model", *ON_HEAD)
        eventually((model.snapshot(cache) / "config.json").exists)
        assert empty.hub.downloads == [("config.json", 0)]
    assert pull.wait(30) == 0
    assert {it.lstat().st_uid for it in cache.rglob("*")} == {cache.stat().st_uid}


def test_progress_is_a_bar_at_a_terminal_and_lines_elsewhere(empty):
    empty.hub.add(sharded(2, 4_000_000))
    with Terminal(empty.cluster, "pull", "fake/model", "--limit", "2MB", *ON_HEAD) as terminal:
        for text in ("[=", "of 8.0 MB", "MB/s", "s left"):
            terminal.expect(text)
    lines = empty.sparkd("pull", "fake/model", "--limit", "4MB").stderr
    assert "copying fake/model from" in lines
    assert "\x1b" not in lines
