"""Stored revisions: `restart`, `history`, `rollback` and `export`. And what `status` reads from an engine's log."""

import os
import shutil

import pytest

from harness import RECIPE, Metrics, assert_explains, eventually
from lab import IMAGE, listen_arguments

CRASH = ["-e", "FAKE_EXIT_AT_START=1:3"]


def word(harness, name="WORD"):
    (only,) = {it["environ"].get(name) for it in harness.ranks()}
    return only


def marks(harness):
    return [
        harness.sparkd("exec", "demo", "--rank", rank, "--", "sh", "-c", 'cat "$SPARKD_MODS/mark"').stdout
        for rank in "01"
    ]


def test_history_shows_each_change_and_rollback_returns(either):
    mod = either.mod("patch", 'echo first > "$SPARKD_MODS/mark"')
    either.run("-e", "WORD=one", "--apply-mod", mod)
    either.mod("patch", 'echo second > "$SPARKD_MODS/mark"')
    either.run("-e", "WORD=two", "--apply-mod", mod)
    shutil.rmtree(mod)
    either.recipe.unlink()

    first, second = either.report("history", "demo")["revisions"]
    assert (first["serving"], second["serving"]) == (False, True)
    changes = "\n".join(second["changes"])
    assert all(it in changes for it in ("WORD", "two", "patch"))
    assert "revision 2" in either.sparkd("history", "demo").stdout

    assert either.report("rollback", "demo")["revision"] == 1
    assert (word(either), marks(either)) == ("one", ["first\n"] * 2)
    assert either.report("rollback", "demo", "2")["revision"] == 2
    assert_explains(either.sparkd("rollback", "demo", "9", check=False), 2, "sparkd history")


def test_rollback_passes_over_a_revision_that_is_the_same(harness):
    harness.run("-e", "WORD=one")
    for _ in range(2):
        harness.sparkd("stop", "demo")
        harness.run("-e", "WORD=two")
    assert harness.report("rollback", "demo")["revision"] == 1


def test_a_failed_replacement_names_the_rollback_or_runs_it(harness):
    harness.run("-e", "WORD=good")
    assert_explains(harness.run(*CRASH, check=False), 1, "sparkd rollback demo")
    harness.sparkd("rollback", "demo")

    assert harness.run(*CRASH, "--rollback-on-failure", check=False).returncode == 1
    assert (harness.status()["phase"], word(harness)) == ("ready", "good")

    attempt = harness.status()["attempt"]
    harness.run(*CRASH, "--rollback-on-failure", "--detach")
    eventually(lambda: (now := harness.status())["phase"] == "ready" and now["attempt"] != attempt)
    assert (harness.status()["revision"], word(harness)) == (1, "good")


@pytest.mark.usefixtures("needs_own_docker")
def test_a_moved_tag_changes_neither_a_restart_nor_a_rollback(harness):
    def tag(generation):
        for node in harness.cluster.nodes:
            node.docker("create", "--name=maker", IMAGE)
            node.docker("commit", f"--change=ENV GENERATION={generation}", "maker", "moving:latest")
            node.docker("rm", "maker")

    tag("old")
    harness.run("--image", "moving:latest")
    tag("new")
    harness.sparkd("restart", "demo")
    assert word(harness, "GENERATION") == "old"
    harness.run("--image", "moving:latest")
    assert word(harness, "GENERATION") == "new"
    harness.sparkd("rollback", "demo")
    assert word(harness, "GENERATION") == "old"


def test_an_export_runs_the_same_with_none_of_the_original_files(either):
    mod = either.mod("patch", 'cp "$(dirname "$0")/data" "$SPARKD_MODS/mark"')
    (mod / "data").write_text("it's {here} $HOME\n")
    either.run("--apply-mod", mod, "-e", "WORD=$lit {eral}", "--", "--json", '{"a": {"b": 1}}')
    before = either.ranks()
    assert "/snapshots/" in before[0]["argv"][2]
    exported = either.sparkd("export", "demo").stdout
    either.sparkd("rm", "demo")
    shutil.rmtree(mod)

    ports = listen_arguments(either.cluster.mode)[-2:]
    either.sparkd("run", either.write("elsewhere/demo.yaml", exported), *ports)
    assert (word(either), marks(either)) == ("$lit {eral}", ["it's {here} $HOME\n"] * 2)
    for old, new in zip(before, either.ranks(), strict=True):
        pin = new["argv"].index("--revision")
        assert old["argv"][2].endswith("/" + new["argv"][pin + 1])
        del new["argv"][pin : pin + 2]
        assert [it for it in new["argv"] if not it.isdigit()] == [it for it in old["argv"] if not it.isdigit()]


def test_status_shows_progress_then_choices_and_the_last_start(harness):
    lines = r"""Using TRITON Fp8 MoE backend out of potential backends
    Using default MoE config. Config file not found at /x/E=256,N=512,device_name=GB10.json
    \rLoading safetensors checkpoint shards:  40%% Completed | 2/5\r\n"""
    harness.write("demo.yaml", RECIPE.replace("  vllm serve", f"  printf '{lines}'; sleep ${{PAUSE:-0}}\n  vllm serve"))
    harness.run("-d", "-e", "PAUSE=600")
    loading = {"phase": "loading weights", "percent": 40}
    eventually(lambda: [it["progress"] for it in harness.status()["ranks"]] == [loading] * 2)
    assert "loading weights: 40%" in harness.sparkd("status").stdout

    harness.run()
    assert harness.status()["choices"] == [
        {"subject": "MoE backend", "value": "TRITON", "fallback": False},
        {
            "subject": "tuned MoE file",
            "value": "E=256,N=512,device_name=GB10.json is wanted and missing",
            "fallback": True,
        },
    ]
    assert "1 fallback" in harness.sparkd("status").stdout
    assert Metrics(harness.cluster).value("sparkd_deployment_fallbacks") == 1
    assert harness.status()["last_start_seconds"] > 0
    assert "last start" in harness.sparkd("restart", "demo").stderr


def test_an_export_is_of_the_revision_that_is_named(local):
    for mark in ("first", "second"):
        local.run("--solo", "-e", f"MARK={mark}")
    for chosen, mark in ((["1"], "first"), ([], "second")):
        assert mark in local.sparkd("export", "demo", *chosen).stdout


def test_an_export_to_a_pipe_leaves_it_a_pipe(local):
    local.run("--solo")
    pipe = local.folder / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        local.sparkd("export", "demo", "--output", pipe)
        assert reader.read() == local.sparkd("export", "demo").stdout
