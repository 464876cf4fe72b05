"""Real vLLM, llama.cpp and Ollama on the CPU, from the recipes in recipes/cpu."""

import functools
import json
import os
import re
import signal
import time

import pytest
import yaml

from gateway_client import Gateway
from harness import NO_PROBES, ROOT, Metrics, eventually, new_cluster, or_skip
from lab import (
    EMBEDDING_MODEL,
    IMAGE,
    MODEL,
    fetch,
    listen_arguments,
    llama_cpp_arguments,
    ollama_arguments,
    vllm_arguments,
)
from lab.commands import run
from lab.gguf import gguf_file
from lab.model import CHAT_MODEL, download_model, repository_folder
from lab.vllm import vllm_environment
from mock_hub import MockHub
from reachability import accepts_from, open_ports, ports_of

pytestmark = pytest.mark.real_engine

CHAT = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
PROMPT = {"model": MODEL, "prompt": "One, two, three,", "max_tokens": 32, "min_tokens": 32, "temperature": 0}
# For each token, each of the six layers sums 768 floats across the ranks twice.
LEAST_FABRIC_BYTES = 32 * 6 * 2 * 768 * 4 / 2
# /proc shows only what a process started with, so each worker is asked what it has after vLLM's copying.
WORKER_EXTENSION = """\
import os
from vllm.ray.ray_env import RAY_NON_CARRY_OVER_ENV_VARS

class Extension:
    def variables(self):
        return {"address": os.environ["VLLM_HOST_IP"], "not_copied": sorted(RAY_NON_CARRY_OVER_ENV_VARS)}
"""
# This script reads a cache with the Hub's own client, and reports what that finds.
CHECK_CACHE = """\
import hashlib, json, pathlib, sys
import huggingface_hub

snapshot = pathlib.Path(huggingface_hub.snapshot_download(sys.argv[1]))
config = json.load(open(huggingface_hub.hf_hub_download(sys.argv[1], "config.json")))
scan = huggingface_hub.scan_cache_dir()
def names(data):
    return hashlib.sha256(data).hexdigest(), hashlib.sha1(b"blob %d\\0" % len(data) + data).hexdigest()
mismatches = [it.name for it in snapshot.iterdir() if it.resolve().name not in names(it.read_bytes())]
print(json.dumps({"warnings": list(map(str, scan.warnings)), "mismatches": mismatches, "size": scan.size_on_disk,
                  "layers": config["n_layer"]}))
"""


def serve_on(cluster, recipe, *arguments, engine=vllm_arguments):
    """Runs a shipped recipe, and returns its endpoint."""
    options = [*or_skip("the engine and its model", engine, cluster.mode), *listen_arguments(cluster.mode)]
    result = cluster.sparkd("run", ROOT / f"recipes/cpu/{recipe}.yaml", "--json", *options, *arguments, timeout=900)
    return json.loads(result.stdout)["endpoint"]


@pytest.fixture
def serve(cluster):
    return functools.partial(serve_on, cluster)


def ask(url, body=None):
    reply = fetch(url, body)
    assert reply.status == 200, reply.text
    return json.loads(reply.text)


def assert_knows_the_capital(endpoint, model):
    assert [it["id"] for it in ask(endpoint + "/v1/models")["data"]] == [model]
    question = {"role": "user", "content": "What is the capital of France?"}
    body = {"model": model, "messages": [question], "max_tokens": 16, "temperature": 0}
    assert "Paris" in ask(endpoint + "/v1/chat/completions", body)["choices"][0]["message"]["content"]


def assert_tokens_cross_the_fabric(cluster, endpoint):
    before = cluster.nodes[1].fabric_bytes_sent()
    assert ask(endpoint + "/v1/completions", PROMPT)["usage"]["completion_tokens"] == 32
    assert cluster.nodes[1].fabric_bytes_sent() - before > LEAST_FABRIC_BYTES


