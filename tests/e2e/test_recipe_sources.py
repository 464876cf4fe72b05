"""Recipes from URLs and registries, consent, and harmful files. tests/cli/verbs/recipes_test.cc has the look-ups."""

import os
import pty
import subprocess
import zipfile

import pytest

from harness import BINARY, RECIPE, assert_explains
from lone_client import Client, web_server


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


def test_a_url_needs_consent_and_its_copy_outlasts_the_server(client):
    hooks = "pre_exec: X_TOKEN=a$(sly) true\npost_commands: touch ran\nexecutor_config: {privileged: true}\n"
    with web_server(client.write({"r.yaml": RECIPE + hooks}, "www")) as base:
        result = client("run", f"{base}/r.yaml", "-e", "HF_TOKEN=hf_mine", check=False)
        assert_explains(
            result, 2, "needs your consent", "--trust", "vllm serve fake/model", "a$(sly)", "touch ran", "privileged"
        )
        assert "hf_mine" not in result.stderr
        assert_explains(client("plan", f"{base}/absent.yaml", check=False), 2, "answers 404")
    # With consent it gets as far as the controller, which this client lacks.
    assert_explains(client("run", f"{base}/r.yaml", "--trust", check=False), 1, "copy from last time", "no controller")


def test_update_fetches_a_url_again_and_asks_for_consent(local, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(local.folder / "cache"))
    with web_server(local.write("www/demo.yaml", RECIPE).parent) as base:
        local.sparkd("run", f"{base}/demo.yaml", *local.options, "--solo", "--trust")
        local.write("www/demo.yaml", RECIPE + "env: {NEW: 1}\n")
        assert_explains(local.sparkd("update", "demo", check=False), 2, "consent")
        assert "NEW" not in local.ranks()[0]["environ"]
        local.sparkd("update", "demo", "--trust")
    assert local.ranks()[0]["environ"]["NEW"] == "1"


@pytest.mark.parametrize(("answer", "outcome"), [("y", "no controller"), ("", "did not consent")])
def test_consent_at_a_terminal(client, answer, outcome):
    client("registry", "add", client.commit("plain", {"one.yaml": RECIPE}))
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    result = subprocess.run(
        [BINARY, "run", "one"], stdin=theirs, env=client.env, capture_output=True, text=True, check=False
    )
    os.close(ours)
    os.close(theirs)
    assert "Run it? [y/N]" in result.stderr
    assert outcome in result.stderr


def test_a_registrys_recipe_runs_with_its_mod(harness, client):
    files = {
        "recipes/demo.yaml": RECIPE + "mods: [mods/note]\n",
        "mods/note/run.sh": 'echo -n hi > "$WORKSPACE_DIR/note"',
    }
    client("registry", "add", "--trust", client.commit("plain", files))
    home = {"HOME": str(client.folder), "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": ""}
    harness.sparkd("run", "@plain/demo", *harness.options, "-e", "FAKE_READ=note", env=home)
    assert [list(rank["files"].values()) for rank in harness.ranks()] == [["hi"]] * 2


HARMFUL = {
    "too large": "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)),
    "nested": "a: " + "[" * 100_000,
    "in a circle": "command: vllm serve {a}\ndefaults: {a: '{b}', b: 'x{a}'}\n",
    "in a cycle": "include: r\n",
    "larger than the limit": "#" * 50_000_000,
    "limit of 1 MiB": f"model: m\ndefaults: {{a: {'x' * 100_000}}}\nenv:\n"
    + "".join(f"  V{n}: '{{config.a}}'\n" for n in range(5000)),
}


@pytest.mark.parametrize("cause", HARMFUL)
def test_a_harmful_recipe_is_refused_under_a_memory_cap(client, cause):
    client.write({"r.yaml": HARMFUL[cause]})
    assert_explains(client("plan", "r.yaml", "--assume-nodes", "2", check=False), 2, cause)


@pytest.mark.parametrize(
    ("name", "megabytes", "cause"), [("../x", 0, "outside its folder"), ("x", 201, "more than 200 MiB")]
)
def test_a_harmful_zip_is_refused_under_a_memory_cap(client, name, megabytes, cause):
    client.write({"r.yaml": RECIPE})
    with zipfile.ZipFile(client.folder / "mod.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("run.sh", "true")
        for number in range(max(megabytes, 1)):
            archive.writestr(f"{name}{number}", bytes(1 << 20))
    assert_explains(client("run", "r.yaml", "--apply-mod", "mod.zip", check=False), 2, cause)


def test_a_shipped_recipe_is_listed_once(client):
    assert client("recipe", "list").stdout.count("cpu/minilm") == 1
