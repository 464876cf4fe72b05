"""What an owner does at the two machines, with the manual's commands."""

import json
import re
import shlex
import time

from harness import FAKE_ENGINE, RECIPE
from lab.image import ENGINE_PREFIX
from lab.vm.network import HOST_ADDRESS

HUB_PORT = 8080
ENGINE = f"-v /home/owner/fake_engine:{ENGINE_PREFIX}/bin:ro"
# Everything takes ten to thirty times as long as on a real machine.
PATIENCE_S = 420


def eventually(condition, timeout_s=PATIENCE_S):
    """Each look takes a second or two of a machine's only processor, so the pauses are long from the start."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(4)


class Owner:
    def __init__(self, pair):
        self.pair, self.head, self.worker = pair, pair.head, pair.worker
        self.key = "none-yet"

    def set_up(self, package):
        self.pair.on_both(lambda it: self.install(it, package))
        self.form_cluster()
        self.sparkd(f"config set hub_mirror http://{HOST_ADDRESS}:{HUB_PORT}")

    def install(self, machine, package):
        machine.put(package)
        return machine.run(f"sudo apt install --yes ./{package.name}")

    def form_cluster(self):
        self.worker.run(self.head.run("sudo sparkd init").stdout)
        self.pair.on_both(lambda it: it.put(FAKE_ENGINE))
        self.head.run(f"echo {shlex.quote(RECIPE)} > demo.yaml")
        self.await_online()

    def cable_and_serve(self):
        self.sparkd("fabric setup --apply")
        self.serve()
        eventually(lambda: self.status()["endpoint"] == f"http://{self.head.address}:8000")
        self.pair.on_both(lambda it: it.run("sync"))

    def serve(self, options="", check=True):
        return self.sparkd(f"run demo.yaml {ENGINE} {options}", check=check)

    def sparkd(self, words, check=True):
        return self.head.run(f"sparkd {words}", check=check, timeout=900)

    def report(self, words):
        return json.loads(self.sparkd(f"{words} --json", check=False).stdout or "{}")

    def status(self, name="demo"):
        return next((it for it in self.report("status").get("deployments", []) if it["name"] == name), {})

    def events(self, *kinds):
        events = map(json.loads, self.sparkd("events --json -n 1000").stdout.splitlines())
        return [it for it in events if it["type"] in kinds]

    def findings(self):
        """The findings of `sparkd doctor` by id, but for the missing GPU and the emulated links' low speed."""
        expected = ("no-gpu", "link-speed")
        return {it["id"]: it for it in self.report("doctor")["findings"] if it["id"] not in expected}

    def metric(self, name, **labels):
        """The sum of the series that match, or None if none does."""
        lines = re.findall(rf"(?m)^{name}(\{{.*\}}) (\S+)$", self.head.run("curl -sf 127.0.0.1:9433/metrics").stdout)
        values = [float(value) for given, value in lines if all(f'{k}="{v}"' in given for k, v in labels.items())]
        return sum(values) if values else None

    def completes(self, url="http://127.0.0.1:8433", machine=None):
        """Whether a completion comes back, by default through the gateway."""
        body = shlex.quote(json.dumps({"model": "fake/model", "prompt": "a"}))
        ask = f"curl -sfm 60 {url}/v1/completions -H content-type:application/json -d {body} --oauth2-bearer {self.key}"
        return "fake completion" in (machine or self.head).run(ask, check=False).stdout

    def engines(self):
        """Names the engine's process on each machine, for as long as it lives."""
        found = self.pair.on_both(lambda it: it.run("ps -o pid=,lstart= $(pgrep -f '[v]llm serve')").stdout)
        assert all("vllm" not in it and it for it in found)
        return found

    def rank_environment(self, rank):
        return dict(it.split("=", 1) for it in self.sparkd(f"exec demo --rank {rank} -- env").stdout.splitlines())

    def await_online(self):
        eventually(lambda: [it["state"] for it in self.report("status").get("nodes", [])] == ["online"] * 2)

    def await_serving(self, restarts):
        def settled():
            status = self.status()
            assert status.get("phase") != "failed", status["reason"]
            return status.get("phase") == "ready" and status["restarts"] >= restarts

        eventually(settled)
        self.await_online()
        assert self.completes()
        assert self.status()["restarts"] == restarts

    def assert_untouched(self, engines):
        self.await_serving(restarts=0)
        assert self.engines() == engines
