"""`sparkd job`."""

import json

import pytest

from harness import Metrics, assert_explains, eventually
from lab import memory_available


def job(harness, script, *options, check=True):
    words = ["job", "run", harness.recipe, *harness.options, "--name", "work", *options, "--", "bash", "-c", script]
    return harness.sparkd(*words, check=check)


def status(harness):
    (found,) = harness.report("job", "list")["jobs"]
    return found


def files(folder):
    return {str(it.relative_to(folder)): it.read_text() for it in folder.rglob("*") if it.is_file()}


def test_every_rank_runs_after_its_mods_and_its_outputs_outlast_the_node(either):
    mod = either.mod("note", "echo the mod ran")
    script = 'mkdir "$SPARKD_OUTPUT/a b" && echo -n "$RANK of $WORLD_SIZE" >"$SPARKD_OUTPUT/a b/c"; echo "said $RANK"'
    shown = job(either, script, "--apply-mod", mod, "--output", either.folder / "out").stdout
    assert shown.index("[rank 1 spark-2] the mod ran") < shown.index("[rank 1 spark-2] said 1")
    outputs = {"rank-0/a b/c": "0 of 2", "rank-1/a b/c": "1 of 2"}
    assert files(either.folder / "out") == outputs
    assert (either.folder / "out").stat().st_mode & 0o022 == 0
    assert (status(either)["phase"], status(either)["exit_status"]) == ("succeeded", 0)
    assert Metrics(either.cluster).value("sparkd_jobs", phase="succeeded") == 1
    assert either.cluster.status()["deployments"] == []
    either.assert_nothing_runs()

    either.cluster.nodes[1].kill_agent()
    either.cluster.kill_controller()
    either.cluster.start_controller()
    either.sparkd("job", "get", "work", cwd=either.folder)
    assert files(either.folder / "work") == outputs
    assert_explains(either.sparkd("job", "get", "work", cwd=either.folder, check=False), 2, "an empty folder")


def test_one_node_needs_no_recipe_and_gets_its_words_as_they_are(either):
    image = ["--image", "sparkd-lab"] if either.docker else []
    words = ["a b", "$HOME", "{model}", "'\"", "-n", "; exit 3"]
    result = either.sparkd("job", "run", *image, *either.options, "--", "printf", r"%s\n", *words)
    assert result.stdout.splitlines() == words


def test_one_ranks_failure_is_the_exit_status_and_ends_the_others(either):
    script = 'if [ $RANK = 1 ]; then echo half >"$SPARKD_OUTPUT/part"; echo it broke; exit 7; fi; sleep 600'
    result = job(either, script, "--output", either.folder / "out", check=False)
    assert_explains(result, 7, "rank 1 on spark-2", "sparkd job logs work")
    assert files(either.folder / "out") == {"rank-1/part": "half\n"}
    assert "it broke" in either.sparkd("job", "logs", "work").stdout
    either.assert_nothing_runs()
    assert either.sparkd("job", "wait", "work", check=False).returncode == 7
    job(either, "true")


def test_a_failed_mod_runs_no_command(harness):
    result = job(
        harness, "echo the command ran", "--apply-mod", harness.mod("bad", "echo no such hunk; false"), check=False
    )
    assert_explains(result, 1, "bad")
    assert "no such hunk" in result.stderr + result.stdout
    assert "the command ran" not in harness.sparkd("job", "logs", "work").stdout


def test_a_job_ends_at_its_timeout_or_when_stopped(either):
    assert job(either, "sleep 600", "--timeout", "1s", check=False).returncode == 124
    job(either, "sleep 600", "-d")
    eventually(lambda: status(either)["phase"] == "running")
    assert_explains(job(either, "true", check=False), 1, "is running")
    assert_explains(either.sparkd("restart", "work", check=False), 2, "is a job")
    either.sparkd("stop", "--all")
    either.assert_nothing_runs()
    assert_explains(either.sparkd("job", "wait", "work", check=False), 1, "was stopped")


