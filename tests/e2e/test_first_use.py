"""A machine with no cluster yet."""

import json
import subprocess
import time

import pytest

from harness import BINARY, FAKE_ENGINE, RECIPE, assert_explains, eventually
from lab import Mode, engine_arguments, fetch, listen_arguments
from lab.commands import NO_FIREWALL, SYSTEM_PATH, run
from mock_hub import FAKE_MODEL, Repository


class Machine:
    def __init__(self, home):
        home.mkdir()
        self.home = home
        self.env = {
            "HOME": str(home),
            "PATH": f"{NO_FIREWALL}:{SYSTEM_PATH}",
            "DOCKER_HOST": f"unix://{home}/no-docker.sock",
        }
        self.daemons = []
        Repository("fake/model", FAKE_MODEL).put_in(home / ".cache/huggingface")

    def sparkd(self, *arguments, check=True):
        return run([BINARY, *arguments], env=self.env, check=check)

    def start(self, role, *arguments):
        argv = [BINARY, role, "--state-dir", self.home / role, *arguments]
        self.daemons.append(subprocess.Popen(argv, env=self.env, stderr=subprocess.DEVNULL))

    def start_controller(self, *arguments):
        self.start("controller", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *arguments)
        eventually(lambda: self.sparkd("status", check=False).returncode == 0)

    def join(self, token):
        return self.sparkd("agent", "--state-dir", self.home / "agent", "--join", token, check=False)


@pytest.fixture
def machine(tmp_path):
    made = []

    def make():
        made.append(Machine(tmp_path / str(len(made))))
        return made[-1]

    yield make
    for it in made:
        it.sparkd("shutdown", check=False)
        for daemon in it.daemons:
            daemon.kill()
            daemon.wait()


@pytest.fixture
def solo(tmp_path):
    recipe = tmp_path / "demo.yaml"
    recipe.write_text(RECIPE)
    return ["run", recipe, "--tp", "1", *engine_arguments(Mode.LOCAL, FAKE_ENGINE), *listen_arguments(Mode.LOCAL)]


def test_run_starts_a_one_node_cluster_which_can_be_ended_and_resumed(machine, solo):
    alone = machine()
    assert_explains(alone.sparkd("status", check=False), 1, "no controller")
    endpoint = json.loads(alone.sparkd(*solo, "--json").stdout)["endpoint"]
    assert fetch(endpoint + "/v1/models").status == 200
    assert [it["state"] for it in json.loads(alone.sparkd("status", "--json").stdout)["nodes"]] == ["online"]

    alone.sparkd("shutdown")
    assert_explains(alone.sparkd("status", check=False), 1, "not running")
    assert endpoint in alone.sparkd("start", "demo").stdout


def test_run_on_a_joined_node_names_the_head(machine, solo):
    head, worker = machine(), machine()
    head.start_controller()
    worker.start("agent", "--join", head.sparkd("token").stdout.strip())
    eventually(lambda: "online" in head.sparkd("status").stdout)
    assert_explains(worker.sparkd(*solo, check=False), 1, "whose head is 127.0.0.1")


def test_a_damaged_or_foreign_token_is_refused(machine):
    head, other = machine(), machine()
    head.start_controller()
    token = head.sparkd("token").stdout.strip()
    assert_explains(machine().join(token[:-1]), 2, "cut short")

    # Another cluster's controller now answers at the token's address.
    port = int(token.removeprefix("sparkd1-")[8:12], 16)
    head.daemons[0].terminate()
    head.daemons[0].wait()
    other.start("controller", "--listen", f"127.0.0.1:{port}", "--http", "127.0.0.1:0")
    eventually(lambda: other.sparkd("status", check=False).returncode == 0)
    assert_explains(machine().join(token), 1, "another cluster's")
    assert json.loads(other.sparkd("status", "--json").stdout)["nodes"] == []


def test_a_certificate_renews_itself_even_after_it_has_expired(machine):
    head, worker = machine(), machine()
    head.start_controller("--certificate-lifetime", "3s")
    worker.start("agent", "--join", head.sparkd("token").stdout.strip())
    eventually(lambda: "online" in head.sparkd("status").stdout)
    seen = set()
    eventually(lambda: seen.add((worker.home / "agent/membership").read_bytes()) or len(seen) > 2)

    worker.daemons[0].kill()
    time.sleep(4)  # The certificate expires meanwhile.
    assert "offline" in head.sparkd("status").stdout
    worker.start("agent")
    eventually(lambda: "online" in head.sparkd("status").stdout)
