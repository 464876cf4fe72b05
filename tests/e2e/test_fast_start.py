"""Fast starts, with a stand-in that imports and spawns as vLLM does. test_real_fast_start.py has vLLM itself."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

import python_engine
from harness import NO_RESTARTS, RECIPE, Metrics, eventually, process_file
from mock_hub import Repository
from python_engine import processes_of

PLAIN = ("-o", "sparkd.fast_start=false")
ONE_NODE = ("--tp", "1")
# Only these differ between any two starts.
INCIDENTAL = ("pid", "imported_by")
# These keep caches, or save the children an import. `plan` shows them.
PLANNED = ("TORCHINDUCTOR_CACHE_DIR", "CUTE_DSL_CACHE_DIR", "TORCHINDUCTOR_CPP_DYNAMIC_THREADS")
IS_FORKED = "os.getpid() != vllm.IMPORTED_BY"
ASKS_NVML = "import ctypes; assert ctypes.CDLL('{}/libcuda.so.1').nvmlInit_v2() == 0"


@pytest.fixture
def engine(harness):
    harness.engine = python_engine.install(harness)
    return harness


def start_notes(harness):
    return [it["value"] for it in harness.status()["choices"] if it["subject"] == "start"]


def imports_of(harness, rank=0):
    return len({it["imported_by"] for it in processes_of(harness, rank).values()})


def await_standby(harness):
    eventually(lambda: (harness.status()["standby"] or {}).get("parked"))


def with_command(harness, before="", program="vllm serve"):
    harness.write("demo.yaml", RECIPE.replace("  vllm serve", f"  {before}\n  {program}"))


def comparable(seen):
    own = ("HOSTNAME", "SPARKD_DIR", "SPARKD_MODS", "PWD", *PLANNED)
    environ = {name: value for name, value in seen["environ"].items() if name not in own}
    argv = [it for it in seen["argv"] if it not in ("--safetensors-load-strategy", "eager")]
    kept = {name: value for name, value in seen.items() if name not in INCIDENTAL}
    return kept | {"environ": environ, "argv": argv, "cwd": Path(seen["cwd"]).name}


def test_the_engine_and_its_children_see_what_they_see_in_a_plain_start(either):
    python_engine.install(either)
    options = ("-e", "READ_AT_IMPORT=a b", "-e", "SOME_TOKEN=sesame-sesame", *NO_RESTARTS)
    either.run(*options, *PLAIN)
    plain = processes_of(either)
    assert (imports_of(either), start_notes(either), either.status()["last_start"]["fast"]) == (3, [], False)

    either.run(*options)
    assert start_notes(either) == ["fast start, parked"]
    assert [imports_of(either, rank) for rank in (0, 1)] == [1, 1]
    for role, seen in processes_of(either).items():
        assert comparable(seen) == comparable(plain[role])
    assert either.sparkd("logs", "demo").stdout.count("the engine is imported") == 2
    assert either.complete().status == 200
    either.sparkd("stop", "demo")
    either.assert_nothing_runs()


def test_the_phases_of_each_rank_add_up_and_are_stored_with_the_revision(engine):
    # The load outlasts the time that a busy agent takes to report a line of the log.
    slow = ("-e", "AT_IMPORT=__import__('time').sleep(1.5)", "-e", "FAKE_START_DELAY=3")
    engine.run("--apply-mod", engine.mod("slow", "sleep 1"), *slow)
    status = engine.status()
    for seconds in (status["startup_seconds"], *status["last_start"]["rank_seconds"]):
        assert sum(seconds.values()) == pytest.approx(status["last_start_seconds"])
        assert seconds["mods"] > 0.9 and seconds["imports"] >= 1.4 and seconds["weights"] >= 2.4
    assert engine.report("history", "demo")["revisions"][0]["startup_seconds"] == status["startup_seconds"]
    assert "the slowest" in engine.sparkd("status", "demo").stdout
    seconds = Metrics(engine.cluster).value("sparkd_deployment_last_start_phase_seconds", rank="1", phase="mods")
    assert seconds == status["last_start"]["rank_seconds"][1]["mods"]

    shown = engine.run(*slow, "-e", "FAKE_START_DELAY=4", "-e", "FAKE_START_WORK=bar").stderr
    assert "now: weights" in shown and "%" in shown


@pytest.mark.parametrize(
    ("before", "why"),
    [
        ("export READ_AT_IMPORT=late", "$READ_AT_IMPORT is not as it was"),
        ("ulimit -n 999", "a limit is not as it was"),
        ("cd /tmp", "the working folder is not as it was"),
        ("echo 'PATCHED = True' >> $LIB/vllm/__init__.py", "vllm/__init__.py has changed since it was imported"),
    ],
)
def test_shell_text_that_changes_what_was_parked_has_the_engine_imported_anew(local, before, why):
    folder = python_engine.install(local)
    local.run(*ONE_NODE)
    with_command(local, before)
    local.run(*ONE_NODE, "-e", f"LIB={folder}/lib")
    (note,) = start_notes(local)
    assert note.startswith("fast start, imported at the release") and why in note
    for seen in processes_of(local).values():
        assert "late" in before if seen["read_at_import"] else "late" not in before
        assert (seen["files"][0] == 999, seen["cwd"] == "/tmp") == ("ulimit" in before, "cd" in before)
        assert seen["patched"] == ("PATCHED" in before)
    assert imports_of(local) == 1


def test_a_wrapper_in_python_runs_before_any_import(engine):
    wrapper = python_engine.SCRIPT.replace("import sys", "import os, sys\nos.environ['READ_AT_IMPORT'] = 'wrapped'")
    engine.write("engine/vllm", wrapper)
    engine.run(*ONE_NODE)
    assert [it["read_at_import"] for it in processes_of(engine).values()] == ["wrapped"] * 3
    assert engine.status()["standby"] is None


def test_an_engine_that_runs_as_another_user_or_as_a_module_is_parked_too(engine, needs_docker):
    engine.folder.chmod(0o755)
    with_command(engine, program="python3 -m vllm.entrypoints.cli.main serve")
    main = "engine/lib/vllm/entrypoints/cli/main.py"
    engine.write(main, python_engine.MAIN + "if __name__ == '__main__':\n    main()\n")
    engine.write("demo.yaml", engine.recipe.read_text() + "executor_config: {user: '1234'}\n")
    engine.run(*ONE_NODE, *PLAIN)
    engine.run(*ONE_NODE)
    assert (start_notes(engine), imports_of(engine)) == (["fast start, parked"], 1)
    assert {it["uid"] for it in processes_of(engine).values()} == {1234}


def test_a_child_imports_by_itself_if_the_engine_changes_a_variable_that_the_import_has_read(engine):
    engine.run(*ONE_NODE, "-e", "BEFORE_CORE=os.environ['READ_AT_IMPORT'] = 'changed'")
    assert [it["read_at_import"] for it in processes_of(engine).values()] == [None, "changed", "changed"]
    engine.run(*ONE_NODE, "-e", "BEFORE_CORE=os.environ['UNREAD'] = 'x'; resource.setrlimit(7, (777, 777))")
    worker = processes_of(engine)["worker"]
    assert (imports_of(engine), worker["environ"]["UNREAD"], worker["files"]) == (1, "x", [777, 777])


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import ctypes; ctypes.CDLL('{}/libcuda.so.1').cuInit(0)", "initialises CUDA"),
        ("import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()", "a thread"),
        ("import socket; pair = socket.socketpair()", "keeps a socket"),
        ("os.pipe()", "a pipe"),
        (ASKS_NVML + "; os.pipe()", "a pipe"),
    ],
)
def test_a_process_that_is_unsafe_to_fork_is_not_forked_and_that_is_remembered(engine, code, why):
    option = ("-e", "AT_IMPORT=" + code.format(engine.engine))
    engine.run(*ONE_NODE, *option)
    assert imports_of(engine) == 3
    assert why in engine.status()["last_start"]["plain_reason"]
    assert why in engine.sparkd("restart", "demo").stderr
    assert start_notes(engine) == []


def test_several_children_keep_their_descriptors_after_the_spares_have_gone(engine):
    before = "pair = [spawn(patient) for _ in 'ab']; time.sleep(7); assert all(it.is_alive() for it in pair)"
    engine.run(*ONE_NODE, "-e", f"BEFORE_CORE={before}")
    assert engine.events("plain-start") == []


def test_a_driver_that_only_nvml_has_used_does_not_prevent_a_fork(engine):
    engine.run(*ONE_NODE, "-e", "AT_IMPORT=" + ASKS_NVML.format(engine.engine))
    assert imports_of(engine) == 1


def test_a_failed_fast_start_is_followed_by_a_plain_one_at_no_charge_and_is_remembered(engine):
    options = ("-e", f"IN_WORKER={IS_FORKED} and os._exit(9)", *NO_RESTARTS)
    assert "The fast start has failed" in engine.run(*options).stderr
    status = engine.status()
    assert (status["phase"], status["restarts"], imports_of(engine)) == ("ready", 0, 3)
    assert (len(engine.events("plain-start")), engine.events("failed")) == (1, [])
    assert "EOFError" in engine.sparkd("logs", "demo", "--failed").stdout

    assert "a fast start has failed with this image" in engine.run(*options, "-e", "OTHER=1").stderr
    assert "has failed with this image" in engine.sparkd("plan", engine.recipe, *engine.options).stdout
    assert len(engine.events("plain-start")) == 1
    engine.run("-o", "sparkd.fast_start=true")
    engine.run()
    assert imports_of(engine) == 1


def test_a_fast_start_that_hangs_is_given_up(engine):
    hang = ("-e", f"IN_WORKER={IS_FORKED} and time.sleep(999)")
    engine.run(*ONE_NODE, *hang, "-o", "sparkd.hang_timeout_s=30")
    assert "stalled" in engine.status()["last_start"]["plain_reason"]
    stacks = [it for it in engine.report("why", "demo")["failures"][0]["stacks"] if it["thread"] == "main thread"]
    roles = [[frame.split()[-1] for frame in it["frames"] if "/cli/main.py" in frame] for it in stacks]
    assert roles == [["worker"], ["spawn", "core"], ["spawn", "main"]]
    engine.run(*ONE_NODE, *hang, "-o", "sparkd.fast_start=true")
    assert "twice" in engine.status()["last_start"]["plain_reason"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-e", "AT_IMPORT=raise ImportError('no such kernel')"), "ImportError: no such kernel"),
        (("-e", "BEFORE_CORE=sys.exit(7)"), "status 7"),
        (("-e", "BEFORE_CORE=os.kill(os.getpid(), signal.SIGUSR1)"), "SIGUSR1"),
    ],
)
def test_a_start_that_fails_either_way_ends_as_a_plain_one_and_blames_no_image(engine, options, words):
    engine.run(*ONE_NODE)
    result = engine.run(*ONE_NODE, *options, check=False)
    assert result.returncode == 1 and words in result.stderr
    fast, plain = reversed(engine.report("why", "demo")["failures"])
    assert fast["cause"] == plain["cause"]
    engine.run(*ONE_NODE)
    assert imports_of(engine) == 1


def test_a_stop_reaches_the_parked_engine_as_a_signal(engine):
    engine.run(*ONE_NODE)
    handler = "signal.signal(15, lambda *_: sys.exit('stopped kindly')); signal.signal = lambda *_: None"
    engine.run(*ONE_NODE, "-e", f"BEFORE_CORE={handler}")
    assert start_notes(engine) == ["fast start, parked"]
    engine.sparkd("stop", "demo")
    assert "stopped kindly" in engine.sparkd("logs", "demo").stdout


@pytest.mark.usefixtures("needs_docker")
def test_a_standby_takes_over_after_a_crash_and_its_mods_do_not_run_again(engine):
    runs = engine.write("runs/count", "")
    engine.run("-v", f"{runs.parent}:/runs", "--apply-mod", engine.mod("count", "echo ran >> /runs/count"))
    for count in (1, 2):
        await_standby(engine)
        assert len(engine.containers()) == 4
        engine.ask("/fake/exit?rank=1&status=3", {})
        assert "status 3" in engine.await_restart(count)["cause"]
        assert start_notes(engine) == ["fast start, parked"]
        assert "SEEN" in engine.sparkd("logs", "demo", "--failed").stdout
    await_standby(engine)
    engine.cluster.kill_controller()
    engine.cluster.nodes[1].kill_agent()
    engine.cluster.start_controller()
    engine.cluster.nodes[1].start_agent()
    engine.sparkd("restart", "demo")
    assert engine.status()["last_start"]["parked"]
    assert runs.read_text().count("ran") == 4
    engine.sparkd("stop", "demo")
    engine.assert_nothing_runs()
    engine.sparkd("rm", "demo")
    assert engine.containers("--all") == []


@pytest.mark.usefixtures("needs_docker")
def test_a_request_wakes_an_on_demand_model_from_its_standby(engine, gateway):
    engine.run(*ONE_NODE, "-o", "sparkd.on_demand=true", "-o", "sparkd.idle_timeout_s=2")
    assert gateway.chat().status == 200
    engine.await_phase("stopped")
    await_standby(engine)
    assert gateway.chat().status == 200
    assert engine.status()["last_start"]["parked"]


@pytest.mark.usefixtures("needs_docker")
def test_a_restart_gets_a_mounted_file_that_was_saved_anew_after_the_standby_began(engine):
    template = engine.write("chat.jinja", "old")
    engine.run("-v", f"{template}:/chat.jinja", "-e", "FAKE_READ=/chat.jinja")
    await_standby(engine)
    engine.write("saved", "new").rename(template)
    engine.sparkd("restart", "demo")
    assert [list(it["files"].values()) for it in engine.ranks()] == [["new"], ["new"]]
    assert (imports_of(engine), engine.events("plain-start")) == (1, [])


def parked_processes(harness):
    def is_parked(pid):
        return b'"channel"' in process_file(pid, "cmdline")

    return set(filter(is_parked, harness.processes()))


@pytest.mark.usefixtures("needs_docker")
def test_a_standby_goes_when_memory_is_short_and_a_killed_one_does_no_harm(engine):
    with engine.memory_of_its_own(64 << 10):
        engine.run(*ONE_NODE, "--node", "spark-1")
        await_standby(engine)
        engine.set_memory(64 << 10, 3 << 10)
        eventually(lambda: len(engine.containers("--all")) == 1)
        engine.run(*ONE_NODE, "--node", "spark-1", "-e", "OTHER=1")
        assert start_notes(engine) == ["fast start, imported at the release, since nothing was parked"]

        engine.set_memory(64 << 10, 64 << 10)
        await_standby(engine)
        os.kill(*parked_processes(engine), signal.SIGKILL)
        eventually(lambda: engine.status()["standby"] is None)
        assert (engine.complete().status, engine.status()["restarts"]) == (200, 0)


@pytest.mark.usefixtures("needs_docker")
def test_the_guard_kills_a_parked_process_before_any_rank(engine):
    with engine.memory_of_its_own(64 << 10):
        engine.run(*ONE_NODE, "--node", "spark-1")
        await_standby(engine)
        time.sleep(1.5)  # The agent looks for the parked process once a second, and then tells the guard.
        engine.cluster.kill_controller()
        engine.set_memory(64 << 10, 400)
        eventually(lambda: not parked_processes(engine))
        engine.set_memory(64 << 10, 64 << 10)
        engine.cluster.start_controller()
        eventually(lambda: engine.status()["standby"] is None)
        assert (engine.complete().status, engine.status()["restarts"]) == (200, 0)


def test_a_restart_reads_none_of_the_models_files(engine, tmp_path):
    def bytes_read():
        return int(Path(f"/proc/{engine.cluster.nodes[0].agent.process.pid}/io").read_text().split()[1])

    size = 64 << 20
    Repository("fake/large", {"config.json": b"{}", "model.safetensors": os.urandom(size)}).put_in(tmp_path / "cache")
    engine.write("demo.yaml", RECIPE + f"cluster_config: {{remote_cache_dir: {tmp_path}/cache}}\n")
    options = (*ONE_NODE, "--node", "spark-1", "-o", "model=fake/large")
    before = bytes_read()
    engine.run(*options, *NO_RESTARTS)
    checked = bytes_read()
    engine.sparkd("restart", "demo")
    engine.run(*options, "-e", "OTHER=1")
    assert (checked - before) // size == 1
    assert bytes_read() - checked < size / 4


def test_the_loader_is_chosen_once_shown_by_plan_and_dropped_if_it_fails(engine):
    def planned(*options):
        return json.loads(engine.sparkd("plan", engine.recipe, "--json", *engine.options, *options).stdout)

    def strategies():
        return [" ".join(it["argv"]).count("--safetensors-load-strategy eager") for it in engine.ranks()]

    assert "chosen at the first start" in engine.sparkd("plan", engine.recipe, *engine.options).stdout
    engine.run()
    assert strategies() == [1, 1]
    assert (
        planned()["loader"] == engine.status()["loader"] == engine.report("history", "demo")["revisions"][0]["loader"]
    )
    assert all("strategy eager" in it["command"] for it in planned("-e", "OTHER=1")["ranks"])
    for options in (PLAIN, ("--", "--load-format", "safetensors")):
        assert planned(*options)["loader"] is None

    breaks = "BEFORE_CORE='eager' in sys.argv and (print('Starting to load model'), sys.exit(1))"
    engine.run("-e", breaks)
    assert (strategies(), engine.status()["loader"]["name"]) == ([0, 0], None)
    engine.run("-e", breaks, "-e", "OTHER=1")
    assert (strategies(), imports_of(engine), len(engine.events("plain-start"))) == ([0, 0], 1, 1)
