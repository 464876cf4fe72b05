"""Real engines behind the gateway: their token counts, their limits, and real agents."""

import json
import re

import pytest

from gateway_client import Gateway
from harness import ROOT, or_skip
from lab import fetch, listen_arguments, llama_cpp_arguments, vllm_arguments
from lab.model import CHAT_MODEL

pytestmark = [pytest.mark.real_engine, pytest.mark.usefixtures("needs_namespaces")]

# The agents' prompts are longer than the 8192 tokens that the model was trained on.
CONTEXT = 32768
VLLM = [f"--option={it}" for it in (f"model={CHAT_MODEL}", f"max_model_len={CONTEXT}")]
VLLM += ["-e", "VLLM_CPU_KVCACHE_SPACE=2", "--", "--enable-prompt-tokens-details"]
VLLM += ["--hf-overrides", json.dumps({"max_position_embeddings": CONTEXT})]
VLLM += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
LLAMA_CPP = [
    "-o",
    f"ctx_size={CONTEXT}",
    "--",
    "--override-kv",
    f"llama.context_length=int:{CONTEXT}",
]
ENGINES = {
    "vllm": ("distilgpt2", lambda mode: vllm_arguments(mode, CHAT_MODEL), VLLM),
    "llama.cpp": ("smollm2-llama-cpp", llama_cpp_arguments, LLAMA_CPP),
}
LIMITS = {
    "/v1/chat/completions": "max_tokens",
    "/v1/completions": "max_tokens",
    "/v1/messages": "max_tokens",
    "/v1/responses": "max_output_tokens",
}


class Served:
    def __init__(self, cluster, engine):
        recipe, install, more = ENGINES[engine]
        options = [*or_skip(engine, install, cluster.mode), *listen_arguments(cluster.mode), *more]
        result = cluster.sparkd(
            "run", ROOT / f"recipes/cpu/{recipe}.yaml", "--name=real", "--json", *options, timeout=900
        )
        self.cluster = cluster
        self.engine = engine
        self.endpoint = json.loads(result.stdout)["endpoint"]
        self.model = json.loads(fetch(self.endpoint + "/v1/models").text)["data"][0]["id"]
        self.gateway = Gateway(cluster)

    def request(self, path, text, limit, **more):
        messages = [{"role": "user", "content": text}]
        prompt = {"/v1/completions": {"prompt": text}, "/v1/responses": {"input": text}}.get(
            path, {"messages": messages}
        )
        return {"model": self.model, **prompt, LIMITS[path]: limit, "temperature": 0, **more}

    def last_request(self):
        return json.loads(self.cluster.sparkd("requests", "--json", "-n", "1").stdout)


@pytest.fixture(scope="module", params=ENGINES)
def served(request, shared_cluster):
    yield Served(shared_cluster, request.param)
    shared_cluster.reset()


def counts_in(usage):
    """Returns the prompt, cached and completion tokens."""
    read, written = (usage.get(f"cache_{it}_input_tokens") or 0 for it in ("read", "creation"))
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {"cached_tokens": read}
    prompt = usage.get("prompt_tokens") or usage["input_tokens"] + read + written
    return prompt, details["cached_tokens"], usage.get("completion_tokens") or usage["output_tokens"]


@pytest.mark.parametrize("path", LIMITS)
def test_usage_is_the_engines_own_count_streamed_or_not(served, path):
    request = served.request(path, "Count on: " + " ".join(map(str, range(60))), 16)
    # The second answer has the prompt cached, as the gateway's requests will.
    own = [counts_in(json.loads(fetch(served.endpoint + path, request).text)["usage"]) for _ in range(2)][1]
    assert min(own) > 0
    name = served.engine + path.replace("/", "-")
    gateway = Gateway(served.cluster, name)
    for stream in (False, True):
        assert gateway.ask(path, request | {"stream": stream}).status == 200
        last = served.last_request()
        assert (last["prompt_tokens"], last["cached_tokens"], last["completion_tokens"]) == own
    (row,) = json.loads(served.cluster.sparkd("usage", "--json", "--key", name).stdout)["rows"]
    assert (row["requests"], row["prompt_tokens"], row["cached_tokens"], row["completion_tokens"]) == (
        2,
        *(2 * it for it in own),
    )


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
def test_counting_a_stream_leaves_it_as_it_was(served, path):
    request = served.request(path, "Count on: 1 2 3", 1, stream=True)  # A busy vLLM would join several tokens.
    fetch(served.endpoint + path, request)
    of_one_request = re.compile(r'"id":"[^"]*"|"created":\d+|_(ms|second)":[\d.e+-]+')
    direct, through = fetch(served.endpoint + path, request), served.gateway.ask(path, request)
    assert of_one_request.sub("", through.text) == of_one_request.sub("", direct.text)


@pytest.mark.parametrize("path", LIMITS)
def test_a_limit_beyond_the_context_is_lowered_and_a_prompt_beyond_it_is_an_overflow(served, path):
    ends_soon = {"stop": [" "]} if path == "/v1/completions" else {}
    request = served.request(path, "What is the capital of France?", 10**6, **ends_soon)
    assert served.gateway.ask(path, request).status == 200
    for stream in (False, True):
        answer = served.gateway.ask(path, served.request(path, "a b " * CONTEXT, 100, stream=stream))
        if stream and path == "/v1/responses":
            assert answer.events[-1]["response"]["error"]["code"] == "context_length_exceeded"
            continue
        assert (answer.status, answer.json["error"]["code"]) == (400, "context_length_exceeded")
        opening = (
            "prompt is too long" if path == "/v1/messages" else f"This model's maximum context length is {CONTEXT}"
        )
        assert answer.json["error"]["message"].startswith(opening)


def test_the_model_list_has_the_context_and_tokenize_is_passed_on(served):
    model = served.gateway.ask("/v1/models/real").json
    assert model["max_model_len"] == CONTEXT
    assert model["capabilities"] == {"vllm": ["completion", "tools"], "llama.cpp": ["completion"]}[served.engine]
    assert served.gateway.ask("/tokenize", {"model": "real", "prompt": "One, two", "content": "One, two"}).json[
        "tokens"
    ]


def test_an_agent_gets_an_answer(served, agent_kind, tmp_path, request):
    """On the CPU an agent's whole prompt takes minutes, so it is cut down unless all clients are asked for."""
    # So small a model may never end its reply.
    endings = [f"--forced={it}={json.dumps(['.', ' '])}" for it in ("stop", "stop_sequences")]
    served.cluster.sparkd("alias", "set", "curt", "real", "--forced=temperature=0", *endings)
    brief = not request.config.getoption("--all-clients")
    with agent_kind(served.cluster, tmp_path, model="curt", brief=brief) as agent:
        output = agent.ask("What is the capital of France?")
    listed = served.cluster.sparkd("requests", "--json").stdout.splitlines()
    own = [it for it in map(json.loads, listed) if it["key"].startswith(agent.name)]
    assert (agent.status, {it["status"] for it in own}) == (0, {200}), output
    assert own[-1]["completion_tokens"] > 0
