"""Real vLLM behaves in a fast start as in a plain one."""

import json
import re

import pytest

from harness import NO_RESTARTS, ROOT, or_skip
from lab import MODEL, fetch, listen_arguments, vllm_arguments

pytestmark = [pytest.mark.real_engine, pytest.mark.usefixtures("needs_docker")]

KEY = "sesame-sesame-sesame"
# The engine is mounted read-only, so the mod patches a tree of links to it.
PATCH = """\
mkdir -p /patched && cp -rs /opt/engine/lib/python3*/site-packages/vllm /patched/
cp --remove-destination "$(realpath /patched/vllm/{0})" /patched/vllm/{0}
cat >> /patched/vllm/{0} <<'END'
{1}
END
"""
WORKER = """\
import os, sys, vllm.envs
READ, IMPORTED_BY = os.environ.get("READ_AT_IMPORT"), os.getpid()
CPUWorker.seen = lambda self: {
    "read": READ, "secret": os.environ["OWN_TOKEN"], "wrapped": os.environ.get("WRAPPED"),
    "path": list(dict.fromkeys(sys.path)),  # Each import of Ray adds the same folder again.
    "key": {name: repr(it) for name, it in vllm.envs.compile_factors().items()},
    "config": self.vllm_config.model_config.compute_hash(), "forked": IMPORTED_BY != os.getpid()}
"""
WRAPPER = """\
mkdir -p /wrapper && printf '#!/bin/bash\\nexport WRAPPED=yes\\nexec /opt/engine/bin/vllm "$@"\\n' > /wrapper/vllm
chmod +x /wrapper/vllm
"""


@pytest.fixture
def run(harness):
    engine = [*or_skip("vLLM", vllm_arguments, harness.cluster.mode), *listen_arguments(harness.cluster.mode)]
    options = ["--name", "demo", *engine, *NO_RESTARTS, "-e", "PYTHONPATH=/patched"]
    recipe = ROOT / "recipes/cpu/distilgpt2.yaml"
    return lambda *more, **how: harness.sparkd("run", recipe, *options, *more, timeout=900, **how)


def test_a_mod_a_wrapper_a_variable_that_is_read_at_import_and_a_secret(harness, run):
    def start(*more):
        run(*options, *more)
        status, headers = harness.status(), {"Authorization": f"Bearer {KEY}"}
        prompt = {"model": MODEL, "prompt": "One, two,", "temperature": 0}
        assert harness.ask("/v1/completions", prompt).status == 401
        text = json.loads(harness.ask("/v1/completions", prompt, headers=headers).text)["choices"][0]["text"]
        reply = fetch(status["endpoint"] + "/collective_rpc", {"method": "seen"}, headers=headers)
        (seen,) = json.loads(reply.text)["results"]
        return (seen.pop("forked"), status["last_start"]["parked"]), seen | {"text": text}

    mod = harness.mod("patch", PATCH.format("v1/worker/cpu_worker.py", WORKER) + WRAPPER)
    options = ["--apply-mod", mod, "-e", "READ_AT_IMPORT=early", "-e", "VLLM_SERVER_DEV_MODE=1"]
    options += ["-e", f"VLLM_API_KEY={KEY}", "-e", f"OWN_TOKEN={KEY}"]
    wrapped = ("-e", "PATH=/wrapper:/opt/engine/bin:/usr/bin:/bin")

    how, plain = start(*wrapped, "-o", "sparkd.fast_start=false")
    assert (how, plain["read"], plain["secret"], plain["wrapped"]) == ((False, False), "early", KEY, "yes")
    how, seen = start(*wrapped)
    assert how == (True, False)
    assert seen == plain
    how, seen = start()
    assert how == (True, True)
    assert seen == plain | {"wrapped": None}

    assert KEY not in harness.sparkd("logs", "demo").stdout
    for node in harness.cluster.nodes:
        assert not any(KEY.encode() in it.read_bytes() for it in (node.state_dir / "ranks").rglob("*") if it.is_file())


def test_an_import_that_fails(harness, run):
    mod = harness.mod("break", PATCH.format("env_override.py", "raise ImportError('libno.so: no such file')"))

    def failure(*more):
        result = run("--apply-mod", mod, *more, check=False)
        log = re.sub(r"W\d{4} [\d:.]+ \d+", "", harness.sparkd("logs", "demo").stdout)
        return result.returncode, harness.status()["failure"], log.splitlines()

    plain = failure("-o", "sparkd.fast_start=false")
    assert plain[0] == 1 and "libno.so" in plain[2][-1]
    status, fault, log = failure()
    assert (status, fault["cause"], log) == (1, plain[1]["cause"], plain[2][1:])
