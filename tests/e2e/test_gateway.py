"""The gateway in front of fake engines: names, keys, aliases, metrics and `chat`."""

import json
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest

from gateway_client import marks
from harness import BINARY, Metrics, assert_explains, eventually
from lab import LabError, fetch, free_ports
from lab.commands import run
from lab.daemon import Daemon
from lab.settings import daemon_environment


@pytest.fixture
def harness(local):
    return local


def test_a_deployment_answers_to_its_name_and_to_its_models_with_the_engines_own_key(harness, gateway):
    harness.run("--", "--served-model-name", "first", "second", "--api-key", "of-the-engine")
    assert gateway.models() == {"demo": "ready", "first": "ready", "second": "ready"}
    assert [gateway.chat(it).json["model"] for it in ("demo", "second")] == ["first", "second"]
    assert "did you mean `demo`" in gateway.chat("demi").json["error"]["message"]
    for path in ("/invocations", "/sleep", "/metrics", "/fake/exit?rank=0&status=1", "/v1/completions/../../fake/hog"):
        assert gateway.ask(path, {"model": "demo"}).json["error"]["code"] == "unknown_path"
    harness.sparkd("stop", "demo")
    assert gateway.models() == {}
    assert "sparkd start demo" in gateway.chat().json["error"]["message"]


def test_the_list_says_what_a_model_can_do_under_each_of_its_names(harness, gateway):
    harness.write("model/config.json", json.dumps({"vision_config": {}}))
    harness.write("model/model.safetensors", "weights")
    harness.sparkd("alias", "set", "coding", "demo")
    options = ["--solo", "-o", f"model={harness.folder}/model", "--", "--max-model-len", "4096"]
    harness.run(*options, "--reasoning-parser", "qwen3")
    cards = [(it["max_model_len"], it["capabilities"]) for it in gateway.ask("/v1/models").json["data"]]
    assert cards == [(4096, ["completion", "thinking", "vision"])] * 3
    harness.run(*options, "--language-model-only")
    assert gateway.ask("/v1/models/demo").json["capabilities"] == ["completion"]


def test_keys_guard_every_route_and_are_stored_hashed(harness, gateway):
    other = harness.report("key", "create", "other")["key"]
    assert_explains(harness.sparkd("key", "create", "other", check=False), 2, "already")
    harness.cluster.kill_controller()
    assert not any(other.encode() in it.read_bytes() for it in harness.cluster.controller_dir.glob("sparkd.db*"))
    harness.cluster.start_controller()
    for path, body in (("/v1/models", None), ("/v1/messages", {"model": "x"}), ("/anything", None)):
        for headers in ({}, {"Authorization": f"Bearer {other[:-1]}"}):
            assert gateway.ask(path, body, headers).status == 401
    assert gateway.ask("/v1/models", headers={"x-api-key": other}).status == 200
    assert [(it["name"], it["requests"]) for it in harness.report("key", "list")["keys"]] == [
        ("other", 1),
        ("tester", 0),
    ]
    harness.sparkd("key", "revoke", "other")
    assert gateway.ask("/v1/models", headers={"x-api-key": other}).status == 401


@pytest.mark.usefixtures("needs_namespaces")
def test_with_no_key_stored_another_machine_is_refused(cluster):
    assert fetch(f"http://{cluster.gateway}/v1/models", headers={"Host": "localhost"}).status == 401


def test_an_alias_has_defaults_and_forced_parameters(harness, gateway):
    harness.run("--solo")
    forced = ("--forced", "chat_template_kwargs.enable_thinking=false")
    harness.sparkd("alias", "set", "coding", "demo", "--default", "temperature=0.6", "--default", "top_k=20", *forced)
    sent = gateway.chat("coding", top_k=5, chat_template_kwargs={"enable_thinking": True, "a": 1}).json["fake_request"]
    assert sent == {
        "model": "fake/model",
        "messages": [],
        "temperature": 0.6,
        "top_k": 5,
        "chat_template_kwargs": {"enable_thinking": False, "a": 1},
    }
    assert "no deployment serves" in harness.sparkd("alias", "set", "lost", "nothing").stderr
    assert "coding" in gateway.models()
    assert_explains(harness.sparkd("alias", "set", "x", "demo", "--forced", "stream=true", check=False), 2, "stream")


