"""Sends a trial's requests: natural text to ask about, one timed reply, and many clients at once."""

import functools
import http.client
import importlib
import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ask import Json, Server

SILENCE_TIMEOUT_S = 1800


@functools.cache
def paragraphs() -> list[str]:
    """Python's own manual is in every image. Repeated or random words would make speculation seem better or worse."""
    pieces = (
        it for topic in importlib.import_module("pydoc_data.topics").topics.values() for it in topic.split("\n\n")
    )
    return sorted(
        {" ".join(it.split()) for it in pieces if len(it) > 150 and sum(map(str.isalpha, it)) > 0.75 * len(it)}
    )


def prose(seed: str, letters: int) -> str:
    """Returns text whose beginning depends only on the seed, and is like that of no other seed."""
    chance = random.Random(seed)
    text = f"Notes {chance.getrandbits(24):06x}."
    while len(text) < letters:
        for paragraph in chance.sample(paragraphs(), len(paragraphs())):
            text += "\n\n" + paragraph
            if len(text) >= letters:
                break
    return text[:letters]


@dataclass
class Reply:
    """A reply, as far as it has come."""

    began: float = field(default_factory=time.monotonic)
    first_token: float | None = None
    ended: float | None = None
    text: str = ""
    reasoning: str = ""
    calls: dict[int, list[str]] = field(default_factory=dict)  # Each call's name and arguments.
    prompt_tokens: int = 0
    tokens: int = 0
    error: str = ""

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.began

    def take(self, event: Json) -> None:
        """Takes an event of a stream, or a whole reply."""
        if event.get("error"):
            raise OSError(json.dumps(event["error"])[:300])
        for choice in event.get("choices") or []:
            part = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            reasoning = part.get("reasoning") or part.get("reasoning_content") or ""
            self.text += part.get("content") or ""
            self.reasoning += reasoning
            for number, call in enumerate(part.get("tool_calls") or []):
                whole = self.calls.setdefault(call.get("index", number), ["", ""])
                whole[0] += call.get("function", {}).get("name") or ""
                whole[1] += call.get("function", {}).get("arguments") or ""
            if part.get("content") or reasoning or part.get("tool_calls"):
                self.first_token = self.first_token or time.monotonic()
                self.tokens += 1
        if usage := event.get("usage"):
            self.prompt_tokens, self.tokens = usage["prompt_tokens"], usage["completion_tokens"]


def events_of(response: http.client.HTTPResponse) -> Iterator[Json]:
    for line in response:
        if line.startswith(b"data:"):
            if line[5:].strip() == b"[DONE]":
                return
            yield json.loads(line[5:])
    raise OSError("the stream was cut off")


def send(server: Server, prompt: str, reply: Reply, *, chats: bool, stream: bool = True, **fields: object) -> Reply:
    """Fills the reply in as it arrives. A failure is noted in it."""
    body: Json = {"model": server.name, "stream": stream, **fields}
    body["messages" if chats else "prompt"] = [{"role": "user", "content": prompt}] if chats else prompt
    if stream:
        body["stream_options"] = {"include_usage": True}
    try:
        with server.open("/chat/completions" if chats else "/completions", body, SILENCE_TIMEOUT_S) as response:
            for event in events_of(response) if stream else [json.load(response)]:
                reply.take(event)
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
        reply.error = str(error) or repr(error)
    reply.ended = time.monotonic()
    return reply


def run_clients(count: int, client: Callable[[int], object], gives_up: Callable[[], bool] = lambda: False) -> bool:
    """Runs that many clients side by side. Returns False if it has given up on them; they end with the process."""
    threads = [threading.Thread(target=client, args=(number,), daemon=True) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(0.2)
            if thread.is_alive() and gives_up():
                return False
    return True
