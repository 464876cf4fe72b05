"""Where a hung or stuck engine stood, and an engine that only seems stuck because it wants a key."""

import os
import signal
import subprocess
import sys

import pytest

from harness import BINARY, NO_RESTARTS, RECIPE, assert_explains, eventually, or_skip
from lab import wait_until
from lab.conda import PYTHONS, conda_environment

# Each thread tells what Python itself knows of its stack, on the line on which it then stays.
PROGRAM = (
    """\
import os, sys, threading, traceback
def tell():
    frames = traceback.extract_stack(sys._getframe(1))[::-1]
    lines = "".join(f"frame {it.filename}:{it.lineno} in {it.name}\\n" for it in frames)
    os.write(1, f"thread\\n{lines}\\n".encode())
never = threading.Lock()
never.acquire()
def größe_测试():
    for _ in [1]:
"""
    + "        # A long way down, so that the line's distance takes several bytes.\n" * 300
    + """\
        tell(); never.acquire()
class Worker(threading.Thread):
    def __init__(self):
        super().__init__(target=lambda: sorted([1], key=lambda _: größe_测试()))
tell(); Worker().start(); never.acquire()
"""
)


@pytest.mark.parametrize("package", [None, *PYTHONS])
def test_each_python_is_read_as_it_reads_itself(package, tmp_path):
    python = or_skip(package, conda_environment, package) / "bin/python" if package else sys.executable
    (tmp_path / "program.py").write_text(PROGRAM)
    with subprocess.Popen([python, tmp_path / "program.py"], stdout=subprocess.PIPE, text=True) as process:
        try:
            told = [line for _ in range(2) for line in iter(process.stdout.readline, "\n")]

            def read():
                argv = [BINARY.with_name("entry"), "stacks", str(process.pid)]
                return subprocess.check_output(argv, text=True).splitlines(keepends=True)[1:]

            if not read() and os.geteuid() != 0:
                pytest.skip("needs the right to read another process's memory")
            wait_until(lambda: read() == told, 10)
            assert read() == told
        finally:
            process.kill()


def test_a_hang_shows_where_each_rank_stood_even_a_frozen_one(either):
    either.run(*NO_RESTARTS, "-o", "sparkd.hang_timeout_s=30")
    os.kill(either.rank_process(1), signal.SIGSTOP)
    eventually(lambda: either.status()["phase"] == "failed" and not either.processes(), 60)
    eventually(lambda: {it["rank"] for it in either.report("why", "demo")["failures"][0]["stacks"]} == {0, 1})
    stacks = either.report("why", "demo")["failures"][0]["stacks"]
    head, worker = (it for it in stacks if it["thread"] == "main thread")
    assert any(it.endswith(" in serve_forever") for it in head["frames"])
    assert any(it.endswith(" in work") for it in worker["frames"]) and "stopped" in worker["process"]
    text = either.sparkd("why", "demo").stdout
    assert f"rank 1, {worker['process']}, main thread\n    {worker['frames'][0]}\n" in text


def test_a_deadline_of_the_recipe_shows_where_each_rank_stood(local):
    local.recipe.write_text(RECIPE + "readiness: {port_timeout_s: 2}\n")
    assert_explains(local.run("-e", "FAKE_START_DELAY=600", check=False), 1, "did not listen")
    stacks = local.report("why", "demo")["failures"][0]["stacks"]
    assert [(it["rank"], it["frames"][0].split()[-1]) for it in stacks] == [(0, "pass_time"), (1, "pass_time")]


def test_an_engine_that_answers_401_wants_a_key_and_is_left_running(local):
    hidden = local.write("key", "sesame-sesame")
    command = f"VLLM_API_KEY=$(cat {hidden}) vllm serve"
    local.recipe.write_text(RECIPE.replace("vllm serve", command) + "readiness: {health_timeout_s: 2}\n")
    assert_explains(local.run("-o", "sparkd.hang_timeout_s=5", check=False), 1, "wants an API key", "--api-key")
    assert not wait_until(lambda: local.status()["reason_code"] != "wants_key", 9)
    told = local.sparkd("why", "demo").stdout
    assert "wants an API key" in told and "--api-key" in told and "stuck" not in told
    local.run("--", "--api-key", "sesame-sesame")
    assert (local.status()["phase"], local.status()["reason"]) == ("ready", "")
