"""Plans and deployments from a model's name or folder. test_real_engines.py has the same with real engines."""

import json
import shlex

import pytest
import yaml

from fake_spark import as_sparks
from harness import FAKE_ENGINE, Metrics, assert_explains
from lab import IMAGE, Mode, engine_arguments, listen_arguments
from lone_client import Client
from mock_hub import MockHub
from model_fixtures import DENSE, GB, JSON_CALLS, MODELS, NVFP4, THINKS, llama_gguf, repository

TINY = repository(DENSE | {"num_hidden_layers": 2}, 0, JSON_CALLS + THINKS)
TINY |= dict.fromkeys([it for it in TINY if it.endswith(".safetensors")], b"no real weights")
BORROWED = """\
model: other/dense-4B
container: ghcr.io/acme/patched:1
mods: [mods/patch]
env: {ACME_KERNEL: fast, NCCL_SOCKET_IFNAME: eth9}
command: |
  vllm serve {model} --attention-backend flashinfer --max-model-len 999 --tool-call-parser xlam --trust-remote-code \\
    --speculative-config '{{"model": "other/draft"}}'
"""


@pytest.fixture
def client(tmp_path):
    client = Client(tmp_path)
    with MockHub("127.0.0.1", 0) as client.hub:
        client.env["HF_ENDPOINT"] = client.hub.url
        for name, files in MODELS.items():
            client.hub.add(files, name)
        yield client


def plan(client, model, *arguments, nodes=8):
    return json.loads(client("plan", model, "--assume-nodes", str(nodes), "--json", *arguments).stdout)


def flag(planned, name):
    words = shlex.split(planned["ranks"][0]["command"])
    return words[words.index(name) + 1] if name in words else None


def add_registry(client, files, *options):
    client("registry", "add", client.commit("team", files), "--name", "team", *options)


@pytest.mark.parametrize(
    ("model", "nodes", "tools", "reasoning", "also"),
    [
        ("dense-8B", 1, "hermes", "qwen3", "--enable-auto-tool-choice"),
        ("dense-70B", 2, "llama3_json", None, "--tensor-parallel-size 2"),
        ("dense-70B-AWQ", 1, "llama3_json", None, "--max-model-len auto"),
        ("moe-235B-Instruct-FP8", 4, "hermes", None, "--tensor-parallel-size 4"),
        ("moe-230B-AWQ", 2, "minimax_m2", "minimax_m2", "--gpu-memory-utilization 0.85"),
        ("sliding-120B", 1, "openai", "openai_gptoss", "vllm serve acme/sliding-120B"),
        ("latent-30B", 1, "glm47", "glm45", "vllm serve"),
        ("latent-671B-FP8", 8, "deepseek_v31", "deepseek_v3", "--tensor-parallel-size 8"),
        ("hybrid-122B-FP8", 2, "qwen3_coder", "qwen3", "--max-num-seqs 32"),
        ("hybrid-coder-80B-FP8", 1, "qwen3_coder", None, "--max-num-seqs 32"),
        ("mamba-120B-NVFP4", 1, "qwen3_coder", "nemotron_v3", "--moe-backend marlin"),
        ("vision-31B", 1, "gemma4", "gemma4", "vllm serve"),
        ("mistral-24B", 1, "mistral", None, "vllm serve"),
        ("encoder", 1, None, None, "--runner pooling"),
        ("decoder-embedder", 1, None, None, "--runner pooling"),
        ("dense-70B-GGUF", 1, None, None, "--ctx-size 131072"),
        ("dense-70B-GGUF:BF16", 2, None, None, "--rpc"),
        ("encoder-GGUF", 1, None, None, "--embeddings"),
    ],
)
def test_a_plan_is_derived_from_the_metadata_alone(client, model, nodes, tools, reasoning, also):
    planned = plan(client, f"acme/{model}")
    assert planned["engine"] == ("llama-cpp" if "GGUF" in model else "vllm")
    assert len(planned["ranks"]) == nodes
    assert (flag(planned, "--tool-call-parser"), flag(planned, "--reasoning-parser")) == (tools, reasoning)
    assert also in planned["ranks"][0]["command"]
    assert "trust-remote-code" not in planned["ranks"][0]["command"]
    assert "derived" in planned["origin"]
    assert all(path.endswith(".json") for path, _ in client.hub.downloads)


