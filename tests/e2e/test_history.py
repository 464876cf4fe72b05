"""Stored revisions: `restart`, `history`, `rollback` and `export`. And what `status` reads from an engine's log."""

import os
import shutil

import pytest

from harness import RECIPE, Metrics, assert_explains, eventually
from lab import IMAGE, listen_arguments

CRASH = ["-e", "FAKE_EXIT_AT_START=1:3"]


def word(bench, name="WORD"):
    (only,) = {it["environ"].get(name) for it in bench.ranks()}
    return only


def marks(bench):
    return [
        bench.sparkd("exec", "demo", "--rank", rank, "--", "sh", "-c", 'cat "$SPARKD_MODS/mark"').stdout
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


def test_rollback_passes_over_a_revision_that_is_the_same(bench):
    bench.run("-e", "WORD=one")
    for _ in range(2):
        bench.sparkd("stop", "demo")
        bench.run("-e", "WORD=two")
    assert bench.report("rollback", "demo")["revision"] == 1


def test_a_failed_replacement_names_the_rollback_or_runs_it(bench):
    bench.run("-e", "WORD=good")
    assert_explains(bench.run(*CRASH, check=False), 1, "sparkd rollback demo")
    bench.sparkd("rollback", "demo")

    assert bench.run(*CRASH, "--rollback-on-failure", check=False).returncode == 1
    assert (bench.status()["phase"], word(bench)) == ("ready", "good")

    attempt = bench.status()["attempt"]
    bench.run(*CRASH, "--rollback-on-failure", "--detach")
    eventually(lambda: (now := bench.status())["phase"] == "ready" and now["attempt"] != attempt)
    assert (bench.status()["revision"], word(bench)) == (1, "good")


@pytest.mark.usefixtures("needs_own_docker")
def test_a_moved_tag_changes_neither_a_restart_nor_a_rollback(bench):
    def tag(generation):
        for node in bench.cluster.nodes:
            node.docker("create", "--name=maker", IMAGE)
            node.docker("commit", f"--change=ENV GENERATION={generation}", "maker", "moving:latest")
            node.docker("rm", "maker")

    tag("old")
    bench.run("--image", "moving:latest")
    tag("new")
    bench.sparkd("restart", "demo")
    assert word(bench, "GENERATION") == "old"
    bench.run("--image", "moving:latest")
    assert word(bench, "GENERATION") == "new"
    bench.sparkd("rollback", "demo")
    assert word(bench, "GENERATION") == "old"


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


def test_status_shows_progress_then_choices_and_the_last_start(bench):
    lines = r"""Using TRITON Fp8 MoE backend out of potential backends
    Using default MoE config. Config file not found at /x/E=256,N=512,device_name=GB10.json
    \rLoading safetensors checkpoint shards:  40%% Completed | 2/5\r\n"""
    bench.write("demo.yaml", RECIPE.replace("  vllm serve", f"  printf '{lines}'; sleep ${{PAUSE:-0}}\n  vllm serve"))
    bench.run("-d", "-e", "PAUSE=600")
    loading = {"phase": "loading weights", "percent": 40}
    eventually(lambda: [it["progress"] for it in bench.status()["ranks"]] == [loading] * 2)
    assert "loading weights: 40%" in bench.sparkd("status").stdout

    bench.run()
    assert bench.status()["choices"] == [
        {"subject": "MoE backend", "value": "TRITON", "fallback": False},
        {
            "subject": "tuned MoE file",
            "value": "E=256,N=512,device_name=GB10.json is wanted and missing",
            "fallback": True,
        },
    ]
    assert "1 fallback" in bench.sparkd("status").stdout
    assert Metrics(bench.cluster).value("sparkd_deployment_fallbacks") == 1
    assert bench.status()["last_start_seconds"] > 0
    assert "last start" in bench.sparkd("restart", "demo").stderr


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
