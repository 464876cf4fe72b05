"""Checks the gateway with OpenAI's and Anthropic's own clients, which are installed in vLLM's environment.

Usage: real_clients.py ADDRESS KEY serving|waiting|embedding
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai

ADDRESS, KEY, CHECK = sys.argv[1:]
HELLO = [{"role": "user", "content": "Hello"}]


def clients(key=KEY):
    return (
        openai.OpenAI(base_url=f"http://{ADDRESS}/v1", api_key=key, max_retries=0),
        anthropic.Anthropic(base_url=f"http://{ADDRESS}", api_key=key, max_retries=0),
    )


def error_of(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def check_openai(client, model):
    assert model in [it.id for it in client.models.list()]
    assert client.models.retrieve("distilbert/distilgpt2").id == "distilbert/distilgpt2"
    whole = client.chat.completions.create(model=model, messages=HELLO, max_tokens=8)
    chunks = list(client.chat.completions.create(model=model, messages=HELLO, max_tokens=8, stream=True))
    assert len(chunks) > 2
    assert "".join(it.choices[0].delta.content or "" for it in chunks) == whole.choices[0].message.content != ""
    text = client.completions.create(model=model, prompt="One, two,", max_tokens=8).choices[0].text
    pieces = client.completions.create(model=model, prompt="One, two,", max_tokens=8, stream=True)
    assert "".join(it.choices[0].text for it in pieces) == text != ""
    response = client.responses.create(model=model, input="Hello", max_output_tokens=16)
    events = client.responses.create(model=model, input="Hello", max_output_tokens=16, stream=True)
    assert "".join(it.delta for it in events if it.type == "response.output_text.delta") == response.output_text != ""


def check_anthropic(client, model):
    assert model in [it.id for it in client.models.list()]
    whole = client.messages.create(model=model, messages=HELLO, max_tokens=8)
    with client.messages.stream(model=model, messages=HELLO, max_tokens=8) as stream:
        assert "".join(stream.text_stream) == whole.content[0].text != ""
    assert client.messages.count_tokens(model=model, messages=HELLO).input_tokens == whole.usage.input_tokens > 0


def check_errors():
    for key, model, name in ((KEY, "nothing", "NotFoundError"), ("wrong", "steady", "AuthenticationError")):
        first, second = clients(key)
        error = error_of(
            getattr(openai, name), lambda c=first, m=model: c.chat.completions.create(model=m, messages=HELLO)
        )
        assert error.code in ("model_not_found", "invalid_api_key")
        assert "; " in error.body["message"]
        error = error_of(
            getattr(anthropic, name), lambda c=second, m=model: c.messages.create(model=m, messages=HELLO, max_tokens=1)
        )
        assert (error.body["type"], error.body["error"]["type"]) in (
            ("error", "not_found_error"),
            ("error", "authentication_error"),
        )
    error = error_of(openai.BadRequestError, lambda: clients()[0].completions.create(model="steady", prompt="a " * 600))
    assert error.code == "context_length_exceeded"
    error = error_of(
        openai.BadRequestError, lambda: clients()[0].completions.create(model="steady", prompt="a", max_tokens=-1)
    )
    assert "max" in error.message


def serving():
    first, second = clients()
    check_openai(first, "steady")
    check_anthropic(second, "steady")
    check_errors()


def waiting():
    """Each request gets a keep-alive before its wait times out, so the error comes within the stream."""
    first, second = clients()
    streams = (
        (openai.APIError, lambda: first.chat.completions.create(model="slow", messages=HELLO, stream=True)),
        (openai.APIError, lambda: first.responses.create(model="slow", input="Hello", stream=True)),
        (
            anthropic.APIStatusError,
            lambda: second.messages.create(model="slow", messages=HELLO, max_tokens=1, stream=True),
        ),
    )

    def helper():
        with first.responses.stream(model="slow", input="Hello") as events:
            yield from events

    def check(kind, begin):
        stream = begin()
        assert "slow is starting" in str(error_of(kind, lambda: list(stream)))

    with ThreadPoolExecutor() as pool:
        for it in [pool.submit(check, *it) for it in (*streams, (openai.APIError, helper))]:
            it.result()


def embedding():
    (result,) = clients()[0].embeddings.create(model="minilm", input="Hello").data
    assert len(result.embedding) == 384


{"serving": serving, "waiting": waiting, "embedding": embedding}[CHECK]()
