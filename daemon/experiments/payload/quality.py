"""The questions of the quality gate. This only counts failures; the controller compares the counts."""

import itertools
import json
import random
import re
import string
from collections.abc import Callable
from dataclasses import dataclass, field

from ask import Json, Server, without_thinking
from client import Reply, prose, run_clients, send

TOOL = {
    "type": "function",
    "function": {
        "name": "move_file",
        "description": "Moves a file.",
        "parameters": {
            "type": "object",
            "properties": {"source": {"type": "string"}, "destination": {"type": "string"}},
            "required": ["source", "destination"],
        },
    },
}
SUBJECTS = ("how a bicycle's gears work", "why the sea is salty", "how bread rises", "what a library does")
MOST_REASONING_TOKENS = 2048
MOST_LONG_PROMPTS = 8
SPECIAL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]{1,40}>|<[^<>\s]{1,40}\|>|</?(?:s|eos|bos|pad|unk)>|\[/?INST]")
REPETITION = re.compile(r"(.{1,120}?)\1{3,}", re.DOTALL)


@dataclass
class Question:
    prompt: str
    fields: Json
    # By the check's name: says what is wrong with a reply, or nothing.
    judges: dict[str, Callable[[Reply], str]] = field(default_factory=dict)


def identifier(chance: random.Random) -> str:
    return "_".join("".join(chance.choices(string.ascii_lowercase + string.digits, k=4)) for _ in range(3))


def expecting(wanted: str) -> Callable[[Reply], str]:
    def judge(reply: Reply) -> str:
        answer = without_thinking(reply.text)
        return "" if wanted in answer else f"{wanted} was wanted, and the answer was {answer.strip()[:80]!r}"

    return judge


def arguments_in(reply: Reply) -> Json | None:
    """Returns the arguments of the reply's one call of the tool, if it has such a call."""
    try:
        ((name, text),) = reply.calls.values()
        arguments = json.loads(text)
    except ValueError:
        return None
    return arguments if name == "move_file" and isinstance(arguments, dict) else None


def tool_question(chance: random.Random, *, stream: bool) -> Question:
    # The second path repeats most of the first, which is where speculation has damaged arguments.
    name = identifier(chance)
    wanted = {"source": f"/srv/new/{name}.csv", "destination": f"/srv/old/{name}.bak"}

    def seen(reply: Reply) -> str:
        calls = "; ".join(f"{called}({text})" for called, text in reply.calls.values())
        return f"the call was {calls[:160]}" if calls else f"no tool was called: {reply.text.strip()[:80]!r}"

    return Question(
        f"Use the tool to move the file {wanted['source']} to {wanted['destination']}",
        {"tools": [TOOL], "tool_choice": "auto", "max_tokens": 128, "stream": stream},
        {
            "tool calls": lambda it: "" if arguments_in(it) is not None else seen(it),
            "tool arguments": lambda it: "" if arguments_in(it) == wanted else f"for {wanted['source']}, {seen(it)}",
        },
    )


def copy_question(chance: random.Random) -> Question:
    name = identifier(chance)
    prompt = f"Repeat this identifier exactly, and write nothing else: {name}\nThe identifier is:"
    return Question(prompt, {"max_tokens": 32}, {"identifiers": expecting(name)})


def recall_question(chance: random.Random, letters: int, place: float) -> Question:
    number = str(chance.randrange(10000, 100000))
    text, cut = prose(number, letters), int(letters * place)
    prompt = f"{text[:cut]}\n\nThe number of the locker is {number}.\n\n{text[cut:]}\n\n"
    return Question(prompt + "What is the number of the locker?", {"max_tokens": 24}, {"recall": expecting(number)})


def make_questions(least: int, count: int, long_letters: int, prose_tokens: int, *, tools: bool) -> list[Question]:
    """Returns the same questions in every trial: sets with `count` tool calls, until there are at least `least`."""
    chance = random.Random(1)
    questions: list[Question] = []
    for turn in itertools.count():
        if 2 * turn < MOST_LONG_PROMPTS:
            questions += [recall_question(chance, long_letters, place) for place in (0.2, 0.7)]
        questions += [tool_question(chance, stream=it % 2 == 0) for it in range(count if tools else 0)]
        questions += [copy_question(chance) for _ in range(count * 2 // 3)]
        questions += [Question(f"Explain {it}, in detail.", {"max_tokens": prose_tokens}) for it in SUBJECTS]
        if len(questions) >= least:
            break
    chance.shuffle(questions)
    return questions


def reasoning_tokens(server: Server, context_tokens: int, affordable: int) -> int:
    """Returns how many more tokens each question must allow: none, unless the model thinks before it answers."""
    most = min(MOST_REASONING_TOKENS, context_tokens // 4)
    question = "Which is larger, 17 times 23 or 390? Answer with one word."
    reply = send(server, question, Reply(), chats=True, max_tokens=min(most, max(affordable, 16)), temperature=0)
    return most if reply.reasoning or re.search(r"</?think>|<\|channel", reply.text) else 0


def special_token_in(reply: Reply) -> str:
    found = SPECIAL_TOKEN.search(reply.reasoning + without_thinking(reply.text))
    return f"a reply has {found[0]!r}" if found else ""


def loop_in(reply: Reply) -> str:
    for found in REPETITION.finditer(reply.reasoning + reply.text):
        if len(found[0]) >= 48 and found[1].strip("-=_*|:. \n"):
            return f"a reply repeats {found[1][:40]!r}"
    return ""


def tally(name: str, faults: list[str]) -> Json:
    failed = [it for it in faults if it]
    return {"name": name, "total": len(faults), "failed": len(failed), "example": failed[0] if failed else ""}


@dataclass
class Gate:
    servers: list[Server]
    clients: int
    chats: bool
    more_tokens: int
    replies: list[Reply] = field(default_factory=list)

    def ask(self, questions: list[Question]) -> list[Reply]:
        replies = [Reply() for _ in questions]
        turns = iter(list(zip(questions, replies, strict=True)))

        def client(number: int) -> None:
            for question, reply in turns:
                limit = question.fields["max_tokens"] + self.more_tokens
                fields = {**question.fields, "temperature": 0, "max_tokens": limit}
                send(self.servers[number % len(self.servers)], question.prompt, reply, chats=self.chats, **fields)

        run_clients(self.clients, client)
        self.replies += replies
        return replies

    def check(self, questions: list[Question], earlier: list[Reply]) -> list[Json]:
        """`earlier` are the replies to the load, which are searched for special tokens too."""
        replies = self.ask(questions)
        checks = []
        for name in ("tool calls", "tool arguments", "identifiers", "recall", "loops"):
            judges = [{**it.judges, "loops": loop_in}.get(name) for it in questions]
            asked = [(it, reply, judge) for it, reply, judge in zip(questions, replies, judges, strict=True) if judge]
            faults = [judge(reply) for _, reply, judge in asked]
            # Batching changes a sound model's answers now and then. So a lone failure counts only if it recurs.
            if sum(map(bool, faults)) == 1:
                ((place, fault),) = ((place, it) for place, it in enumerate(faults) if it)
                question, _, judge = asked[place]
                faults[place] = fault if any(map(judge, self.ask([question] * 4))) else ""
            if faults:
                checks.append(tally(name, faults))
        return [*checks, tally("special tokens", [special_token_in(it) for it in earlier + replies])]
