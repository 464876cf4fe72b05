"""What would fail after the start is caught before it. test_real_checks.py asks real engines."""

import json
import subprocess
import time

import pytest

import python_engine
from harness import FAKE_ENGINE, RECIPE, assert_explains, eventually
from mock_hub import sharded

ONE_NODE = ("--tp", "1", "--node", "spark-1")
# It refuses what argparse refuses, and is otherwise the fake engine.
STRICT = """\
#!/usr/bin/env python3
import argparse, os, runpy, sys, time
if "--help" in sys.argv:
    time.sleep(float(os.environ.get("HELP_TAKES", 0)))
parser = argparse.ArgumentParser()
parser.add_argument("words", nargs=2)
for flag in ("host", "port", "tensor-parallel-size", "served-model-name", "max-num-seqs"):
    parser.add_argument(f"--{flag}")
parser.add_argument("--hidden", help=argparse.SUPPRESS)
if os.path.exists("added-by-a-mod"):
    parser.add_argument("--added")
parser.parse_args()
runpy.run_path(os.path.join(os.path.dirname(__file__), "fake"), run_name="__main__")
"""
# This gives the stand-in for vLLM's package a parser, before which it takes a last flag of its own away.
PARSING_MAIN = """
import argparse
def main(serve=main):
    if "--own" in sys.argv:
        del sys.argv[sys.argv.index("--own") :]
    parser = argparse.ArgumentParser()
    command = parser.add_subparsers().add_parser("serve")
    command.add_argument("model")
    for flag in ("host", "port", "tensor-parallel-size", "served-model-name", "max-num-seqs"):
        command.add_argument(f"--{flag}", help=argparse.SUPPRESS)
    parser.parse_args()
    serve()
"""


def use_strict_engine(harness):
    harness.write("engine/fake", (FAKE_ENGINE / "vllm").read_text())
    harness.write("engine/vllm", STRICT).chmod(0o755)
    harness.options = [it.replace(str(FAKE_ENGINE), str(harness.folder / "engine")) for it in harness.options]


def plan_warnings(harness, *arguments):
    result = harness.sparkd("plan", harness.recipe, "--json", *harness.options, *arguments)
    return "\n".join(json.loads(result.stdout)["warnings"])


def await_answer(harness, *options):
    eventually(lambda: "`--max-num-seqs`?" in plan_warnings(harness, *options, "--", "--max-num-sesq", "3"))


def assert_refused(harness, arguments, *phrases):
    """The deployment must go on with the very process that it had."""
    serving = harness.ranks()[0]["environ"]["SPARKD_DIR"], harness.events("replacing")
    assert_explains(harness.run(*arguments, check=False), 1, *phrases, "still serves")
    assert (harness.ranks()[0]["environ"]["SPARKD_DIR"], harness.events("replacing")) == serving


def write_model(harness, name, files):
    for file, content in files.items():
        harness.write(f"{name}/{file}", "").write_bytes(content)
    return harness.folder / name


def test_an_unknown_flag_is_refused_but_no_hidden_or_shortened_one_and_none_that_a_mod_adds(either):
    use_strict_engine(either)
    either.run(*ONE_NODE)
    await_answer(either, *ONE_NODE)
    assert_refused(either, [*ONE_NODE, "--", "--max-num-sesq", "3"], "does not know", "did you mean `--max-num-seqs`?")
    either.run(*ONE_NODE, "--", "--hidden", "1", "--max-num", "3")
    mod = either.mod("add", 'touch "$WORKSPACE_DIR/added-by-a-mod"')
    either.run(*ONE_NODE, "--apply-mod", mod, "--", "--added", "1")

    # Nothing tells sparkd that the mounted engine has changed.
    either.write("engine/vllm", STRICT.replace('"host"', '"new", "host"'))
    either.run(*ONE_NODE, "--", "--new", "1")


def test_no_start_waits_for_an_engine_that_does_not_answer(local):
    use_strict_engine(local)
    began = time.monotonic()
    local.run(*ONE_NODE, "-e", "HELP_TAKES=100")
    local.run(*ONE_NODE, "-e", "HELP_TAKES=99", "--", "--hidden", "1")
    local.sparkd("stop", "demo")
    assert time.monotonic() - began < 50
    eventually(lambda: not local.processes())


def test_the_parked_process_answers_at_first_sight_and_nothing_is_imported_twice(local):
    folder = python_engine.install(local)
    imports = local.write("imports", "")
    local.write("engine/lib/vllm/entrypoints/cli/main.py", python_engine.MAIN + PARSING_MAIN)
    local.write("engine/lib/vllm/v1/engine/core.py", "import time; time.sleep(2)")
    local.write("engine/lib/vllm/engine/arg_utils.py", "dtype = None")
    local.options += ["-e", f"AT_IMPORT=print('x', file=open('{imports}', 'a')); __import__('time').sleep(2)"]
    local.run(*ONE_NODE, "--", "--own", "1")
    assert local.status()["loader"]["reason"] == "this build of the engine has no --safetensors-load-strategy"
    imports.write_text("")
    other = ("--apply-mod", local.mod("other", f"test -d {folder}"))
    assert_refused(local, [*ONE_NODE, *other, "--", "--max-num-sesq", "3"], "did you mean `--max-num-seqs`?")
    assert imports.read_text() == "x\n"


