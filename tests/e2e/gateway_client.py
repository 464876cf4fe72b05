"""A client of a lab's gateway, with a key of its own."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import Metrics, eventually, or_skip
from lab.commands import run
from lab.vllm import vllm_environment


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        return [json.loads(it[6:]) for it in self.text.splitlines() if it.startswith("data: {")]

    @property
    def is_whole_stream(self):
        return self.status == 200 and self.text.endswith("data: [DONE]\n\n")


class Gateway:
    def __init__(self, cluster, name="tester"):
        self.cluster = cluster
        self.name = name
        self.address = cluster.gateway
        self.key = cluster.sparkd("key", "create", name).stdout.strip()

    def open(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.address, timeout=120)
        headers = {"Authorization": f"Bearer {self.key}"} if headers is None else headers
        data = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, {"Connection": "close", **headers})
        return connection.getresponse()

    def ask(self, path, body=None, headers=None):
        with self.open(path, body, headers) as response:
            return Answer(response.status, response.headers, response.read().decode())

    def chat(self, model="demo", **parameters):
        return self.ask("/v1/chat/completions", {"model": model, "messages": [], **parameters})

    def begin_stream(self, model="demo", **parameters):
        """Opens a streamed chat, and returns it once its first event has come."""
        response = self.open("/v1/chat/completions", {"model": model, "stream": True, **parameters})
        assert response.readline().startswith(b"data: {")
        return response

    def models(self):
        return {it["id"]: it["state"] for it in self.ask("/v1/models").json["data"]}

    def metric(self, name, **labels):
        return Metrics(self.cluster).value(f"sparkd_gateway_{name}", **labels)

    def use_real_clients(self, check):
        python = or_skip("the clients", vllm_environment) / "bin/python"
        run(
            [python, Path(__file__).with_name("real_clients.py"), self.cluster.gateway, self.key, check],
            env={},
            timeout=300,
        )

    @contextlib.contextmanager
    def under_load(self, *models, may_fail=False):
        """Runs two clients for each model, which stream without a pause. Yields the growing list of their answers."""
        answers, done = [], threading.Event()

        def load(model):
            while not done.is_set():
                answers.append(self.chat(model, stream=True, max_tokens=8, fake_pause_s=0.03))

        with ThreadPoolExecutor(2 * len(models)) as pool:
            clients = [pool.submit(load, it) for it in 2 * models]
            try:
                eventually(lambda: answers)
                yield answers
            finally:
                done.set()
            for client in clients:
                client.result()
        assert [it for it in answers if not it.is_whole_stream and (it.status == 200 or not may_fail)] == []


def marks(answers):
    """Returns the FAKE_MARK of the engine that gave each answer."""
    return [it.events[0].get("fake_mark") for it in answers if it.events]
