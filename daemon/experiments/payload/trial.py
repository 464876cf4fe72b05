"""One trial of an optimization: a warm-up, the timed load, and the quality gate. trial.json says what is wanted."""

import itertools
import json
import os
import statistics
import time
from dataclasses import asdict, dataclass

from ask import Json, Server
from client import Reply, prose, run_clients, send
from job import HERE, JobError, say
from quality import TOOL, Gate, make_questions, reasoning_tokens, tally

TASK = "\n\nExplain these notes to a beginner, in your own words and with new examples. Write at least 2000 words."
MOST_CONVERSATIONS = 8
WARM_UP_TOKENS = 24


@dataclass
class Calibration:
    """What the first trial finds out. The later ones keep to it, so that all of them do the same work."""

    chats: bool
    takes_tools: bool
    reasoning_tokens: int
    letters_per_token: float
    requests: int = 0


def calibrate(server: Server, context_tokens: int) -> Calibration:
    prompt = prose("calibration", min(2000, context_tokens)) + TASK
    reply = send(server, prompt, Reply(), chats=True, max_tokens=16)
    chats = not reply.error
    if not chats:  # A base model has no chat template.
        reply = send(server, prompt, Reply(), chats=False, max_tokens=16)
    if reply.error:
        raise JobError(f"the engine generates no text: {reply.error}", "only a model that generates can be optimized")
    return Calibration(
        chats=chats,
        takes_tools=chats and not send(server, "Hello", Reply(), chats=True, max_tokens=1, tools=[TOOL]).error,
        reasoning_tokens=reasoning_tokens(server, context_tokens) if chats else 0,
        letters_per_token=min(max(len(prompt) / max(reply.prompt_tokens, 1), 2), 5),
    )


class Trial:
    def __init__(self, server: Server, wanted: Json) -> None:
        self.wanted = wanted
        self.servers = [server, *(Server(url, server.name) for url in wanted["other_urls"])]
        known = wanted["calibration"]
        self.known = Calibration(**json.loads(known)) if known else calibrate(server, wanted["context_tokens"])
        self.shapes: list[Json] = wanted["requests"]
        self.replies: list[Reply] = []

    def letters(self, tokens: int) -> int:
        return int(tokens * self.known.letters_per_token)

    def ask(self, client: int, seed: str, shape: Json, reply: Reply) -> None:
        """A client keeps to one replica and one conversation, as it would behind the gateway."""
        replica = client % len(self.servers)
        shared = prose(f"conversation {client % MOST_CONVERSATIONS}", self.letters(shape["shared"]))
        fresh = prose(seed, max(self.letters(shape["prompt"] - shape["shared"]) - len(TASK), 16))
        prompt = shared + fresh + TASK
        # The task is far longer than any limit, so `ignore_eos` only matters to a model that ignores the task.
        send(self.servers[replica], prompt, reply, chats=self.known.chats, max_tokens=shape["reply"], ignore_eos=True)

    def warm_up(self) -> None:
        """Has the engine compile what it compiles late, and read what the conversations have said before."""
        shared = max(it["shared"] for it in self.shapes)
        fresh = min(it["prompt"] - it["shared"] for it in self.shapes)
        shape = {"prompt": shared + fresh, "shared": shared, "reply": WARM_UP_TOKENS}
        until = time.monotonic() + self.wanted["load_seconds"] / 3

        def client(number: int) -> None:
            for turn in itertools.count():
                self.ask(number, f"warm-up {number} {turn}", shape, reply := Reply())
                if reply.error or time.monotonic() >= until:
                    return

        run_clients(self.wanted["concurrency"], client)

    def run_load(self) -> Json:
        concurrency, count, began = self.wanted["concurrency"], self.known.requests, time.monotonic()
        turns = itertools.count()
        limit = count or max(concurrency, 3)

        def is_due(turn: int) -> bool:
            """The first trial goes on for its time, and then until every client could have had as many turns."""
            nonlocal limit
            in_time = time.monotonic() < began + self.wanted["load_seconds"]
            if not count and in_time and not any(it.error for it in self.replies):
                limit = max(limit, (turn // concurrency + 1) * concurrency)
            return turn < limit

        def client(number: int) -> None:
            while is_due(turn := next(turns)):
                self.replies.append(reply := Reply())
                self.ask(number, f"request {turn}", self.shapes[turn % len(self.shapes)], reply)

        def cost() -> float:
            """The seconds by which the tokens are divided."""
            waited = sum(it.seconds for it in self.replies)
            return waited if self.wanted["per_request"] else time.monotonic() - began

        # A trial is given up once it is too late for the least score, even if all its other tokens came at once.
        tokens = sum(self.shapes[turn % len(self.shapes)]["reply"] for turn in range(count))
        finished = run_clients(concurrency, client, lambda: cost() * self.wanted["least_score"] > tokens)
        seconds, spent, generated = time.monotonic() - began, cost(), sum(it.tokens for it in self.replies)
        self.known.requests = count or len(self.replies)
        figures = {"output_throughput": generated / seconds}
        if waits := [it.first_token - it.began for it in self.replies if it.first_token and finished]:
            figures["median_ttft_ms"] = 1000 * statistics.median(waits)
            figures["median_request_ms"] = 1000 * statistics.median(it.seconds for it in self.replies)
        score = generated / spent
        return {"score": score, "dropped": score < self.wanted["least_score"], "figures": figures}

    def run_gate(self) -> list[Json]:
        context, clients = self.wanted["context_tokens"], max(self.wanted["peak_concurrency"], 4)
        long_tokens = min(max(2048, *(it["prompt"] for it in self.shapes)), context // 2)
        prose_tokens = int(min(max(8 * self.wanted["load_seconds"], 64), context // 4))
        questions = make_questions(2 * clients, self.letters(long_tokens), prose_tokens, tools=self.known.takes_tools)
        gate = Gate(self.servers, clients, self.known.chats, self.known.reasoning_tokens)
        checks = gate.check(questions, self.replies)
        self.replies += gate.replies
        return checks


def run_trial(server: Server) -> Json:
    os.environ["no_proxy"] = "*"  # The further replicas are reached directly too.
    trial = Trial(server, json.loads((HERE / "trial.json").read_bytes()))
    say("warming up")
    trial.warm_up()
    say("timing the load")
    report = trial.run_load()
    checks = []
    if trial.wanted["gate"] and not report["dropped"]:
        say("checking the answers")
        checks = trial.run_gate()
    errors = [it.error for it in trial.replies]
    report |= {"checks": [tally("errors", errors), *checks], "calibration": json.dumps(asdict(trial.known))}
    return {"report": report, "errors": list(filter(None, errors)), "notes": []}