def worker_on(node, title):
    """Returns the host's PID of the node's process whose title matches."""
    containers = node.docker("ps", "--quiet", "--filter=label=sparkd.node").stdout.split()
    listed = "".join(node.docker("top", it, "-o", "pid,args").stdout for it in containers)
    rows = [it.split(maxsplit=1) for it in listed.splitlines()]
    (pid,) = [pid for pid, words in rows if re.match(title, words)]
    return int(pid)


def assert_restarts(cluster, count, endpoint):
    """Returns the failure that led to the restart."""
    eventually(
        lambda: [(it["restarts"], it["phase"]) for it in cluster.status()["deployments"]] == [(count, "ready")], 900
    )
    assert_tokens_cross_the_fabric(cluster, endpoint)
    return json.loads(cluster.sparkd("why", cluster.status()["deployments"][0]["name"], "--json").stdout)["failures"][0]


def test_two_empty_nodes_download_once_and_serve(choice):
    options = [*or_skip("vLLM", vllm_arguments, choice.mode, None), *listen_arguments(choice.mode)]
    with new_cluster(choice.mode, empty=True, real_hub=True) as empty:
        result = empty.sparkd("run", "cpu/distilgpt2", "--tp", "2", "--json", *options, timeout=1200)
        assert (
            ask(json.loads(result.stdout)["endpoint"] + "/v1/completions", PROMPT)["usage"]["completion_tokens"] == 32
        )
        metrics = Metrics(empty)
        downloaded, received = (
            sum(it[2] for it in metrics.select("sparkd_transfer_bytes_total", direction=way))
            for way in ("downloaded", "received")
        )
        env = {"HF_HOME": str(empty.nodes[1].hf_home), "HF_HUB_OFFLINE": "1"}
        found = json.loads(
            run([vllm_environment() / "bin/python", "-c", CHECK_CACHE, MODEL], env=env, timeout=300).stdout
        )
        assert (found["warnings"], found["mismatches"], found["layers"]) == ([], [], 6)
        assert downloaded == found["size"] <= received


def test_a_models_name_alone_leads_to_a_chat_reply(choice, needs_docker):
    """The lab's image has no engine, so each is mounted into it."""
    engines = [or_skip("the engine", it, choice.mode) for it in (vllm_arguments, llama_cpp_arguments)]
    snapshot = download_model(vllm_environment() / "bin/python", CHAT_MODEL)
    files = {it.name: it.read_bytes() for it in snapshot.iterdir()}
    # With this, the template takes tools, which so small a model then fails to call.
    settings = json.loads(files["tokenizer_config.json"])
    settings["chat_template"] += "{% if tools %}<tool_call>{% endif %}"
    files["tokenizer_config.json"] = json.dumps(settings).encode()
    with new_cluster(choice.mode, 1, empty=True) as empty, MockHub(empty.host_address, empty.hub_port) as hub:
        hub.add(files, "lab/chat")
        hub.add({gguf_file().name: gguf_file().read_bytes()}, "lab/chat-GGUF")
        for model, engine, setting, tool_call in zip(
            ("lab/chat", "lab/chat-GGUF:F16"), engines, ("vllm_image", "llama_cpp_image"), ("fails", None), strict=True
        ):
            empty.sparkd("config", "set", setting, IMAGE)
            result = empty.sparkd("run", model, "--json", *engine, *listen_arguments(choice.mode), timeout=900)
            deployment = json.loads(result.stdout)
            assert_knows_the_capital(deployment["endpoint"], model)
            assert deployment["tool_call"] == tool_call
            assert "HTTP" not in deployment["reason"]
            empty.sparkd("stop", "--all")


def test_a_cache_of_the_hubs_own_client_is_used_as_it_is(cluster):
    or_skip("vLLM and its model", vllm_arguments, cluster.mode)
    before = sorted(repository_folder(MODEL).rglob("*"))
    assert cluster.sparkd("pull", MODEL, "--offline").stderr.count("warning") == 0
    assert cluster.sparkd("model", "verify", MODEL).stdout.count(": whole") == 2
    assert sorted(repository_folder(MODEL).rglob("*")) == before