def test_a_small_model_leaves_room_and_options_are_sized_for(client):
    assert flag(plan(client, "acme/dense-8B"), "--gpu-memory-utilization") == "0.4"
    assert flag(plan(client, "acme/dense-8B", "-o", "max_model_len=4096"), "--gpu-memory-utilization") == "0.23"
    assert len(plan(client, "acme/dense-8B", "--tp", "2")["ranks"]) == 2
    assert len(plan(client, "acme/dense-70B-AWQ", "--", "--gpu-memory-utilization", "0.3")["ranks"]) == 2
    assert len(plan(client, "acme/dense-70B", "--", "--quantization", "fp8")["ranks"]) == 1
    assert_explains(client("plan", "acme/dense-8B", "--assume-nodes", "3", "--tp", "3", check=False), 2, "--pp 3")
    three = plan(client, "acme/moe-235B-Instruct-FP8", nodes=3)
    assert (flag(three, "--tensor-parallel-size"), flag(three, "--pipeline-parallel-size")) == ("1", "3")
    assert "--enable-expert-parallel" in plan(client, "acme/moe-235B-Instruct-FP8", "--tp", "8")["ranks"][0]["command"]


def test_a_model_that_cannot_fit_says_by_how_much_and_what_would(client):
    client.hub.add(repository(DENSE, 130 * GB), "fan/still-large")
    client.hub.add(repository(DENSE | {"quantization_config": NVFP4}, 45 * GB), "fan/dense-70B-NVFP4")
    client.hub.quantizations["acme/dense-70B"] = ["fan/still-large", "fan/gone", "fan/dense-70B-NVFP4"]
    result = client("plan", "acme/dense-70B", "--assume-nodes", "1", check=False)
    assert_explains(result, 2, "by 27.7 GiB", "fits on 2 nodes", "acme/dense-70B-AWQ (37.3 GiB)", "dense-70B-NVFP4")
    assert "acme/dense-70B-GGUF:Q8_0" in result.stderr
    assert "still-large" not in result.stderr
    assert "gone" not in result.stderr
    assert_explains(client("plan", "acme/dense-70B-GGUF:BF16", "--assume-nodes", "1", check=False), 2, "GGUF:Q8_0")
    assert_explains(client("plan", "acme/dense-70B", "--assume-nodes", "2", "--solo", check=False), 2, "on 2 nodes")
    assert len(plan(client, "acme/dense-70B", "--force", nodes=1)["ranks"]) == 1


def test_names_as_people_write_them_and_what_is_no_model(client):
    assert plan(client, "https://huggingface.co/acme/dense-8B/tree/main")["name"] == "dense-8B"
    assert plan(client, "acme/dense-70B:awq")["model"] == "acme/dense-70B-AWQ"
    assert plan(client, "hf.co/acme/dense-70B-GGUF/blob/main/dense-70B-Q8_0.gguf")["model"].endswith(":dense-70B-Q8_0")
    assert plan(client, "acme/dense-70B:Q8_0")["model"] == "acme/dense-70B-GGUF:Q8_0"
    client.hub.add({"adapter_config.json": b"{}", "adapter_model.safetensors": b"x"}, "acme/adapter")
    client.hub.add({"config.json": b"{", "model.safetensors": b"x"}, "acme/broken")
    client.hub.add(repository(DENSE | {"quantization": {"bits": 4}}, GB), "acme/for-macs")
    for name, status, phrase in [
        ("acme/dense-9B", 2, "the Hub has no model acme/dense-9B"),
        ("acme/dense-70B-GGUF:Q2_K", 2, "choose among BF16, Q4_K_M, Q8_0"),
        ("acme/adapter", 2, "needs its base model"),
        ("acme/broken", 2, "where:  acme/broken/config.json"),
        ("acme/for-macs", 2, "quantized with mlx"),
        ("acme/typo.yaml", 2, "there is no such recipe"),
    ]:
        assert_explains(client("plan", name, "--assume-nodes", "1", check=False), status, phrase)


def test_a_token_goes_to_the_hub_alone_and_the_last_answers_outlast_it(client):
    client.hub.token = "hf_secret"
    assert_explains(client("plan", "acme/dense-70B-GGUF", "--assume-nodes", "1", check=False), 1, "gated", "HF_TOKEN")
    client.env["HF_TOKEN"] = "hf_secret"
    first = plan(client, "acme/dense-70B-GGUF")
    assert {token for at_file_server, _, token in client.hub.requests if at_file_server} == {None}
    client.env["HF_ENDPOINT"] = "http://127.0.0.1:1"
    assert plan(client, "acme/dense-70B-GGUF") == first
    assert_explains(client("plan", "acme/tiny", "--assume-nodes", "1", check=False), 1, "cannot reach")
    client.hub.add(TINY, "acme/tiny").put_in(client.folder / ".cache/huggingface")
    assert flag(plan(client, "acme/tiny"), "--tool-call-parser") == "hermes"


