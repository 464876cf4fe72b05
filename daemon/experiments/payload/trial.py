"""One trial of an optimization: a warm-up, the timed load, and the quality gate. trial.json says what is wanted."""

import itertools
import json
import math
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
GATE_TOKENS = 1500


@dataclass
class Calibration:
    """What the first trial finds out. The later ones keep to it, so that all of them do the same work."""

    chats: bool
    takes_tools: bool
    reasoning_tokens: int
    letters_per_token: float
    scale: float  # Below 1 where the engine is too slow for whole requests within the budget.
    requests: int = 0


def decode_rate(server: Server, clients: int, *, chats: bool) -> float:
    """Returns the tokens a second that so many clients get together."""
    replies = [Reply() for _ in range(clients)]
    run_clients(clients, lambda it: send(server, f"{it}.", replies[it], chats=chats, max_tokens=8, ignore_eos=True))
    return max(sum(it.tokens for it in replies), 1) / max(it.seconds for it in replies)


def calibrate(server: Server, wanted: Json) -> Calibration:
    context, clients, allowed_s = wanted["context_tokens"], wanted["concurrency"], wanted["job_seconds"]
    chats = not send(server, "Hello", Reply(), chats=True, max_tokens=1).error  # A base model has no chat template.
    for turn in range(2):  # The first requests after a start are slow.
        prompt = prose(f"calibration {turn}", min(2000, context)) + TASK
        reply = send(server, prompt, Reply(), chats=chats, max_tokens=1)
        if reply.error:
            raise JobError(f"the engine generates no text: {reply.error}", "optimize a model that generates")
        rate = decode_rate(server, clients, chats=chats)
    prompt_tokens = reply.prompt_tokens or len(prompt) / 4
    shape = wanted["requests"][0]
    reading = min(clients, MOST_CONVERSATIONS) * shape["shared"] + 2 * clients * (shape["prompt"] - shape["shared"])
    reading += 2 * long_prompt_tokens(wanted)
    needed_s = reading * reply.seconds / prompt_tokens + (max(clients, 3) * shape["reply"] + GATE_TOKENS) / rate
    return Calibration(
        chats=chats,
        takes_tools=chats and not send(server, "Hello", Reply(), chats=True, max_tokens=1, tools=[TOOL]).error,
        reasoning_tokens=reasoning_tokens(server, context, int(rate * allowed_s / 10)) if chats else 0,
        letters_per_token=min(max(len(prompt) / prompt_tokens, 2), 5),
        scale=min(max(allowed_s / needed_s, 0.1), 1),
    )


def long_prompt_tokens(wanted: Json) -> int:
    return int(min(max(2048, *(it["prompt"] for it in wanted["requests"])), wanted["context_tokens"] // 2))


class Trial:
    def __init__(self, server: Server, wanted: Json) -> None:
        self.wanted = wanted
        self.servers = [server, *(Server(url, server.name) for url in wanted["other_urls"])]
        known = wanted["calibration"]
        self.known = Calibration(**json.loads(known)) if known else calibrate(server, wanted)
        self.shapes = [{key: math.ceil(it[key] * self.known.scale) for key in it} for it in wanted["requests"]]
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
        shape = {"prompt": shared + fresh, "shared": shared, "reply": min(WARM_UP_TOKENS, self.shapes[0]["reply"])}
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
        long_letters = self.letters(int(long_prompt_tokens(self.wanted) * self.known.scale))
        prose_tokens = int(min(max(8 * self.wanted["load_seconds"] * self.known.scale, 32), context // 4))
        count = max(round(12 * self.known.scale), 4)
        questions = make_questions(2 * clients, count, long_letters, prose_tokens, tools=self.known.takes_tools)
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
    notes = [f"to fit the budget, the requests were cut to {trial.known.scale:.0%} of their length"]
    errors = [it.error for it in trial.replies]
    report |= {"checks": [tally("errors", errors), *checks], "calibration": json.dumps(asdict(trial.known))}
    return {"report": report, "errors": list(filter(None, errors)), "notes": notes if trial.known.scale < 1 else []}
