"""The questions of the quality gate. This only counts failures; the controller compares the counts."""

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
REASONING_TOKENS = 2048
SPECIAL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]{1,40}>|<[^<>\s]{1,40}\|>|</?(?:s|eos|bos|pad|unk)>|\[/?INST]|\ufffd")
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


def make_questions(least: int, long_letters: int, *, takes_tools: bool) -> list[Question]:
    """Returns the same questions in every trial."""
    chance = random.Random(1)
    questions = [recall_question(chance, long_letters, place) for place in (0.2, 0.7)]
    while len(questions) < max(least, 3):
        questions += [tool_question(chance, stream=it % 2 == 0) for it in range(12 if takes_tools else 0)]
        questions += [copy_question(chance) for _ in range(8)]
        questions += [Question(f"Explain {it}, in one paragraph.", {"max_tokens": 64}) for it in SUBJECTS]
    chance.shuffle(questions)
    return questions


def special_token_in(reply: Reply) -> str:
    found = SPECIAL_TOKEN.search(without_thinking(reply.text).rstrip("\ufffd"))  # The limit may cut a character.
    return f"a reply has {found[0]!r}" if found else ""


def loop_in(reply: Reply) -> str:
    for found in REPETITION.finditer(reply.reasoning + reply.text):
        if len(found[0]) >= 48 and found[1].strip("-=_*|:. \n"):
            return f"a reply repeats {found[1][:40]!r}"
    return ""


def ask_questions(
    servers: list[Server], questions: list[Question], clients: int, *, chats: bool, more_tokens: int
) -> list[Reply]:
    replies = [Reply() for _ in questions]
    waiting = list(zip(questions, replies, strict=True))
    turns = iter(waiting)

    def client(number: int) -> None:
        for question, reply in turns:
            fields = {**question.fields, "temperature": 0, "max_tokens": question.fields["max_tokens"] + more_tokens}
            send(servers[number % len(servers)], question.prompt, reply, chats=chats, **fields)

    run_clients(clients, client)
    return replies


def tally(name: str, faults: list[str]) -> Json:
    failed = [it for it in faults if it]
    return {"name": name, "total": len(faults), "failed": len(failed), "example": failed[0] if failed else ""}


def judge_replies(questions: list[Question], replies: list[Reply]) -> list[Json]:
    faults: dict[str, list[str]] = {
        name: [] for name in ("tool calls", "tool arguments", "identifiers", "recall", "special tokens", "loops")
    }
    for question, reply in zip(questions, replies, strict=True):
        for name, judge in {**question.judges, "special tokens": special_token_in, "loops": loop_in}.items():
            faults[name].append(judge(reply))
    return [tally(name, found) for name, found in faults.items() if found]