def test_an_alias_reaches_a_server_outside_with_its_secret(harness, gateway):
    harness.run("--solo", "--", "--api-key", "theirs")
    harness.sparkd(
        "alias", "set", "far", "fake/model", "--url", harness.status()["endpoint"], "--api-key-secret", "FAR"
    )
    assert "sparkd secret set FAR" in gateway.chat("far").json["error"]["message"]
    assert harness.pipe(b"theirs", "secret", "set", "FAR").returncode == 0
    eventually(lambda: gateway.chat("far").status == 200)
    harness.sparkd("stop", "demo")
    assert gateway.chat("far").json["error"]["code"] == "unreachable"


def test_a_client_that_leaves_cancels_the_engines_request(harness, gateway):
    harness.run("--solo")
    with gateway.begin_stream(max_tokens=10**6):
        assert gateway.metric("requests_in_flight", deployment="demo") == 1
    eventually(lambda: "Aborted request" in harness.sparkd("logs", "demo").stdout)
    assert gateway.metric("requests_total", model="demo", code="499") == 1


@pytest.mark.usefixtures("needs_namespaces")
def test_replicas_share_the_requests_and_follow_the_deployments_verbs(harness, gateway):
    assert harness.run("--solo", "--replicas", "2").stdout.count("is ready at") == 2
    deployments = harness.cluster.status()["deployments"]
    assert [(it["name"], it["replica_of"], it["ranks"][0]["node"]) for it in deployments] == [
        ("demo", None, "spark-1"),
        ("demo.replica-2", "demo", "spark-2"),
    ]
    with gateway.begin_stream(max_tokens=10**6):
        for _ in range(4):
            assert gateway.chat().status == 200
    served = [harness.sparkd("logs", it["name"]).stdout.count("Completed request") for it in deployments]
    assert sorted(served) == [2, 5]

    with gateway.under_load("demo") as answers:
        harness.run("--solo", "--replicas", "2", "-e", "FAKE_MARK=new")
        harness.sparkd("restart", "demo")
    assert marks(answers)[-1] == "new"
    assert gateway.metric("queue_seconds_bucket", le="0.1") == gateway.metric("queue_seconds_count")
    harness.sparkd("stop", "demo")
    harness.assert_nothing_runs()
    harness.run("--solo")
    assert [it["name"] for it in harness.cluster.status()["deployments"]] == ["demo"]


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.parametrize("node", [0, 1])
def test_expose_gateway_takes_an_open_port_off_the_lan(harness, gateway, node):
    where = ("--solo", "--node", harness.cluster.nodes[node].name)
    harness.run(*where)
    assert harness.status()["open"]
    assert "with no key: demo (port 8000)" in harness.sparkd("status").stdout
    harness.run(*where, "--expose", "gateway")
    eventually(lambda: len(harness.processes()) <= 3 and harness.status()["reason"] == "")
    host, port = harness.status()["endpoint"].removeprefix("http://").split(":")
    assert host == ("127.0.0.1", harness.cluster.nodes[1].fabric_address)[node]
    with pytest.raises(LabError):
        fetch(f"http://{harness.cluster.nodes[node].address}:{port}/health")
    assert (harness.status()["open"], gateway.chat().status) == (False, 200)
    harness.run(*where)
    assert harness.status()["endpoint"] == f"http://{harness.cluster.nodes[node].address}:8000"


@pytest.mark.usefixtures("needs_namespaces")
def test_an_engine_on_another_nodes_loopback_is_explained(harness, gateway):
    harness.run("--solo", "--node", "spark-2", "-o", "host=127.0.0.1")
    assert "--expose gateway" in gateway.chat().json["error"]["message"]


