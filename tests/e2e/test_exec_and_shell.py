"""`exec`, `shell` and `run --prepare-only`."""

import os

from harness import assert_explains, eventually
from terminal import Terminal


def test_exec_has_the_ranks_variables_and_passes_bytes_and_status(either):
    either.run("-e", "WORD=it's $here")
    script = 'echo "$WORD $VLLM_HOST_IP"; echo apart >&2; exit 7'
    result = either.sparkd("exec", "demo", "--rank", "1", "--", "sh", "-c", script, check=False)
    address = either.ranks()[1]["environ"]["VLLM_HOST_IP"]
    assert (result.returncode, result.stdout, result.stderr) == (7, f"it's $here {address}\n", "apart\n")

    noise = os.urandom(3 << 20)
    assert either.pipe(noise, "exec", "demo", "--", "cat").stdout == noise
    assert either.complete().status == 200


def test_exec_at_a_terminal(either):
    either.run()
    script = """trap 'stty size' WINCH; trap 'exit 9' INT; stty size; read word; echo "<$word>"
        while :; do sleep 0.05; done"""
    with Terminal(either.cluster, "exec", "demo", "--rank", "1", "--", "bash", "-c", script) as terminal:
        terminal.expect("31 97")
        terminal.type("hello\n")
        terminal.expect("<hello>")
        terminal.resize(40, 120)
        terminal.expect("40 120")
        terminal.type("\x03")
        assert terminal.client.wait(30) == 9
    assert either.complete().status == 200


def test_exec_explains_a_wrong_rank_or_name_and_a_stopped_deployment(harness):
    harness.run()
    assert_explains(harness.sparkd("exec", "demo", "--rank", "2", "--", "true", check=False), 2, "rank")
    assert_explains(harness.sparkd("exec", "dmo", "--", "true", check=False), 2, "demo")
    harness.sparkd("stop", "demo")
    assert_explains(harness.sparkd("exec", "demo", "--", "true", check=False), 1, "sparkd shell")


def test_shell_opens_after_a_failed_mod_and_leaves_nothing(either):
    good = either.mod("good", 'echo applied > "$SPARKD_MODS/mark"')
    bad = either.mod("bad", "echo no such patch; exit 3")
    mods = ["--apply-mod", good, "--apply-mod", bad, "-e", "WORD=set"]
    command = ["--", "sh", "-c", 'cat "$SPARKD_MODS/mark"; echo $WORD']
    result = either.sparkd("shell", either.recipe, *either.options, *mods, *command)
    assert result.stdout == "applied\nset\n"
    assert "no such patch" in result.stderr
    eventually(lambda: either.cluster.status()["deployments"] == [] and not either.processes())
    if either.docker:
        eventually(lambda: either.containers("--all") == [])


def test_a_killed_shell_is_cleared_away(harness):
    with Terminal(harness.cluster, "shell", harness.recipe, *harness.options) as terminal:
        terminal.type("echo $((6 * 7))x\n")
        terminal.expect("42x")
        assert harness.processes()
    eventually(lambda: not harness.processes())


def test_prepare_only_never_touches_what_serves(harness):
    harness.run()
    serving = harness.processes()
    result = harness.run("--prepare-only", "--apply-mod", harness.mod("fine", "true"))
    assert "can be prepared on spark-1, spark-2" in result.stdout
    broken = harness.mod("broken", "echo no such patch; exit 3")
    assert_explains(harness.run("--prepare-only", "--apply-mod", broken, check=False), 1, "no such patch")
    eventually(lambda: harness.processes() == serving)
    assert len(harness.report("history", "demo")["revisions"]) == 1
    assert harness.complete().status == 200