def test_a_folder_is_read_where_it_lies(client):
    folder = client.folder / "my models/tiny one"
    folder.mkdir(parents=True)
    for name, content in TINY.items():
        (folder / name).write_bytes(content)
    planned = plan(client, "my models/tiny one/")
    assert (planned["name"], planned["model"]) == ("tiny-one", str(folder))
    assert (flag(planned, "--reasoning-parser"), flag(planned, "--served-model-name")) == ("qwen3", "tiny-one")
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert_explains(client("plan", folder, "--assume-nodes", "1", check=False), 2, "lacks model-00002-of-00002")
    (folder.parent / "tiny-Q8_0.gguf").write_bytes(llama_gguf(0))
    assert flag(plan(client, "my models/tiny-Q8_0.gguf"), "-m") == str(folder.parent / "tiny-Q8_0.gguf")
    assert client.hub.requests == []


def test_llama_cpps_own_image_has_its_programs_found(client):
    options = ("plan", "acme/encoder-GGUF", "--assume-nodes", "1")
    assert 'PATH="$PATH:/app"' in client(*options, "--image", "ghcr.io/ggml-org/llama.cpp:server-cuda").stdout
    assert ":/app" not in client(*options).stdout


def test_a_gguf_file_is_served_itself_and_with_a_projector_that_is_its_own(client):
    for name in ("tiny-Q8_0.gguf", "mmproj-F16.gguf"):
        (client.folder / name).write_bytes(llama_gguf(0))
    assert flag(plan(client, "tiny-Q8_0.gguf"), "--mmproj") == str(client.folder / "mmproj-F16.gguf")
    (client.folder / "distilled-tiny-Q8_0.gguf").write_bytes(llama_gguf(0))
    planned = plan(client, "tiny-Q8_0.gguf")
    assert (flag(planned, "-m"), flag(planned, "--mmproj")) == (str(client.folder / "tiny-Q8_0.gguf"), None)


@pytest.mark.parametrize(("test", "told"), [("is defined and enable_thinking is false", False), ("is true", True)])
def test_the_parser_is_told_if_thinking_is_off_by_default(client, test, told):
    client.hub.add(repository(DENSE, GB, JSON_CALLS + f"{{% if enable_thinking {test} %}}<think>"), "acme/switch")
    kwargs = flag(plan(client, "acme/switch"), "--default-chat-template-kwargs")
    assert kwargs == ('{"enable_thinking":false}' if told else None)


def test_a_registry_recipe_for_the_model_comes_first_if_the_nodes_can_run_it(client):
    own = "model: ACME/dense-8B\ncontainer: ghcr.io/acme/own:1\ndefaults: {tensor_parallel: 2}\n"
    add_registry(client, {"recipes/own.yaml": own})
    planned = plan(client, "acme/dense-8B")
    assert (planned["name"], planned["image"], len(planned["ranks"])) == ("dense-8B", "ghcr.io/acme/own:1", 2)
    assert "@team/own" in planned["origin"]
    alone = plan(client, "acme/dense-8B", nodes=1)
    assert "@team/own is for this model, but it needs 2 nodes" in alone["warnings"]
    assert len(alone["ranks"]) == 1
    client.hub.add(MODELS["acme/dense-70B"], "acme/dense-8B")
    assert_explains(client("plan", "acme/dense-8B", "--assume-nodes", "2", "--solo", check=False), 2, "does not fit")


def test_a_recipe_for_the_same_kind_of_model_lends_only_what_is_not_its_models_own(client):
    client.hub.add(repository(DENSE, 8 * GB), "other/dense-4B")
    client.hub.add(repository(DENSE | {"quantization_config": NVFP4}, 6 * GB), "acme/dense-8B-NVFP4")
    add_registry(client, {"recipes/small.yaml": BORROWED, "mods/patch/run.sh": "true"})
    planned = plan(client, "acme/dense-8B")
    assert "adapted from @team/small" in planned["origin"]
    assert (planned["image"], planned["mods"], planned["warnings"]) == ("ghcr.io/acme/patched:1", ["patch"], [])
    assert (flag(planned, "--attention-backend"), flag(planned, "--tool-call-parser")) == ("flashinfer", "hermes")
    assert planned["ranks"][0]["env"]["ACME_KERNEL"] == "fast"
    assert not any(it in json.dumps(planned["ranks"]) for it in ("eth9", "999", "trust-remote", "other/"))
    assert "derived" in plan(client, "acme/dense-8B-NVFP4")["origin"]
    assert "derived" in plan(client, "acme/dense-70B")["origin"]


def through(empty, client):
    """Returns the options that give the fake engine to a model's recipe, and points the client at the cluster."""
    client.env["SPARKD_SOCKET"] = empty.cluster.env["SPARKD_SOCKET"]
    client.env["HF_ENDPOINT"] = "http://127.0.0.1:1"
    return [*listen_arguments(empty.cluster.mode), *engine_arguments(Mode.LOCAL, FAKE_ENGINE)]


