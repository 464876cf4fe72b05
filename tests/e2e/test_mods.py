"""Mods and tuned files."""

import json
import shutil

import pytest

from harness import assert_explains, eventually

READ_NOTE = ("-e", "FAKE_READ=note")
TUNED_NAME = "E=256,N=512,device_name=NVIDIA_GB10,dtype=fp8_w8a8,block_shape=[128,128].json"
TUNED = json.dumps({"1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}})


def notes(harness):
    return [text for rank in harness.ranks() for text in rank["files"].values()]


def test_mods_run_in_order_from_a_folder_or_a_zip(either):
    either.mod("first", 'cat data >> "$WORKSPACE_DIR/note"')
    either.write("mods/first/data", "data,")
    either.recipe.write_text(either.recipe.read_text() + "mods: [mods/first]\nenv: {WORD: recipe}\n")
    second = either.mod("second", 'echo -n "$WORD" >> "$WORKSPACE_DIR/note"')
    either.run("--apply-mod", shutil.make_archive(either.folder / "second", "zip", second), *READ_NOTE)
    assert notes(either) == ["data,recipe"] * 2


def test_an_edited_mod_replaces_the_deployment_and_an_unchanged_one_does_not(either):
    arguments = ["--apply-mod", either.mod("note", 'echo -n one > "$WORKSPACE_DIR/note"'), *READ_NOTE]
    either.run(*arguments)
    first = either.processes()
    assert "unchanged" in either.run(*arguments).stdout
    assert either.processes() == first

    either.mod("note", 'echo -n two > "$WORKSPACE_DIR/note"')
    assert "mod note: " in either.run(*arguments).stderr
    assert notes(either) == ["two"] * 2
    assert first.isdisjoint(either.processes())
    eventually(lambda: not either.docker or len(either.containers("--all")) == 2)


def test_a_mod_that_fails_on_one_node_leaves_the_old_deployment_serving(either):
    either.run()
    serving = either.processes()
    only_here = either.cluster.nodes[1].home / ".triton/broken"
    only_here.parent.mkdir(exist_ok=True)
    only_here.touch()
    broken = either.mod("patch", "if test -e ~/.triton/broken; then echo 'hunk 1 failed' >&2; exit 3; fi")
    result = either.run("--apply-mod", broken, check=False)
    only_here.unlink()
    assert_explains(result, 1, "mod patch exited with status 3", "rank 1 on spark-2", "hunk 1 failed", "still serves")
    assert either.processes() == serving
    assert either.complete().status == 200
    assert either.status()["phase"] == "ready"
    assert "hunk 1 failed" in either.sparkd("logs", "demo", "--rejected").stdout


LAST = 'echo -n last, >> "$WORKSPACE_DIR/note"'
LEAVING = {
    "at once": "sleep 600 &",
    "with no variables": "env -i bash -c 'sleep 600 &'",
    "with no descriptors": """python3 -c 'import os; os.closerange(3, 1024); os.system("(sleep 600; :) &")'""",
}


@pytest.mark.parametrize("how", LEAVING)
def test_a_restart_reruns_only_the_mods_that_left_a_process(either, how):
    plain = either.mod("plain", 'echo -n plain, >> "$WORKSPACE_DIR/note"')
    resident = either.mod("resident", f'echo -n resident, >> "$WORKSPACE_DIR/note"; {LEAVING[how]}')
    either.run("--apply-mod", plain, "--apply-mod", resident, "--apply-mod", either.mod("last", LAST), *READ_NOTE)
    for _ in range(2):
        either.sparkd("restart", "demo")
    assert notes(either) == ["plain,resident,last,resident,resident,"] * 2


def test_tuned_files_are_checked_and_reach_every_rank(either):
    bad = either.write(f"bad/{TUNED_NAME}", '{"comment": "fast"}')
    assert_explains(either.sparkd("tuned", "add", bad, check=False), 2, "not a batch size")
    either.sparkd("tuned", "add", either.write(f"good/{TUNED_NAME}", TUNED).parent)
    assert [it["name"] for it in json.loads(either.sparkd("tuned", "list", "--json").stdout)["files"]] == [TUNED_NAME]

    read = ("-e", f"FAKE_READ=$VLLM_TUNED_CONFIG_FOLDER/{TUNED_NAME}")
    either.run(*read)
    assert notes(either) == [TUNED] * 2
    either.sparkd("tuned", "rm", TUNED_NAME)
    assert f"tuned file {TUNED_NAME}: removed" in either.run(*read).stderr
    assert ["VLLM_TUNED_CONFIG_FOLDER" in rank["environ"] for rank in either.ranks()] == [False, False]


def test_running_the_serving_recipe_again_calls_a_replacement_off(harness):
    harness.run()
    serving = harness.status()["attempt"]
    harness.run("-d", "--apply-mod", harness.mod("slow", "sleep 600"))
    harness.run()
    assert harness.status()["attempt"] == serving
    assert harness.complete().status == 200
