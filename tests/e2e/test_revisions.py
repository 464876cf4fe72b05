"""A revision has its own model, commit and settings, and nothing of the owner's goes unasked."""

import json
import re
from pathlib import Path

import pytest
import yaml

from harness import RECIPE, assert_explains, eventually
from lab import IMAGE
from mock_hub import FAKE_MODEL, sharded
from terminal import Terminal

SHARD = "model-00001-of-00002.safetensors"


def settings(harness):
    return {key: harness.status()[key] for key in ("on_demand", "expose")}


def test_a_request_for_one_model_is_never_answered_by_another(local, gateway):
    def serve(model, *more):
        local.run("--tp", "1", "--replicas", "2", "--no-fetch", "-o", f"model=fake/{model}", *more)

    serve("old")
    with gateway.under_load("fake/old", may_fail=True) as answers:
        serve("new", "-e", "FAKE_MARK=new", "-e", "FAKE_START_DELAY=1.5")
    assert {event["fake_mark"] for it in answers if it.status == 200 for event in it.events} == {None}
    assert gateway.chat("fake/old").status == 404
    assert gateway.chat("fake/new").json["fake_mark"] == "new"


def test_the_first_start_is_pinned_and_a_restart_runs_the_same_command(empty):
    model = empty.hub.add(sharded(2, 1000))
    empty.run()
    first = [it["argv"] for it in empty.ranks()]
    assert all(any(word.endswith(f"/snapshots/{model.commit}") for word in it) for it in first)
    assert json.loads(empty.ask("/v1/models").text)["data"][0]["id"] == "fake/model"
    empty.hub.add(sharded(2, 1000))
    empty.sparkd("pull", "fake/model", "--pull")
    empty.sparkd("restart", "demo")
    assert [it["argv"] for it in empty.ranks()] == first


def test_a_failed_updates_settings_are_not_applied(local):
    local.run("--tp", "1", "--expose", "lan")
    failing = ("--apply-mod", local.mod("bad", "sleep 3; false"), "--idle-timeout", "1s", "--on-demand")
    assert local.run("--tp", "1", *failing, "--expose", "cluster", check=False).returncode == 1
    assert (local.status()["phase"], settings(local)) == ("ready", {"on_demand": False, "expose": "lan"})
    assert local.events("idle") == []


def test_a_rollback_brings_the_settings_back(local):
    local.run("--tp", "1", "--on-demand")
    local.run("--tp", "1", "-e", "NEW=1")
    assert not settings(local)["on_demand"]
    local.sparkd("rollback", "demo")
    assert settings(local)["on_demand"]


def test_an_export_has_the_settings_and_the_recipes_own_port(local):
    own = {"expose": "gateway", "on_demand": True, "idle_timeout_s": 900, "max_restarts": 0, "on_hang": "warn"}
    own |= {"hang_timeout_s": 77, "drain_timeout_s": 0, "nccl_probe": False, "memory_floor": 64 << 20}
    local.write("demo.yaml", RECIPE + f"sparkd: {json.dumps(own)}")
    local.run("--tp", "1")
    local.run("--tp", "1", "-e", "NEW=1")
    assert not local.status()["endpoint"].endswith(":8000") or local.cluster.mode.name == "LOCAL"
    exported = local.sparkd("export", "demo").stdout
    assert yaml.safe_load(exported)["sparkd"] == own
    assert re.findall(r"--port (\d+)", exported) in (["8000"], local.options[1:2])


@pytest.mark.usefixtures("needs_docker")
def test_an_export_runs_where_the_model_is_inside_the_image(harness):
    harness.write("demo.yaml", f"container: {IMAGE}\ncommand: vllm serve /only/in/the/image --port 8000")
    harness.run()
    exported = harness.write("exported.yaml", harness.sparkd("export", "demo").stdout)
    harness.sparkd("rm", "demo")
    assert "ready" in harness.sparkd("run", exported).stdout


def test_prune_asks_before_it_deletes_what_a_file_leaves_out(local):
    local.run("--tp", "1")
    cut = local.write("cluster.yaml", "version: 1\ndeployments:\n")
    assert_explains(local.sparkd("apply", "-f", cut, "--prune", check=False), 2, "the deployment demo", "--yes")
    for answer, left in (("n", 1), ("y", 0)):
        with Terminal(local.cluster, "apply", "-f", cut, "--prune") as terminal:
            terminal.expect("[y/N]")
            terminal.type(answer + "\n")
            assert terminal.client.wait(30) == 2 * left
        assert [it["phase"] for it in local.cluster.status()["deployments"]] == ["ready"] * left


def test_the_weights_of_a_model_that_is_asleep_are_deleted_only_when_asked_twice(empty):
    model, cache = empty.hub.add(FAKE_MODEL), empty.cluster.nodes[0].hf_home
    empty.run("--tp", "1", "--on-demand")
    empty.sparkd("stop", "demo")
    assert_explains(empty.sparkd("model", "rm", "fake/model", check=False), 2, "which demo needs", "--yes")
    assert model.is_whole_in(cache)
    empty.sparkd("model", "rm", "fake/model", "--yes")
    assert not model.folder(cache).exists()


@pytest.mark.parametrize("edit", ["same size", "shorter", "longer", "in the link's place", "cut short"])
def test_edited_weights_are_set_aside_and_can_be_served(empty, edit):
    model, cache = empty.hub.add(sharded(2, 5000)), empty.cluster.nodes[0].hf_home
    empty.sparkd("pull", "fake/model", "--node", "spark-1")
    original = model.files[SHARD]
    edits = {"shorter": b"mine", "longer": original + b"mine", "cut short": original[:100]}
    content = edits.get(edit, original[:-4] + b"mine")
    if edit == "in the link's place":
        model.blob(cache, SHARD).rename(model.snapshot(cache) / SHARD)
    (model.snapshot(cache) / SHARD).write_bytes(content)
    told = empty.run("--tp", "1").stderr
    assert model.is_whole_in(cache)
    if edit == "cut short":
        assert not (cache / "edited").exists()
        return
    folder = Path(re.search(r"-o model=(\S+)", told)[1])
    empty.run("--tp", "1", "-o", f"model={folder}")
    empty.sparkd("model", "rm", "fake/model", "--yes")
    assert folder.is_relative_to(cache)
    assert {it.name: it.read_bytes() for it in folder.iterdir()} == model.files | {SHARD: content}
    eventually(lambda: str(folder) in empty.ranks()[0]["argv"])


def test_rm_asks_about_a_deployment_that_an_alias_names(local):
    local.run("--tp", "1")
    local.sparkd("alias", "set", "coding", "demo")
    assert_explains(local.sparkd("rm", "demo", check=False), 2, "alias coding", "--yes")
    assert local.status()["phase"] == "ready"
    local.sparkd("rm", "demo", "--yes")
    assert local.report("status")["deployments"] == []
