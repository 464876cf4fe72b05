#!/usr/bin/env python3
"""Launch, break and load a cluster for 30 minutes, or as many as the argument says, and watch what it holds."""

import collections
import contextlib
import itertools
import json
import sqlite3
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from pathlib import Path

from lab import IMAGE, Cluster, LabError, Mode, Reply, engine_arguments, fetch, wait_until
from process_usage import megabytes, pid_of
from report import ROOT
from temporary_cluster import temporary_cluster

# A size may grow this much from the third quarter of the run to the last.
MOST_GROWTH = 1.02
# A count may grow this much from the second quarter to the last, since it varies with what is under way.
COUNT_SLACK = 2
# The fake engine itself says this while one of its ranks is dead.
OF_THE_ENGINE = "A rank did not answer"
# The gateway says this in a stream whose engine has died.
OF_A_CUT_STREAM = "engine_lost"
# This is the controller's limit, which half an hour of rounds does not reach.
EVENTS_KEPT = 20000
WHOLE = "A whole reply"
RECIPE = f"container: {IMAGE}\ncommand: vllm serve soak/model --tensor-parallel-size 2\n"


def outcome_of(reply: Reply) -> str:
    """A stream that fails has status 200, and the error as its last event."""
    last = reply.text.strip().rpartition("\n")[2]
    whole = reply.status == 200 and (last == "data: [DONE]" or ("choices" in last and not last.startswith("data:")))
    return WHOLE if whole else f"{reply.status} {last}"


class Soak:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.replies: collections.Counter[str] = collections.Counter()
        recipe = cluster.folder / "soak.yaml"
        recipe.write_text(RECIPE)
        self._launch = [str(recipe), *engine_arguments(cluster.mode, ROOT / "tests/e2e/fake_engine"), "--no-fetch"]
        self._key = json.loads(cluster.sparkd("key", "create", "soak", "--json").stdout)["key"]

    def load(self, done: threading.Event) -> None:
        """Send requests through the gateway, where they wait out the faults."""
        access = self.cluster.web_access()
        for number in itertools.count():
            body = {"model": "soak", "messages": [{"role": "user", "content": "a"}], "stream": number % 2 == 0}
            try:
                url = f"http://{self.cluster.gateway}/v1/chat/completions"
                reply = fetch(url, body, headers={"Authorization": f"Bearer {self._key}"})
            except LabError as error:
                cut = error.__cause__
                reply = Reply(200, cut.partial.decode()) if isinstance(cut, IncompleteRead) else Reply(0, str(error))
            self.replies[outcome_of(reply)] += 1
            if number % 20 == 0:
                fetch(f"http://{access['address']}/metrics", headers={"Authorization": f"Bearer {access['token']}"})
            if done.wait(0.02):
                return

    def _deployment(self) -> dict[str, object]:
        (found,) = (it for it in self.cluster.status()["deployments"] if it["name"] == "soak")
        return dict(found)

    def round(self, number: int) -> None:
        """A new revision, a crash, a start that fails, a job, a reader of the log, and a change to an alias."""
        self.cluster.sparkd("run", *self._launch, "-e", f"ROUND={number}")
        before = self._deployment()
        with contextlib.suppress(LabError):
            fetch(f"{before['endpoint']}/fake/exit?rank={number % 2}&status=1", {"a": 1})
        if not wait_until(
            lambda: (it := self._deployment())["restarts"] != before["restarts"] and it["phase"] == "ready", 120
        ):
            raise LabError(f"it has not recovered:\n{self.cluster.sparkd('status').stdout}")
        self.cluster.sparkd("run", *self._launch, "--name", "broken", "-e", "FAKE_EXIT_AT_START=1:3", check=False)
        self.cluster.sparkd("rm", "broken")
        self.cluster.sparkd("job", "run", *self._launch, "--name", "job", "--", "bash", "-c", "date >$SPARKD_OUTPUT/a")
        self.cluster.sparkd("logs", "soak")
        self.cluster.sparkd("alias", "set", "chat", "soak", "--default", f"seed={number}")

    def age(self) -> None:
        """Fill the database with copies of the events so far, as weeks of use would."""
        self.cluster.controller.stop()
        with contextlib.closing(sqlite3.connect(self.cluster.controller_dir / "sparkd.db")) as database, database:
            events = database.execute("SELECT workload, message FROM events").fetchall()
            copies = itertools.islice(itertools.cycle(events), EVENTS_KEPT - len(events))
            database.executemany("INSERT INTO events (workload, message) VALUES (?, ?)", copies)
        self.cluster.start_controller()
        if not wait_until(lambda: all(it["state"] == "online" for it in self.cluster.status()["nodes"]), 60):
            raise LabError("the agents have not returned to the controller")

    def holdings(self) -> dict[str, float]:
        held = {}
        for name, daemon in (("controller", self.cluster.controller), ("agent", self.cluster.nodes[0].agent)):
            pid = pid_of(daemon)
            held[f"{name}, MB"] = megabytes(pid)["Rss"]
            held[f"{name}, descriptors"] = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            held[f"{name}, threads"] = len(list(Path(f"/proc/{pid}/task").iterdir()))
        held["database, MB"] = sum(it.stat().st_size for it in self.cluster.controller_dir.glob("sparkd.db*")) / 1e6
        return held


def main() -> None:
    samples: list[dict[str, float]] = []
    with temporary_cluster(Mode.ISOLATED) as (cluster, _):
        soak = Soak(cluster)
        soak.round(-1)
        soak.age()
        end = time.monotonic() + 60 * float(sys.argv[1] if sys.argv[1:] else 30)
        done = threading.Event()
        with ThreadPoolExecutor() as pool:
            loader = pool.submit(soak.load, done)
            try:
                while time.monotonic() < end or len(samples) < 4:
                    soak.round(len(samples))
                    samples.append(soak.holdings())
            finally:
                done.set()
            loader.result()
    print(f"{len(samples)} rounds, with these replies:")
    for outcome, count in soak.replies.most_common():
        print(f"{count:8}  {outcome}")
    expected = (WHOLE, OF_THE_ENGINE, OF_A_CUT_STREAM)
    others = sum(count for it, count in soak.replies.items() if not any(sign in it for sign in expected))
    print(f"{others} failures were neither the engine's own answer nor a stream that said why it was cut")
    for what in samples[0]:
        parts = (samples[len(samples) * it // 4 : len(samples) * (it + 1) // 4] for it in range(4))
        quarters = [statistics.median(it[what] for it in part) for part in parts]
        shown = " ".join(f"{it:7.1f}" for it in quarters)
        most = MOST_GROWTH * quarters[2] if what.endswith("MB") else quarters[1] + COUNT_SLACK
        verdict = "level" if quarters[3] <= most else "still growing"
        print(f"{what:24} by quarter {shown}: ratio {quarters[3] / quarters[2]:.2f}, {verdict}")


if __name__ == "__main__":
    main()
