"""What a recipe can ask of its ranks: hooks, models, images, users."""

import json

import pytest

from harness import assert_explains, eventually
from lab import IMAGE
from mock_hub import FAKE_MODEL, Repository

COMMIT = Repository("fake/model", FAKE_MODEL).commit


def add(harness, text):
    harness.recipe.write_text(harness.recipe.read_text() + text)


def files(harness):
    return [list(rank["files"].values()) for rank in harness.ranks()]


def test_hooks_run_in_their_places_with_their_variables(either):
    either.write("extra/data", "copied")
    either.mod("last", 'echo "mod $SPARKRUN_NODE_RANK" >> "$WORKSPACE_DIR/note"')
    add(
        either,
        f"""
mods: [last]
pre_exec:
  - {{copy: extra, dest: here}}
  - echo "$(cat here/data) $SPARKRUN_NODE_ROLE {{model}} {{other}}" >> note
post_exec: echo "$SPARKRUN_HOOK {{base_url}}" >> note
post_commands:
  - command: echo "$SPARKRUN_NODE_ROLE {{head_ip}}:{{port}}" > {either.folder}/on-client
""",
    )
    either.run("-e", "FAKE_READ=note")
    endpoint = either.status()["endpoint"]
    assert files(either) == [
        [f"copied head fake/model {{other}}\nmod 0\npost_exec {endpoint}/v1\n"],
        ["copied worker fake/model {other}\nmod 1\n"],
    ]
    assert (either.folder / "on-client").read_text() == f"control {endpoint.removeprefix('http://')}\n"
    assert "SPARKRUN_HOOK" not in either.ranks()[0]["environ"]


def test_a_hook_before_the_start_fails_the_launch(harness):
    add(harness, "pre_exec: [{command: echo stuck; sleep 600, timeout: 1}]\n")
    assert_explains(harness.run(check=False), 1, "pre_exec 1 did not end within 1 s", "stuck")
    harness.assert_nothing_runs()


@pytest.mark.parametrize("key", ["post_exec", "post_commands"])
def test_a_hook_after_the_start_fails_the_command_but_not_the_engine(harness, key):
    add(harness, f"{key}: ['true', 'exit 4', 'echo never']\n")
    result = harness.run(check=False)
    assert_explains(result, 1, f"{key} 2 exited with status 4", "still serves")
    assert "never" not in result.stdout + harness.sparkd("logs", "demo").stdout
    assert harness.complete().status == 200


def test_stop_after_post(harness):
    add(harness, "post_commands: echo measured\nstop_after_post: true\n")
    assert harness.run().stdout == "measured\ndemo is stopped\n"
    harness.assert_nothing_runs()


def test_a_recipes_own_deadline_ends_a_start(harness):
    add(harness, "readiness: {port_timeout_s: 1}\n")
    assert_explains(harness.run("-e", "FAKE_START_DELAY=600", check=False), 1, "did not listen within 1 s")
    harness.assert_nothing_runs()


def test_variables_name_each_other_and_the_cached_model(either):
    add(
        either,
        """
env:
  WEIGHTS: '{launch.model_path}'
  PLACE: '{launch.node_rank} {launch.model_revision} ${EMPTY-unset} ${ABSENT-unset} $A_TOKEN'
  A_TOKEN: secret
  EMPTY: ''
distribution_config: {additional_models: [fake/draft]}
""",
    )
    assert "fake/draft is left to the engine" in either.run("-e", "FAKE_READ=$WEIGHTS/model.safetensors").stderr
    assert files(either) == [["no real weights"]] * 2
    assert [it["environ"]["PLACE"] for it in either.ranks()] == [f"{rank} {COMMIT}  unset secret" for rank in (0, 1)]
    assert either.ranks()[0]["environ"]["EMPTY"] == ""


def test_a_model_that_the_engine_cannot_fetch_must_be_there(harness):
    add(harness, "env: {WEIGHTS: '{launch.model_path}'}\n")
    absent = ["-o", "model=fake/absent"]
    assert_explains(harness.run(*absent, check=False), 1, "no node has fake/absent", "cannot reach")
    assert_explains(harness.run(*absent, "--no-fetch", check=False), 1, "not in the node's cache", "hf download")


@pytest.mark.usefixtures("needs_own_docker")
def test_a_command_needs_no_recipe_and_its_mount_is_checked(harness):
    def run(folder, model):
        engine = [
            "vllm",
            "serve",
            f"/models/{model}",
            "--served-model-name",
            "fake/model",
            "b",
            "-tp",
            "2",
            "--odd",
            "{a} \\ \n",
        ]
        options = ["--image", IMAGE, "-v", f"{folder}:/models", "-e", "FAKE_READ=/models/demo/config.json"]
        return harness.sparkd("run", "--name", "demo", *harness.options, *options, "--", *engine, check=False)

    harness.write("models/demo/config.json", "weights")
    assert_explains(run(harness.folder / "absent", "demo"), 1, "absent/demo does not exist on any node", "on spark-")
    assert_explains(harness.run("-v", f"{harness.folder}/absent:/data", check=False), 1, "absent is to be mounted")
    assert_explains(run(harness.folder / "models", "other"), 1, "models/other does not exist on any node")
    assert run(harness.folder / "models", "demo").returncode == 0
    assert files(harness) == [["weights"]] * 2
    assert "{a} \\ \n" in harness.ranks()[1]["argv"]


@pytest.mark.usefixtures("needs_own_docker")
def test_local_image_names(harness):
    node = harness.cluster.nodes[0]
    add(harness, "recipe_version: 1\n")
    assert_explains(harness.run("--solo", "-t", "vllm-node-mxfp4", check=False), 1, "--build", "sparkd image build")
    node.docker("tag", IMAGE, "eugr/spark-vllm:latest")
    harness.run("--solo", "-t", "vllm-node")
    assert node.docker("ps", "--format={{.Image}}").stdout == "vllm-node\n"


@pytest.mark.usefixtures("needs_docker")
def test_the_engine_can_run_as_another_user_while_mods_stay_root(harness):
    add(harness, "executor_config: {user: '1234:56', ulimit: [core=7], labels: [team=a]}\n")
    harness.run(
        "--apply-mod", harness.mod("check", 'test "$(id -u)" = 0; grep -q "core file size *7 " /proc/self/limits')
    )
    assert [rank["uid"] for rank in harness.ranks()] == [1234, 1234]
    assert len(harness.containers("--filter=label=team=a")) == 2


def test_flags_of_the_other_launchers(harness):
    worker = harness.cluster.nodes[1]
    result = harness.run("--solo", "--hosts", worker.name, "--gpu-mem", "0.5", "--nccl-debug", "INFO", "--earlyoom")
    assert "--earlyoom has no effect" in result.stderr
    (rank,) = harness.ranks()
    assert " ".join(rank["argv"]).endswith("--tensor-parallel-size 1 --gpu-memory-utilization 0.5")
    assert rank["environ"]["NCCL_DEBUG"] == "INFO"
    assert json.loads(harness.run("--solo", "--dry-run", "--json").stdout)["ranks"][0]["node"] == worker.name
    harness.sparkd("stop", "demo")
    eventually(lambda: not harness.processes())