def test_a_job_that_ends_while_the_daemons_are_down_keeps_its_result(either):
    job(either, 'echo going; while [ ! -e "$SPARKD_OUTPUT/go" ]; do sleep 0.1; done; exit 5', "--nodes", "1", "-d")
    eventually(lambda: "going" in either.sparkd("job", "logs", "work").stdout)
    node = either.cluster.nodes[0]
    node.kill_agent()
    either.cluster.kill_controller()
    (output,) = node.state_dir.glob("ranks/*/**/output")
    (output / "go").write_text("x")
    eventually(lambda: not either.processes())
    either.cluster.start_controller()
    node.start_agent()
    assert either.sparkd("job", "wait", "work", "--output", either.folder / "out", check=False).returncode == 5
    assert files(either.folder / "out") == {"go": "x"}


@pytest.mark.alone
def test_the_guard_kills_a_job_and_spares_the_model_beside_it(harness):
    floor = f"sparkd.memory_floor={(memory_available() >> 20) - 2000}MB"
    harness.run("--solo", "--node", "spark-1", "-o", floor)
    hog = "python3 -c 'import time; [(bytes(4 << 20) + b\"x\", time.sleep(0.002)) for _ in range(1500)]'; sleep 60"
    assert "the guard has killed" in job(harness, hog, "--node", "spark-1", "-o", floor, check=False).stderr
    assert (harness.status()["restarts"], harness.complete().status) == (0, 200)


def test_links_among_the_outputs_lead_to_no_file_of_the_node(harness):
    private = harness.write("private", "not for the job")
    job(harness, f'ln -s {private} "$SPARKD_OUTPUT/link"; mkfifo "$SPARKD_OUTPUT/pipe"', "--nodes", "1")
    harness.sparkd("job", "get", "work", "--output", harness.folder / "out", check=False)
    assert all(it.is_symlink() for it in harness.folder.glob("out/*"))


def test_outputs_over_the_limit_stay_on_the_node(harness):
    result = job(
        harness,
        'truncate -s 300M "$SPARKD_OUTPUT/big"',
        "--nodes",
        "1",
        "--output",
        harness.folder / "out",
        check=False,
    )
    assert_explains(result, 1, "outputs of rank 0", "mount a folder")
    assert status(harness)["phase"] == "succeeded"


def test_secrets_reach_the_command_and_are_masked(harness):
    job(
        harness,
        'echo "$HF_TOKEN" | tee "$SPARKD_OUTPUT/seen"; : --api-key sk-made-up',
        "-e",
        "HF_TOKEN=hf_made-up",
        "--nodes",
        "1",
        "--output",
        harness.folder / "out",
    )
    assert files(harness.folder / "out") == {"seen": "hf_made-up\n"}
    told = harness.sparkd("job", "logs", "work").stdout + json.dumps(harness.cluster.status())
    assert "***" in told
    assert "made-up" not in told


def test_refusals_speak_of_jobs(harness):
    assert_explains(job(harness, "true", "--nodes", "3", check=False), 1, "the job needs 3 nodes", "--nodes 2")
    assert_explains(harness.sparkd("job", "logs", "work", check=False), 2, "no job `work`", "sparkd job list")


def test_a_job_recipe_runs_its_own_command_against_a_deployment(either):
    either.run("--node", "spark-2", "--solo", "--", "--api-key", "s3cret-key", "--served-model-name", "shown")
    ask = """import os, urllib.request as web
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
print(web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/models", headers=key)).status)"""
    command = (
        'ls "$SPARKD_MODEL_PATH"/config.json >/dev/null && echo "$SPARKD_SERVED_NAME" && python3 -c "$ASK" --model a/b'
    )
    recipe = either.write(
        "j.yaml", f"runtime: generic\ncontainer: sparkd-lab\nsparkd: {{job: true}}\ncommand: {command}\n"
    )
    shown = either.sparkd("job", "run", recipe, *either.options, "-e", f"ASK={ask}", "--against", "demo").stdout
    assert shown.splitlines()[-2:] == ["shown", "200"]
    assert_explains(either.sparkd("run", recipe, *either.options, check=False), 2, "sparkd job run")
    assert_explains(either.sparkd("job", "run", either.recipe, check=False), 2, "no command")