def assert_only_the_api_is_open(cluster):
    """Checks too that the API closes once the lab's `expose lan` is unset."""
    assert all(len(ports_of(it)) > 1 for it in cluster.nodes)
    assert open_ports(cluster) == {("spark-1", 8000)}
    cluster.sparkd("config", "unset", "expose")
    eventually(lambda: open_ports(cluster) == set())
    assert accepts_from(cluster.nodes[1], cluster.nodes[0].address, 8000)
    cluster.sparkd("config", "set", "expose", "lan")
    eventually(lambda: open_ports(cluster))


class TestVllmOnTwoNodes:
    """These tests share one deployment, since each start takes a minute or more. The last one replaces it."""

    @pytest.fixture(scope="class")
    def cluster(self, shared_cluster):
        yield shared_cluster
        shared_cluster.reset()

    @pytest.fixture(scope="class")
    def endpoint(self, cluster):
        return serve_on(cluster, "distilgpt2", "--tp", "2")

    @pytest.mark.usefixtures("needs_own_docker")
    def test_every_token_crosses_the_fabric_even_after_a_kill_and_a_freeze(self, cluster, endpoint):
        assert_only_the_api_is_open(cluster)
        assert_tokens_cross_the_fabric(cluster, endpoint)
        eventually(lambda: (cluster.status()["deployments"][0]["standby"] or {}).get("parked"), 300)
        os.kill(worker_on(cluster.nodes[1], "VLLM::Worker"), signal.SIGKILL)
        assert assert_restarts(cluster, 1, endpoint)["kind"] in ("crash", "hang")
        notes = [it["value"] for it in cluster.status()["deployments"][0]["choices"] if it["subject"] == "start"]
        assert notes == ["fast start, parked"]
        os.kill(worker_on(cluster.nodes[1], "VLLM::Worker"), signal.SIGSTOP)
        failure = assert_restarts(cluster, 2, endpoint)
        assert (failure["kind"], failure["place"]) == ("hang", "rank 1 on spark-2")
        assert "frozen" in failure["cause"]
        for rank in (0, 1):
            worker = next(it for it in failure["stacks"] if it["rank"] == rank and "VLLM::Worker" in it["process"])
            assert any(it.startswith("vllm/") for it in worker["frames"])
        assert "sparkd-probe" not in cluster.sparkd("logs", "distilgpt2").stdout

    def test_both_ranks_serve_and_only_the_mod_makes_chat_work(self, cluster, endpoint):
        assert fetch(endpoint + "/v1/chat/completions", CHAT).status == 400

        endpoint = serve_on(cluster, "distilgpt2", "--tp", "2", "--apply-mod", ROOT / "mods/chat-template")
        assert fetch(endpoint + "/v1/chat/completions", CHAT).status == 200
        logs = cluster.sparkd("logs", "distilgpt2").stdout.splitlines()
        (deployment,) = cluster.status()["deployments"]
        (capacity,) = [it["value"] for it in deployment["choices"] if it["subject"] == "KV capacity"]
        assert any(f"KV cache size: {capacity.split(' tokens')[0]} tokens" in it for it in logs)
        for rank, node in enumerate(cluster.nodes):
            assert any(it.startswith(f"[rank {rank} {node.name}]") and f"world_size=2 rank={rank}" in it for it in logs)


@pytest.mark.usefixtures("needs_own_docker")
def test_the_selftest_passes_with_its_own_recipe(cluster, tmp_path):
    """Only the model, and what the CPU needs, differ from a Spark's."""
    on_cpu = yaml.safe_load((ROOT / "recipes/cpu/distilgpt2.yaml").read_text())["env"]
    options = [f"--env={name}={value}" for name, value in on_cpu.items()]
    options += [f"--option={it}" for it in (f"model={MODEL}", "dtype=float32", "chat_template=chat.jinja")]
    options += ["--image", IMAGE, "--apply-mod", "chat-template", "--output", tmp_path / "report.md"]
    mount = or_skip("the engine and its model", vllm_arguments, cluster.mode)[-2:]
    result = cluster.sparkd("selftest", ROOT / "recipes/selftest.yaml", *options, *mount, timeout=1200)
    assert re.findall(r"(?m)^(\w+) .* passed ", result.stdout) == ["doctor", "model", "gateway", "recovery", "cleanup"]


