"""Talks to the server: finds its model, and puts the user's own prompts to it, one at a time."""

import functools
import http.client
import json
import os
import unicodedata
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

from job import HERE, JobError, say

Json = dict[str, Any]

REPLY_TIMEOUT_S = 3600
LONGEST_KEPT_ANSWER = 20000


@dataclass
class Server:
    url: str  # The URL ends in /v1.
    name: str  # Requests name the model by this.

    def open(self, path: str, body: Json | None, timeout_s: float) -> http.client.HTTPResponse:
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("OPENAI_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        request = urllib.request.Request(self.url + path, json.dumps(body).encode() if body else None, headers)
        try:
            response: http.client.HTTPResponse = self.opener.open(request, timeout=timeout_s)
        except urllib.error.HTTPError as error:
            raise OSError(f"HTTP {error.code}: {error.read(300).decode(errors='replace')}") from None
        return response

    @functools.cached_property
    def opener(self) -> urllib.request.OpenerDirector:
        return urllib.request.build_opener()

    def call(self, path: str, body: Json | None = None, timeout_s: float = REPLY_TIMEOUT_S) -> Any:
        try:
            with self.open(path, body, timeout_s) as reply:
                return json.load(reply)
        except (http.client.HTTPException, ValueError) as error:
            raise OSError(f"the reply cannot be read: {error!r}") from None

    def only_model(self) -> str:
        try:
            names = [str(it["id"]) for it in self.call("/models", timeout_s=30)["data"]]
        except (OSError, LookupError, TypeError) as error:
            raise JobError(
                f"{self.url}/models gives no list: {error}",
                "check that the node reaches this address; for a key, pass -e OPENAI_API_KEY=KEY",
            ) from None
        if len(names) != 1:
            raise JobError(f"{self.url} serves {', '.join(names) or 'no model'}", "choose with `-- --model NAME`")
        return names[0]


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def without_thinking(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0]


def judge(reply: Json, details: list[list[str]]) -> Json:
    """Looks for each detail in the reply's answer. The reasoning that leads to the answer does not count."""
    message = reply["choices"][0]["message"]
    text = message.get("content") or ""
    answer = without_thinking(text)
    reasoned = bool(message.get("reasoning") or message.get("reasoning_content")) or answer != text
    return {
        "answer": answer[:LONGEST_KEPT_ANSWER],
        "found": [any(plain(wording) in plain(answer) for wording in detail) for detail in details],
        "only_reasoning": reasoned and not answer.strip(),
    }


def ask_prompts(server: Server, repeats: int) -> Json:
    wanted = json.loads((HERE / "prompts.json").read_bytes())
    report = []
    errors = []
    for prompt in wanted["prompts"]:
        say(f"asking {prompt['name']} {repeats} times")
        body = {**wanted["request"], "model": server.name, "messages": prompt["messages"], "stream": False}
        answers: list[Json] = []
        for _ in range(repeats):
            try:
                answers.append(judge(server.call("/chat/completions", body), prompt["details"]))
            except (OSError, LookupError, TypeError, AttributeError) as error:
                errors.append(f"{prompt['name']}: {error}")
                answers.append({"error": str(error)})
        report.append({"name": prompt["name"], "details": prompt["details"], "answers": answers})
    return {"report": report, "errors": errors, "notes": []}