def test_metrics_count_by_model_and_key_and_a_cut_off_is_explained(harness, gateway):
    harness.run("--solo")
    gateway.chat()
    gateway.chat(stream=True, max_tokens=5)
    assert harness.events("reasoning-cut-off") == []
    gateway.chat(stream=True, max_tokens=4, fake_reasoning=True)
    gateway.chat('no "such" model')
    own = {"model": "demo", "key": "tester"}
    names = ("prompt_tokens_total", "generation_tokens_total", "time_to_first_token_seconds_count")
    assert [gateway.metric(it, **own) for it in (*names, "reasoning_cut_offs_total")] == [1 + 1 + 1, 2 + 5 + 4, 2, 1]
    assert gateway.metric("requests_total", code="200", **own) == 3
    assert gateway.metric("errors_total", reason="model_not_found", key="tester") == 1
    assert "such" not in Metrics(harness.cluster).text
    eventually(lambda: harness.events("reasoning-cut-off"))
    assert "raise max_tokens" in harness.events("reasoning-cut-off")[0]["message"]


@pytest.mark.usefixtures("gateway")
def test_chat_streams_and_needs_no_key(harness):
    harness.run("--solo")
    result = harness.sparkd("chat", "demo", "Hello", "--max-tokens", "4")
    assert result.stdout == "0 1 2 3 \n"
    assert "[4 tokens at " in result.stderr
    reply = json.loads(harness.pipe(b"Hello", "chat", "demo", "--json").stdout)
    assert (reply["content"], reply["tokens_per_second"] > 0) == ("0 1 2 ", True)
    conversation = ("chat", "demo", "--messages", "--pieces", "--json")
    *pieces, whole = map(
        json.loads, harness.pipe(b'[{"role": "user", "content": "a"}]', *conversation).stdout.splitlines()
    )
    assert ([it["piece"] for it in pieces], whole["content"]) == (["0 ", "1 ", "2 "], "0 1 2 ")
    for wrong in (b"Hello", b"[]", b'[{"a": ' * 50_000 + b"1" + b"}]" * 50_000):
        assert b"this is no list of messages" in harness.pipe(wrong, *conversation).stderr
    assert_explains(harness.sparkd("chat", "demi", "Hello", check=False), 2, "did you mean `demo`")
    harness.sparkd("stop", "demo")
    assert_explains(harness.sparkd("chat", "demo", "Hello", check=False), 1, "is stopped")


def make_certificate(folder):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "key.pem"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(["openssl", "req", "-x509", *key, *names, "-out", folder / "cert.pem"])
    return ssl.create_default_context(cafile=folder / "cert.pem")


def test_tls_serves_renews_and_checks_a_server_outside(tmp_path):
    trust = make_certificate(tmp_path)
    address, http = (f"127.0.0.1:{it}" for it in free_ports(2))
    argv = [BINARY, "controller", "--state-dir", tmp_path / "state", "--listen", "127.0.0.1:0", "--http", http]
    argv += ["--gateway", address, "--gateway-cert", tmp_path / "cert.pem", "--gateway-key"]
    env = daemon_environment(tmp_path) | {"SPARKD_SOCKET": str(tmp_path / "state/sparkd.sock")}
    env["SSL_CERT_FILE"] = str(tmp_path / "cert.pem")
    assert_explains(run([*argv, tmp_path / "cert.pem"], env=env, check=False), 2, "not the certificate's key")

    def ask(context, model):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        with pytest.raises(urllib.error.HTTPError) as refused:
            opener.open(f"https://{address}/v1/completions", json.dumps({"model": model}).encode(), timeout=60)
        return json.load(refused.value)["error"]["message"]

    controller = Daemon(tmp_path, "controller")
    controller.start([*argv, tmp_path / "key.pem"], env)
    try:
        controller.wait_for("answer", lambda: subprocess.run([BINARY, "gateway"], env=env, check=False).returncode == 0)
        # The server outside is the gateway itself, by a name that its certificate has and by one that it lacks.
        for name, host in (("right", "127.0.0.1"), ("wrong", "localhost")):
            run(
                [BINARY, "alias", "set", name, "inner", "--url", f"https://{address.replace('127.0.0.1', host)}"],
                env=env,
            )
        assert "there is no model `inner`" in ask(trust, "right")
        assert "certificate verify failed" in ask(trust, "wrong")
        assert "there is no model" in ask(make_certificate(tmp_path), "any")
    finally:
        controller.stop()
