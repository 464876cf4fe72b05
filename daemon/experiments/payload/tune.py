"""One job of a tuning. Without shard.json, it asks the tuner for its plan. With it, it times the shard's configs.

Kernels run in a process of their own, which is replaced after a hang, a crash or an error that spoils what follows.
The journal has a line before and after each timing, and each is on disk before the next step.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from job import HERE, JobError, output, run_job, say
from tuner import OWN_SCRIPT, SCRIPT, Json, Tuner, choose, find_script

# ITERATIONS and FINAL_ITERATIONS are the tuner's own counts, for its search and for its benchmark.
ITERATIONS = 20
FINAL_ITERATIONS = 100
TRIAL_ITERATIONS = 1
LONGEST_START_S = 900
MOST_TRIALS = 8
TOO_LARGE = "the GPU has too little shared memory for it"

Start = Callable[[], tuple[str, Tuner]]


class ConfigFailed(Exception):
    pass


def last_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:200]


def work(start: Start, pipe: Connection) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        dtype, tuner = start()
    except JobError as failure:
        pipe.send({"failure": failure.args})
        return
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        remedy = f"check that the model is a mixture of experts that the tuner knows, or {OWN_SCRIPT}"
        pipe.send({"failure": (f"vLLM's tuner cannot start: {last_line(error)}", remedy)})
        return
    plan = {it: getattr(tuner, it) for it in ("name", "triton_version", "batch_sizes", "configs")}
    pipe.send({"dtype": dtype, **plan})
    while True:
        task = pipe.recv()
        try:
            pipe.send({"micros": tuner.time(*task)})
        except Exception as error:
            pipe.send({"failure": TOO_LARGE if type(error).__name__ == "OutOfResources" else last_line(error)})


class Timer:
    """Times kernels in a worker process, which is started anew after it has been closed."""

    def __init__(self, start: Start, timeout_s: float) -> None:
        self._start = start
        self._timeout_s = timeout_s
        self.plan = self._spawn()

    def _spawn(self) -> Json:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=work, args=(self._start, theirs))
        self._process.start()
        theirs.close()
        self.alive = True
        reply = self._receive(LONGEST_START_S)
        if isinstance(failure := reply.get("failure"), str):
            failure = (f"vLLM's tuner cannot start: {failure}", "check that the node's GPU works in this image")
        if failure:
            self.close()
            raise JobError(*failure)
        return reply

    def _receive(self, timeout_s: float) -> Json:
        try:
            if self._pipe.poll(timeout_s):
                return dict(self._pipe.recv())
            failure = f"no result in {timeout_s:g} s"
        except (EOFError, OSError):
            self._process.join(5)
            failure = f"its process ended with status {self._process.exitcode}"
        self.close()
        return {"failure": failure}

    def time(self, config: int, batch: int, iterations: int) -> float:
        if not self.alive:
            self._spawn()
        with contextlib.suppress(OSError):
            self._pipe.send((config, batch, iterations))
        reply = self._receive(self._timeout_s)
        if 0 < reply.get("micros", 0) < 1e30:
            return float(reply["micros"])
        raise ConfigFailed(reply.get("failure", "its time is no number"))

    def error_of(self, config: int) -> str:
        """Returns why the config fails at the smallest batch size, or an empty text if it runs."""
        try:
            self.time(config, min(self.plan["batch_sizes"]), TRIAL_ITERATIONS)
        except ConfigFailed as failure:
            self.close()
            return str(failure)
        return ""

    def close(self) -> None:
        """Kills the worker process, and the compilers that it has started."""
        self.alive = False
        if self._process.pid and self._process.exitcode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join(60)
        self._pipe.close()


class Journal:
    def __init__(self) -> None:
        self._file = output("journal").open("a")
        self._written_at = time.monotonic()
        folder = os.open(output(""), os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def write(self, **entry: Any) -> None:
        before, self._written_at = self._written_at, time.monotonic()
        print(json.dumps({**entry, "seconds": round(self._written_at - before, 4)}), file=self._file, flush=True)
        os.fsync(self._file.fileno())


def find_sound_config(timer: Timer) -> int:
    """Returns a config that runs, as proof that the tuner works here before hours are spent on it."""
    count = len(timer.plan["configs"])
    reason = "it has no config"
    for config in range(0, count, max(count // 4 // MOST_TRIALS, 1))[:MOST_TRIALS]:
        if not (reason := timer.error_of(config)):
            return config
    raise JobError(f"vLLM's tuner cannot time a kernel here: {reason}", "it needs a GPU, and Triton in the image")


def time_config(timer: Timer, journal: Journal, task: Json, shard: Json) -> None:
    config = task["config"]
    for batch in task["batches"]:
        journal.write(config=config, batch=batch)
        try:
            micros = timer.time(config, batch, FINAL_ITERATIONS if shard["final"] else ITERATIONS)
        except ConfigFailed as error:
            failure = str(error)
        else:
            journal.write(config=config, batch=batch, micros=micros)
            continue
        # For INT4, small batches go to a kernel that refuses the large tiles which prefill wants.
        if timer.alive and (failure == TOO_LARGE or not timer.error_of(shard["sound"])):
            journal.write(config=config, batch=batch, refusal=failure)
            continue
        # On a GPU that has given up, every config would seem to fail.
        if reason := timer.error_of(shard["sound"]):
            raise JobError(f"a config that ran before fails now: {reason}", "see `sparkd doctor`")
        say(f"config {config} is skipped: {failure}")
        journal.write(config=config, failure=failure)
        return


def time_shard(start: Start, timeout_s: float, shard: Json) -> None:
    journal = Journal()
    with contextlib.closing(Timer(start, timeout_s)) as timer:
        for key in ("name", "triton_version"):
            if timer.plan[key] != shard[key]:
                raise JobError(
                    f"the node would tune for {timer.plan[key]}, and not {shard[key]}",
                    "choose nodes that are alike with --worker",
                )
        for number, task in enumerate(shard["tasks"], 1):
            try:
                time_config(timer, journal, task, shard)
            except (JobError, SystemExit):
                journal.write(config=task["config"], innocent=True)
                raise
            say(f"{number} of {len(shard['tasks'])} configs are done")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--timeout", type=float, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--tp-size", required=True)
    parser.add_argument("--quantization", default="")
    for flag in ("--wanted", "--batch-size"):
        parser.add_argument(flag, action="append", default=[])
    for flag in ("--enable-expert-parallel", "--trust-remote-code"):
        parser.add_argument(flag, dest="switches", action="append_const", const=flag, default=[])
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    arguments = ["--model", options.model, "--tp-size", options.tp_size, *options.switches]
    if options.batch_size:
        arguments += ["--batch-size", *options.batch_size]
    # Thousands of kernels that are each needed once would fill the user's own cache.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["TRITON_CACHE_DIR"]:
        if (HERE / "shard.json").exists():
            shard = json.loads((HERE / "shard.json").read_bytes())
            dtype = shard["dtype"]
            time_shard(lambda: (dtype, Tuner(HERE / SCRIPT, [*arguments, "--dtype", dtype])), options.timeout, shard)
            return
        script = output(SCRIPT)
        script.write_bytes(find_script())
        with contextlib.closing(
            Timer(
                lambda: choose(script, arguments, Path(options.model), options.quantization, options.wanted),
                options.timeout,
            )
        ) as timer:
            output("plan.json").write_text(json.dumps({**timer.plan, "sound": find_sound_config(timer)}))


if __name__ == "__main__":
    run_job(main)
