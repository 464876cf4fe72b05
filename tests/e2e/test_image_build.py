"""Images that sparkd builds and bakes, with real Docker. Only the head starts with the base image."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from fake_spark import as_sparks
from harness import RECIPE, Harness, Metrics, assert_explains, eventually, process_file
from lab import IMAGE, memory_available
from mock_hub import FAKE_MODEL
from terminal import Terminal

pytestmark = pytest.mark.usefixtures("needs_own_docker")
NAME = "mine:latest"
# The lab's Docker has no bridge.
HOST_NETWORK = ("--", "--network=host")
DOCKERFILE = f"ARG BASE={IMAGE}\nFROM $BASE\nARG MAX_JOBS\nCOPY word /word\nRUN echo $MAX_JOBS > /jobs\n"
# It takes the flags of spark-vllm-docker's script, and keeps files beside itself as that does.
SCRIPT = """#!/bin/bash
set -e
echo "the script got: $*"
while [ $# -gt 0 ]; do
  case $1 in
    -t) tag=$2 ;;
    -j) jobs=$2 ;;
    --vllm-ref) ref=$2 ;;
    *) echo "Unknown parameter passed: $1"; exit 1 ;;
  esac
  shift 2
done
mkdir -p .wheel-cache
echo "$ref" >> .wheel-cache/refs
echo $(cat .wheel-cache/refs) $(ls) > word
docker build --network=host -t "$tag" --build-arg "MAX_JOBS=$jobs" .
rm word
"""
HOG = """
import time
hoard = [b"x" * (4 << 20) for _ in range(1500) if not time.sleep(0.001)]
time.sleep(600)
"""


@pytest.fixture
def harness(empty):
    empty.hub.add(FAKE_MODEL)
    harness = Harness(empty.cluster, empty.folder, docker=True)
    harness.hub = empty.hub
    harness.env = {"XDG_CONFIG_HOME": str(empty.folder / "config"), "XDG_CACHE_HOME": str(empty.folder / "cache")}
    yield harness
    empty.sparkd("job", "rm", "--all")
    empty.cluster.reset()
    for node in empty.cluster.nodes:
        node.docker("rmi", NAME, "vllm-node-mine", "demo-baked", check=False)
    empty.sparkd("image", "prune", "--yes")


def source(harness, word="first", dockerfile=DOCKERFILE):
    harness.write("my source/word", word)
    return harness.write("my source/Dockerfile", dockerfile).parent


def build(harness, *arguments, check=True):
    return harness.sparkd("image", "build", *arguments, check=check, env=harness.env)


def read(node, path, image=NAME):
    return node.docker("run", "--rm", "--pull=never", "--network=host", image, "cat", path).stdout.strip()


def commit(folder):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "--quiet"], ["add", "--all"], [*identity, "commit", "--quiet", "--message=Change"]):
        subprocess.run(["git", "-C", folder, *words], check=True)
    return subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True).strip()


def origins(harness):
    nodes = harness.report("image", "list")["nodes"]
    return {it["built_from"] for node in nodes for it in node["items"] if NAME in it["name"]}


def test_a_folder_is_built_where_there_is_room_and_reaches_every_node(harness):
    head, second, third = nodes = harness.cluster.nodes
    with as_sparks(harness, {head: 12, second: 60, third: 20}):
        built = build(harness, source(harness), "-t", NAME, *HOST_NETWORK)
        assert "runs on spark-2" in built.stderr
        assert "COPY word /word" in built.stdout
        assert built.stdout.endswith(f"{NAME} is ready on spark-1, spark-2, spark-3.\n")
        assert [(read(it, "/word"), read(it, "/jobs")) for it in nodes] == [("first", "8")] * 3
        assert origins(harness) == {str(source(harness))}

        tight = build(harness, source(harness), "-t", NAME, "--node", head.name, "-j", "4", "--json", *HOST_NETWORK)
        assert "the guard ends the build" in tight.stderr
        assert json.loads(tight.stdout)["image"]["nodes"] == [it.name for it in nodes]
        assert read(third, "/jobs") == "4"


def test_a_newer_build_on_another_node_beats_the_heads_image_and_a_rollback_keeps_the_older(harness):
    head, other, _ = harness.cluster.nodes

    def word():
        return harness.sparkd("exec", "demo", "--", "cat", "/word").stdout

    build(harness, source(harness), "-t", NAME, "--node", head.name, "--no-copy", *HOST_NETWORK)
    harness.run("--image", NAME)
    build(harness, source(harness, "second"), "-t", NAME, "--node", other.name, "--no-copy", *HOST_NETWORK)
    assert (read(head, "/word"), word()) == ("first", "first")
    assert "has new content" in harness.run("--image", NAME).stderr
    assert word() == "second"
    harness.sparkd("rollback", "demo")
    assert word() == "first"


def test_a_build_outlasts_its_terminal_and_the_controller(harness):
    head, _, third = harness.cluster.nodes
    folder = source(harness, dockerfile=DOCKERFILE + "RUN echo under way && sleep 3\n")
    client = harness.start("image", "build", folder, "-t", NAME, "--node", head.name, *HOST_NETWORK)
    assert any(line.endswith("under way\n") for line in client.stdout)
    client.send_signal(signal.SIGHUP)
    client.communicate()
    harness.cluster.kill_controller()
    harness.cluster.start_controller()
    assert harness.report("job", "wait", "build-mine-latest")["phase"] == "succeeded"
    assert read(third, "/word") == "first"
    assert "(building mine:latest)" in harness.sparkd("job", "list").stdout
    assert "under way" in harness.sparkd("job", "logs", "build-mine-latest").stdout


def test_a_failed_build_explains_itself_and_leaves_the_image_alone(harness):
    head = harness.cluster.nodes[0]
    options = ["-t", NAME, "--node", head.name, "--no-copy", *HOST_NETWORK]
    build(harness, source(harness), *options)
    for line, cause, remedy in (
        ("RUN python3 -c 'import absent'", r"step \d/\d .*import absent.*No module named 'absent'", "job logs build-"),
        ("RUM true", "unknown instruction: RUM", "mend that line"),
        ("COPY absent /", r"step \d/\d \(COPY absent /\).* not found", "job logs build-"),
        ("RUN exit 137", "137", "lower -j"),
    ):
        failed = build(harness, source(harness, "second", f"{DOCKERFILE}{line}\n"), *options, check=False)
        assert_explains(failed, 1, "spark-1", remedy)
        assert re.search(f"the build has failed.*{cause}", failed.stderr), failed.stderr
        assert re.search(cause, harness.report("job", "list")["jobs"][0]["failure"]["cause"])
    assert read(head, "/word") == "first"
    assert head.docker("ps", "--all", "--quiet").stdout == ""


def test_bad_input_is_refused_before_any_job(harness):
    folder = source(harness)
    for arguments, phrase in (
        ([folder], "-t NAME"),
        ([folder, "-t", "Upper Case"], "not the name of an image"),
        ([folder, "-t", NAME, "-f", "absent"], "there is no absent"),
        ([folder, "-t", NAME, "--node", "spark-9"], "there is no node"),
        ([folder, "-t", NAME, "--build-arg", "TOKEN"], "NAME=VALUE"),
        ([folder, "--", "-t", NAME], "before --"),
        ([folder / "absent", "-t", NAME], "no folder, git URL or recipe"),
        ([harness.recipe], "no `build_args`"),
    ):
        assert_explains(build(harness, *arguments, check=False), 2, phrase)
    assert harness.report("job", "list")["jobs"] == []


def test_a_git_url_needs_consent_and_its_commit_is_recorded(harness):
    head = harness.cluster.nodes[0]
    harness.write("repository/docker/word", "old")
    repository = harness.write("repository/docker/Dockerfile", DOCKERFILE).parents[1]
    old = commit(repository)
    harness.write("repository/docker/word", "new")
    commit(repository)
    options = [f"file://{repository}#{old}:docker", "-t", NAME, "--no-copy", "--node", head.name]
    assert_explains(build(harness, *options, check=False), 2, "needs your consent", "COPY word /word", "--trust")
    assert harness.report("job", "list")["jobs"] == []
    build(harness, *options, "--trust", *HOST_NETWORK)
    assert read(head, "/word") == "old"
    assert origins(harness) == {f"file://{repository} at {old[:12]}, docker"}
    assert list((harness.folder / "cache/sparkd/sources").iterdir()) == []


def test_a_folder_too_large_to_travel_is_built_in_place_unless_the_bulk_is_ignored(harness):
    head, other, _ = harness.cluster.nodes
    folder = source(harness)
    with (folder / "bulk").open("wb") as bulk:
        bulk.truncate(201 << 20)
    options = [folder, "-t", NAME, "--no-copy", "--node", other.name]
    assert_explains(build(harness, *options, check=False), 2, "where it lies")
    harness.write("my source/.dockerignore", "\ufeff/bulk\r\n")
    assert "in place" not in build(harness, *options, *HOST_NETWORK).stderr
    commit(harness.write("small/Dockerfile", f"FROM {IMAGE}\nCOPY .git/HEAD /word\n").parent)
    assert "in place, on the head" in build(harness, harness.folder / "small", "-t", NAME, "--no-copy").stderr
    assert read(head, "/word").startswith("ref: ")


def test_a_recipe_is_built_by_its_repositorys_script_which_run_offers(harness):
    head, other, _ = harness.cluster.nodes
    text = RECIPE.replace(IMAGE, "vllm-node-mine") + "build_args: [--vllm-ref, one, -c, spark-9]\n"
    harness.recipe = harness.write("clone/recipes/demo.yaml", text)
    harness.write("clone/Dockerfile", DOCKERFILE)
    harness.write("clone/build-and-copy.sh", SCRIPT)
    stale = harness.write("clone/stale.patch", "")
    assert_explains(harness.run(check=False), 1, "--build", "sparkd image build")
    with Terminal(harness.cluster, "run", harness.recipe, *harness.options) as terminal:
        terminal.expect("Build it from source now?")
        terminal.type("y\n")
        terminal.expect("--vllm-ref one -t vllm-node-mine")
        terminal.expect("is ready")
    assert harness.complete().status == 200
    assert read(other, "/word", "vllm-node-mine").startswith("one Dockerfile")
    assert "unchanged" in harness.run("--build").stdout

    stale.unlink()
    build(
        harness,
        harness.recipe,
        "--node",
        builder := harness.report("job", "list")["jobs"][0]["ranks"][0]["node"],
        "--",
        "--vllm-ref",
        "two",
    )
    assert read(head, "/word", "vllm-node-mine") == "one two Dockerfile build-and-copy.sh recipes"
    assert f"{harness.folder}/clone --vllm-ref one --vllm-ref two" in harness.sparkd("image", "list").stdout
    odd = build(
        harness,
        harness.recipe,
        "--node",
        builder,
        "--",
        "--odd",
        "$(false)",
        "http://me:0123456789abcdef@127.0.0.1/",
        check=False,
    )
    assert_explains(odd, 1, "Unknown parameter passed: --odd", "build_args")
    assert "$(false) http://me:" in odd.stdout
    assert "0123456789abcdef" not in odd.stdout + odd.stderr + harness.sparkd("status", "--json").stdout


def test_a_script_gets_its_base_image_from_another_node(harness):
    third = harness.cluster.nodes[2]
    third.docker("rmi", "--force", IMAGE, check=False)
    harness.write("my source/build-and-copy.sh", SCRIPT)
    build(harness, source(harness), "-t", NAME, "--node", third.name, "--no-copy", "--", "--vllm-ref", "one")
    assert read(third, "/word").startswith("one Dockerfile")


def test_a_recipe_with_no_script_beside_it_takes_the_registrys_after_consent(harness):
    harness.write("eugr/recipes/other.yaml", RECIPE)
    harness.write("eugr/Dockerfile", DOCKERFILE)
    commit(repository := harness.write("eugr/build-and-copy.sh", SCRIPT).parent)
    harness.sparkd("registry", "add", f"file://{repository}", "--name", "eugr", env=harness.env)
    harness.recipe.write_text(RECIPE.replace(IMAGE, "vllm-node-mine") + "build_args: [--vllm-ref, one]\n")
    run = ["run", harness.recipe, *harness.options, "--solo", "--build"]
    assert_explains(harness.sparkd(*run, env=harness.env, check=False), 2, "your consent", "the script got")
    harness.sparkd("registry", "add", f"file://{repository}", "--name", "eugr", "--trust", env=harness.env)
    harness.sparkd(*run, env=harness.env)
    harness.write("eugr/recipes/other.yaml", harness.recipe.read_text().replace("one", "from-a-stranger"))
    commit(repository)
    harness.sparkd("registry", "add", f"file://{repository}", "--name", "eugr", env=harness.env)
    asked = harness.sparkd("run", "@eugr/other", "--build", env=harness.env, check=False)
    assert_explains(asked, 2, "your consent", "build-and-copy.sh --vllm-ref from-a-stranger")
    assert harness.complete().status == 200


def hogs():
    pids = (it.name for it in Path("/proc").glob("[0-9]*"))
    return [it for it in pids if process_file(it, "cmdline") == b"python3\0/sparkd-test-hog.py\0"]


@pytest.mark.alone
def test_the_guard_ends_a_build_even_with_docker_frozen_and_the_engine_serves_on(harness):
    head = harness.cluster.nodes[0]
    harness.write("my source/hog.py", "import time; time.sleep(2)" + HOG)
    dockerfile = f'FROM {IMAGE}\nCOPY hog.py /sparkd-test-hog.py\nRUN ["python3", "/sparkd-test-hog.py"]\n'
    harness.run("--solo", "-o", f"sparkd.memory_floor={(memory_available() >> 20) - 2000}MB")
    serving = harness.processes()
    kills = Metrics(harness.cluster).value("sparkd_guard_kills_total", node=head.name)
    options = ["-t", NAME, "--node", head.name, *HOST_NETWORK]
    client = harness.start("image", "build", source(harness, dockerfile=dockerfile), *options)
    eventually(hogs)
    # Short of memory, Docker's daemon may be too slow to end the build when its client has gone.
    with head.frozen_docker():
        eventually(lambda: not hogs(), 60)
        time.sleep(1)
    told = client.communicate(timeout=60)[0]
    assert client.returncode == 1
    assert re.search("the guard has killed the build.*\n.*spark-1\n.*lower -j", told), told
    assert harness.processes() == serving
    assert harness.complete().status == 200
    assert (harness.status()["restarts"], harness.status()["phase"]) == (0, "ready")
    eventually(lambda: Metrics(harness.cluster).value("sparkd_guard_kills_total", node=head.name) == kills + 1)


def test_a_baked_image_starts_with_no_network_and_reruns_only_what_it_cannot_hold(harness):
    head, _, third = harness.cluster.nodes
    url = f"{harness.hub.url}/fake/model/resolve/main/$WANTED"
    download = f"python3 -c \"import urllib.request as r; r.urlretrieve('{url}', '/downloaded')\""
    mods = {"download": download, "daemon": "sleep 600 &", "cache": 'echo used >> "$HF_HOME/note"'}
    options = [word for name, script in mods.items() for word in ("--apply-mod", harness.mod(name, script))]
    options += ["-e", "FAKE_READ=/downloaded", "-e", "WANTED=config.json"]
    harness.run(*options)
    serving = harness.processes()
    baked = harness.sparkd("image", "bake", "demo")
    assert "daemon leaves a process behind" in baked.stderr
    assert "cache is not baked in, since it uses HF_HOME" in baked.stderr
    assert harness.processes() == serving
    settings = "--format={{json .Config.Entrypoint}} {{.Config.Cmd}} {{.Config.WorkingDir}}"
    assert third.docker("inspect", settings, "demo-baked").stdout.split()[1:] == ["[bash]", "/workspace/vllm"]
    assert read(third, "/downloaded", "demo-baked") == "{}"
    assert (
        "the deployment demo: sparkd-lab:latest + download + daemon + cache" in harness.sparkd("image", "list").stdout
    )

    harness.sparkd("rm", "demo")
    harness.hub.server.shutdown()
    harness.hub.server.server_close()
    assert_explains(harness.run(*options, check=False), 1, "mod download exited", "Connection refused")
    assert "warning" not in harness.run(*options, "--image", "demo-baked", "--tp", "3").stderr
    assert [it["files"]["/downloaded"] for it in harness.ranks()] == ["{}"] * 3
    assert set(re.findall(r"applying mod (\w+)", harness.sparkd("logs", "demo").stdout)) == {"daemon", "cache"}
    assert (third.hf_home / "note").read_text() == "used\n"

    build(
        harness,
        source(harness, dockerfile="FROM demo-baked\nRUN rm /downloaded\n"),
        "-t",
        NAME,
        "--no-copy",
        "--node",
        head.name,
        *HOST_NETWORK,
    )
    assert_explains(harness.run(*options, "--image", NAME, "--solo", check=False), 1, "mod download exited")
    changed = harness.run(*options, "-e", "WANTED=other", "--image", "demo-baked", check=False)
    assert_explains(changed, 1, "mod download exited", "has changed or dropped")
    assert_explains(harness.sparkd("image", "bake", "demo", check=False), 2, "starts from", "-t")
    harness.run("--node", head.name, "--solo")
    assert_explains(harness.sparkd("image", "bake", "demo", check=False), 2, "no mods")