@pytest.mark.usefixtures("needs_own_docker")
def test_vllm_on_ray_uses_both_nodes_and_each_worker_keeps_its_own_address(cluster, serve, tmp_path):
    (tmp_path / "addresses.py").write_text(WORKER_EXTENSION)
    extension = ["-v", f"{tmp_path}:/extension:ro", "-e", "PYTHONPATH=/workspace/mods/cpu-ray:/extension"]
    extension += ["-e", "VLLM_SERVER_DEV_MODE=1", "--", "--worker-extension-cls", "addresses.Extension"]
    # vLLM does not name the dead worker if a request, such as a probe, has made its core shut down first.
    endpoint = serve("distilgpt2-ray", *NO_PROBES, *extension)
    assert_only_the_api_is_open(cluster)
    assert_tokens_cross_the_fabric(cluster, endpoint)
    workers = ask(endpoint + "/collective_rpc", {"method": "variables"})["results"]
    assert [it["address"] for it in workers] == [node.fabric_address for node in cluster.nodes]
    assert {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"} <= set(workers[0]["not_copied"])
    assert re.search(r"^\[rank 1 .*Ray runtime started", cluster.sparkd("logs", "distilgpt2-ray").stdout, re.MULTILINE)
    os.kill(worker_on(cluster.nodes[1], r"ray::Ray\w*Worker|VLLM::Worker"), signal.SIGKILL)
    failure = assert_restarts(cluster, 1, endpoint)
    assert failure["signature"] == "worker-died", cluster.sparkd("logs", "distilgpt2-ray", "--failed").stdout


@pytest.mark.usefixtures("needs_own_docker")
def test_vllm_with_data_parallelism_has_a_replica_on_each_node(cluster, serve):
    endpoint = serve("distilgpt2", "--dp", "2", *NO_PROBES)
    for replica in "01":
        reply = fetch(endpoint + "/v1/completions", PROMPT, headers={"X-data-parallel-rank": replica})
        assert json.loads(reply.text)["usage"]["completion_tokens"] == 32
    eventually(lambda: Metrics(cluster).value("sparkd_engine_generation_tokens_total") == 2 * 32 + 1)
    assert "/metrics HTTP" not in cluster.sparkd("logs", "distilgpt2").stdout
    assert re.search(r"^\[rank 1 .*EngineCore_DP1", cluster.sparkd("logs", "distilgpt2").stdout, re.MULTILINE)


def test_an_embedding_model_becomes_ready(cluster, serve):
    endpoint = serve("minilm", engine=lambda mode: vllm_arguments(mode, EMBEDDING_MODEL))
    (result,) = ask(endpoint + "/v1/embeddings", {"model": EMBEDDING_MODEL, "input": "Hello"})["data"]
    assert len(result["embedding"]) == 384
    gateway = Gateway(cluster)
    gateway.use_real_clients("embedding")
    ranked = gateway.ask("/rerank", {"model": "minilm", "query": "sea", "documents": ["taxes", "ocean"]})
    assert ranked.json["results"][0]["index"] == 1


def test_the_real_clients_use_vllm_through_the_gateway(cluster, serve):
    tools = ("--", "--enable-auto-tool-choice", "--tool-call-parser", "hermes")
    endpoint = serve("distilgpt2", "--apply-mod", ROOT / "mods/chat-template", *tools)
    cluster.sparkd("alias", "set", "steady", "distilgpt2", "--forced", "temperature=0")
    gateway = Gateway(cluster)
    gateway.use_real_clients("serving")
    assert gateway.metric("generation_tokens_total", model="steady") == 6 * 8 + 2 * 16
    assert gateway.metric("time_to_first_token_seconds_count", model="steady") == 4

    schema = {"type": "object", "properties": {"city": {"enum": ['Zürich "Nord"']}}, "required": ["city"]}
    tool = {"type": "function", "function": {"name": "weather", "parameters": schema | {"additionalProperties": False}}}
    call = {**CHAT, "max_tokens": 40, "temperature": 0, "stream": True, "tools": [tool], "tool_choice": tool}
    direct, through = fetch(endpoint + "/v1/chat/completions", call), gateway.ask("/v1/chat/completions", call)
    of_one_request = re.compile(r'"id":"[^"]*"|"created":\d+')
    assert of_one_request.sub("", through.text) == of_one_request.sub("", direct.text)
    assert through.text.count('"arguments"') > 2


def test_llama_cpp_serves_a_gguf_file_from_the_model_cache(serve):
    endpoint = serve("smollm2-llama-cpp", engine=llama_cpp_arguments)
    assert_knows_the_capital(endpoint, "sparkd-lab/SmolLM2-135M-Instruct-GGUF:F16")
    assert re.search(r"/snapshots/\w+/SmolLM2-135M-Instruct-F16\.gguf$", ask(endpoint + "/props")["model_path"])


def test_llama_cpp_is_measured_with_its_key_and_under_the_common_names(cluster, serve):
    endpoint = serve("smollm2-llama-cpp", "-o", "api_key=sesame", *NO_PROBES, engine=llama_cpp_arguments)

    def generated():
        return Metrics(cluster).value("sparkd_engine_generation_tokens_total")

    eventually(generated)
    before = generated()
    reply = fetch(
        endpoint + "/v1/completions",
        {"prompt": "One, two,", "max_tokens": 9},
        headers={"Authorization": "Bearer sesame"},
    )
    eventually(lambda: generated() == before + json.loads(reply.text)["usage"]["completion_tokens"])
    assert Metrics(cluster).value("sparkd_engine_requests_running") == 0
    log = cluster.sparkd("logs", "smollm2-llama-cpp").stdout
    assert fetch(endpoint + "/metrics", headers={"Authorization": "Bearer sesame"}).status == 200
    eventually(lambda: cluster.status()["deployments"][0]["traffic"]["generation_tokens_per_second"] == 0)
    assert cluster.sparkd("logs", "smollm2-llama-cpp").stdout == log


def test_ollama_is_ready_with_its_model_loaded(cluster, serve):
    endpoint = serve("smollm2-ollama", engine=ollama_arguments)
    assert [it["name"] for it in ask(endpoint + "/api/ps")["models"]] == ["smollm2-lab:135m"]
    assert_knows_the_capital(endpoint, "smollm2-lab:135m")
    gateway = Gateway(cluster)
    (loaded,) = ask(endpoint + "/api/ps")["models"]
    assert gateway.ask("/v1/models/smollm2-lab").json["max_model_len"] == loaded["context_length"]
    request = CHAT | {"model": "smollm2-lab"}
    own = gateway.ask("/v1/chat/completions", request).json["usage"]["prompt_tokens"]
    assert "usage" not in gateway.ask("/v1/chat/completions", request | {"stream": True}).text
    assert gateway.metric("prompt_tokens_total", model="smollm2-lab:135m") == 2 * own


@pytest.mark.usefixtures("needs_own_docker")
def test_an_idle_llama_cpp_is_sent_no_prompt_and_its_freeze_is_still_noticed(cluster, serve):
    endpoint = serve("smollm2-llama-cpp", "-o", "sparkd.hang_timeout_s=8", engine=llama_cpp_arguments)

    def tasks():
        return [it.get("id_task") for it in ask(endpoint + "/slots")]

    before = tasks()
    time.sleep(3)  # This covers ten probe intervals.
    assert tasks() == before
    os.kill(worker_on(cluster.nodes[0], r"\S*llama-server"), signal.SIGSTOP)
    eventually(lambda: cluster.status()["deployments"][0]["restarts"] == 1, 60)