def test_a_failed_tool_call_is_told_while_the_model_serves_and_the_export_runs(empty, client):
    options = through(empty, client)
    empty.hub.add(TINY, "acme/tiny")
    result = client("run", "acme/tiny", *options, "-e", 'FAKE_ANSWER=<tool_call>{"name": "get_weather"}')
    assert "derived from the model's own files" in result.stderr
    (status,) = empty.report("status")["deployments"]
    assert (status["name"], status["phase"], status["tool_call"]) == ("tiny", "ready", "fails")
    assert "the parser does not fit" in empty.sparkd("status").stdout
    assert "the parser does not fit" in result.stderr
    assert Metrics(empty.cluster).value("sparkd_deployment_tool_call_works") == 0

    options += ["-e", "FAKE_CALLS_TOOLS=1", "-o", "max_model_len=2048"]
    works = json.loads(client("run", "acme/tiny", "--json", *options).stdout)
    assert (works["tool_call"], works["reason"]) == ("works", "")
    assert json.loads(client("run", "acme/tiny", "--json", *options).stdout)["unchanged"]

    exported = client("export", "tiny").stdout
    for key in ("runtime", "tensor_parallel", "gpu_memory_utilization", "tool_call_parser", "reasoning_parser"):
        assert f"# {key}: " in exported
    assert "# max_model_len" not in exported
    assert yaml.safe_load(exported)["sparkd"]["tool_check"]
    client.write({"kept.yaml": exported})
    assert json.loads(client("run", "kept.yaml", "--name", "tiny", "--json").stdout)["tool_call"] == "works"


def test_a_model_is_set_and_updated_by_its_deployments_name(empty, client):
    options = through(empty, client)
    empty.hub.add(TINY, "acme/tiny")
    client("run", "acme/tiny", *options, "--nodes", "2")
    client("set", "tiny", "-e", "MINE=1")
    assert "unchanged" in client("update", "tiny").stdout
    new = empty.hub.add(TINY | {"generation_config.json": b"{}"}, "acme/tiny")
    updated = json.loads(client("update", "tiny", "--json").stdout)
    assert ([it[-12:] for it in updated["changes"]], len(updated["ranks"])) == ([new.commit[:12]], 2)


def test_consent_is_asked_for_an_untrusted_registry_and_for_a_models_own_code(empty, client):
    options = through(empty, client)
    empty.hub.add(TINY | {"tokenization_own.py": b"pass"}, "other/dense-4B")
    recipes = {"recipes/small.yaml": BORROWED, "mods/patch/run.sh": "true"}
    with as_sparks(empty, dict.fromkeys(empty.cluster.nodes, 121)):
        empty.hub.add(TINY, "acme/tiny")
        add_registry(client, recipes)
        assert_explains(client("run", "acme/tiny", *options, check=False), 2, "needs your consent", "@team/small")
        client("registry", "add", client.folder / "git/team", "--name", "team", "--trust")
        assert_explains(client("run", "other/dense-4B", *options, check=False), 2, "the Python code of other/dense-4B")


def test_each_nodes_own_memory_counts(empty, client):
    through(empty, client)
    for name in ("acme/dense-8B", "acme/hybrid-coder-80B-FP8", "acme/dense-70B"):
        empty.hub.add(MODELS[name], name)
    empty.hub.add(repository(DENSE, 300 * GB), "acme/huge")
    small, other, large = empty.cluster.nodes
    with as_sparks(empty, {small: 60, other: 60, large: 121}):
        client("config", "set", "vllm_image", IMAGE)
        try:
            anywhere = json.loads(client("plan", "acme/dense-8B", "--json").stdout)
        finally:
            client("config", "unset", "vllm_image")
        assert (anywhere["image"], flag(anywhere, "--gpu-memory-utilization")) == (IMAGE, "0.8")
        add_registry(client, {"recipes/big.yaml": "model: acme/hybrid-coder-80B-FP8\n"})
        pinned = json.loads(client("plan", "acme/hybrid-coder-80B-FP8", "--json").stdout)
        assert [it["node"] for it in pinned["ranks"]] == [large.name]
        assert "@team/big is for this model, but it needs more memory" in pinned["warnings"]
        named = client("plan", "acme/hybrid-coder-80B-FP8", "--node", small.name, "--node", other.name, "--json")
        assert len(json.loads(named.stdout)["ranks"]) == 2
        assert_explains(client("plan", "acme/huge", check=False), 2, "does not fit", "fits on 4 nodes of 121")