def test_an_image_without_the_engine_or_ray_is_refused_unless_a_mod_installs_it(harness, needs_docker):
    harness.run(*ONE_NODE)
    assert_refused(harness, ["--ray"], "has no Ray", "--no-ray")
    harness.write("demo.yaml", RECIPE.replace("vllm serve", "python3 -m sglang.launch_server --model-path"))
    assert_refused(harness, ONE_NODE, "has no package `sglang`")
    harness.write("demo.yaml", RECIPE.replace("vllm serve", "/installed/vllm serve"))
    assert_refused(harness, ONE_NODE, "has no program `/installed/vllm`")
    harness.run(*ONE_NODE, "--apply-mod", harness.mod("install", "ln -s /opt/engine/bin /installed"))


def test_a_folder_that_is_not_whole_or_a_context_beyond_the_model_is_refused(local):
    config = {"config.json": b'{"max_position_embeddings": 1024, "num_attention_heads": 2}'}
    folder = write_model(local, "model", sharded(3, 99) | config)
    options = [*ONE_NODE, "-o", f"model={folder}"]
    local.run(*options, "--max-model-len", "1024")
    longer = [*options, "--max-model-len", "1025"]
    assert "longer than the 1024" in plan_warnings(local, *longer)
    assert_refused(local, longer, "longer than the 1024", "-o max_model_len=1024")
    local.run(*longer, "-e", "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1")

    (folder / "model-00002-of-00003.safetensors").unlink()
    (folder / "model-00003-of-00003.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "model-00002-of-00003.safetensors is missing" in plan_warnings(local, *options)
    assert_refused(local, options, "00002-of-00003.safetensors is missing", "Git LFS pointer", "git lfs pull")


def test_a_relative_model_is_found_beside_the_recipe_or_in_the_current_folder(harness):
    def planned(*arguments):
        argv = [harness.cluster.binary, "plan", "--assume-nodes", "2", "--json", *arguments]
        here = harness.folder / "here"
        return json.loads(subprocess.run(argv, cwd=here, capture_output=True, check=True).stdout)

    beside, here = (write_model(harness, it, sharded(1, 9) | {"a.gguf": b"GGUF"}) for it in ("org/m", "here/org/m"))
    harness.write("demo.yaml", RECIPE.replace("fake/model", "./org/m/"))
    for arguments, path in (
        ([harness.recipe], beside),
        ([harness.recipe, "-o", "model=org/m"], here),
        (["--image", "i", "--", "vllm", "serve", "../org/m"], beside),
        (["--image", "i", "--", "llama-server", "-m", "org/m/a.gguf"], here / "a.gguf"),
    ):
        plan = planned(*arguments)
        assert (f" {path} " in plan["ranks"][0]["command"] + " ", plan["warnings"]) == (True, [])
    assert "relative path" in planned(harness.recipe, "-o", "model=./none")["warnings"][0]
    mounted = planned("--image", "i", "-v", "/srv/other:/app/org", "--", "llama-server", "-m", "org/m/a.gguf")
    assert (" org/m/a.gguf" in mounted["ranks"][0]["command"], mounted["warnings"]) == (True, [])

    harness.run(*ONE_NODE, "-e", f"FAKE_READ={beside}/a.gguf")
    assert list(harness.ranks()[0]["files"].values()) == ["GGUF"]
    assert json.loads(harness.ask("/v1/models").text)["data"][0]["id"] == "./org/m/"
    assert_refused(harness, [*ONE_NODE, "-o", "model=./none"], "./none is a relative path", "-o model=/PATH")
    harness.run(*ONE_NODE)
    harness.write("demo.yaml", RECIPE.replace("fake/model", "./here/org/m/"))
    assert str(here) in harness.sparkd("update", "demo", "--dry-run").stdout


@pytest.mark.usefixtures("needs_docker")
def test_a_mount_from_the_authors_home_is_refused_and_not_created(harness):
    harness.run(*ONE_NODE)
    harness.write("demo.yaml", RECIPE + "executor_config: {volumes: [/home/an-author/models:/models]}\n")
    assert "no home folder /home/an-author" in plan_warnings(harness, "--assume-nodes", "2")
    assert_refused(harness, ONE_NODE, "the node has no home folder /home/an-author", "~/models:/models")
    harness.run(*ONE_NODE, "-v", f"{harness.folder}:/models")
    harness.write("demo.yaml", RECIPE + "executor_config: {volumes: [/home/an-author/.cache/vllm:/scratch]}\n")
    assert "no home folder" not in plan_warnings(harness, "--assume-nodes", "2")
