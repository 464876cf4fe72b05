"""A `docker run` line, a Compose file and llama-swap's configuration, from the text to a reply."""

import json

import pytest

from harness import FAKE_ENGINE, eventually
from lab import IMAGE

ENGINE = f"{FAKE_ENGINE}:/opt/engine/bin:ro"


def deployments(harness):
    return {it["name"]: it for it in harness.cluster.status()["deployments"]}


@pytest.mark.usefixtures("needs_own_docker")
def test_a_compose_file_serves_and_its_export_is_the_same_recipe(harness):
    harness.write("app/.env", "VLLM_API_KEY=sk-very-secret\nWORDS='a $b'\n")
    harness.write("app/data/note", "beside the file")
    file = harness.write(
        "app/compose.yaml",
        f"""\
services:
  page: {{image: nginx}}
  demo:
    image: {IMAGE}
    restart: always
    ports: ["8123:8000"]
    volumes: ["{ENGINE}", "./data:/data:ro"]
    environment: [VLLM_API_KEY, "SAID=${{WORDS}}", FAKE_READ=/data/note]
    entrypoint: [bash, -ic]
    command: ["vllm serve fake/model --x '{{\\"a\\": {{\\"b\\": 1}}}}' &"]
""",
    )
    said = harness.sparkd("run", file).stderr
    assert "restart: left out" in said
    assert "the service page: left out" in said
    assert harness.status()["endpoint"].endswith(":8123")
    assert harness.complete().status == 401
    (rank,) = json.loads(harness.ask("/fake/ranks", headers={"Authorization": "Bearer sk-very-secret"}).text)
    assert bytes.fromhex(rank["environ"]["SAID"]) == b"a $b"
    assert b'{"a": {"b": 1}}' in map(bytes.fromhex, rank["argv"])
    assert rank["files"] == {"/data/note": "beside the file"}

    exported = harness.sparkd("export", "demo").stdout
    assert "very-secret" not in exported + said
    planned = harness.report("plan", harness.write("again.yaml", exported), "--assume-nodes", "1")
    assert """vllm serve fake/model --x '{"a": {"b": 1}}' --port 8123""" in planned["ranks"][0]["command"]
    assert "# restart: left out" in exported


@pytest.mark.usefixtures("needs_own_docker")
def test_a_docker_run_line_serves_through_the_images_own_entrypoint(harness):
    head = harness.cluster.nodes[0]
    head.docker("create", "--name", "source", IMAGE)
    changes = ('--change=ENTRYPOINT ["vllm", "serve"]', """--change=CMD ["fake/model", "--port", "81", "--x", "a b"]""")
    head.docker("commit", *changes, "source", "own-server:1")
    head.docker("rm", "source")
    try:
        line = ("docker", "run", "-d", "--gpus", "all", "--name", "demo", "-p", "81:81", "-v", ENGINE, "own-server:1")
        harness.sparkd("run", *line)
        assert harness.complete().status == 200
        assert harness.ranks()[0]["argv"][-1] == "a b"
        assert json.loads(harness.sparkd("run", "--json", "--", *line).stdout)["unchanged"]
    finally:
        harness.cluster.reset()
        head.docker("rmi", "own-server:1")


@pytest.mark.usefixtures("needs_own_docker")
def test_llama_swaps_models_load_on_request_and_export_writes_their_cluster_file(harness, gateway):
    file = harness.write(
        "swap.yaml",
        f"""\
macros:
  serve: vllm serve fake/model --port ${{PORT}}
models:
  "boxed:1":
    cmd: |
      docker run --rm -p ${{PORT}}:${{PORT}} -v {ENGINE} -e FAKE_MARK=boxed
      # The lab's image.
      {IMAGE} ${{serve}}
    aliases: [coding]
    filters: {{setParams: {{temperature: 0.5}}}}
  bare:
    cmd: {FAKE_ENGINE}/${{serve}} --host 127.0.0.1
    env: [FAKE_MARK=bare]
    ttl: 2
groups: {{all: {{members: [bare]}}}}
""",
    )
    assert "groups: left out" in harness.sparkd("apply", "-f", file).stderr
    assert {name: it["phase"] for name, it in deployments(harness).items()} == {"boxed-1": "stopped", "bare": "stopped"}
    for name in ("boxed:1", "coding"):
        reply = gateway.chat(name).json
        assert (reply["fake_mark"], reply["fake_request"]["temperature"]) == ("boxed", 0.5)
    assert gateway.chat("bare").json["fake_mark"] == "bare"
    eventually(lambda: deployments(harness)["bare"]["phase"] == "stopped")
    assert harness.sparkd("apply", "-f", file).stdout == "The cluster is as the file says.\n"

    exported = harness.write("cluster.yaml", harness.report("export", "--all")["cluster_file"])
    harness.sparkd("apply", "-f", harness.write("none.yaml", "aliases: {}"), "--prune", "--yes")
    assert deployments(harness) == {}
    harness.sparkd("apply", "-f", exported)
    assert [gateway.chat(it).json["fake_mark"] for it in ("coding", "bare")] == ["boxed", "bare"]
