"""`connect` on the head, with a controller of its own on loopback and a server outside as its model."""

import json
import stat
import tomllib

import pytest

from harness import BINARY, assert_explains
from lab import fetch, free_ports
from lab.daemon import Daemon
from lone_client import Client


@pytest.fixture
def head(tmp_path):
    client = Client(tmp_path)
    gateway, http = (f"127.0.0.1:{it}" for it in free_ports(2))
    client.url = f"http://{gateway}"
    client.env["SPARKD_SOCKET"] = str(tmp_path / "state/sparkd.sock")
    controller = Daemon(tmp_path, "controller")
    places = ["--listen", "127.0.0.1:0", "--http", http, "--gateway", gateway]
    controller.start([BINARY, "controller", "--state-dir", tmp_path / "state", *places], client.env)
    try:
        controller.wait_for("answer", lambda: client("gateway", check=False).returncode == 0)
        client("alias", "set", "far", "--url", "http://127.0.0.1:1")
        yield client
    finally:
        controller.stop()


def keys_of(head):
    return [it["name"] for it in json.loads(head("key", "list", "--json").stdout)["keys"]]


def test_the_head_does_without_a_key_until_there_is_one_and_then_keeps_its_own(head):
    result = head("connect", "claude-code")
    assert f"export ANTHROPIC_BASE_URL={head.url}\n" in result.stdout
    assert "give --context" in result.stderr
    assert keys_of(head) == []
    assert_explains(head("connect", "codex", "--key", "mine", check=False), 2, "first key")
    head("key", "create", "other")
    assert fetch(head.url + "/v1/messages", {"model": "far"}).status == 401
    assert "invalid_api_key" in head("requests").stdout
    first, second = (json.loads(head("connect", "codex", "--json").stdout) for _ in range(2))
    assert first == second
    assert keys_of(head) == [first["key_name"], "other"]
    assert fetch(head.url + "/v1/models", headers={"x-api-key": first["key"]}).status == 200
    head("key", "revoke", first["key_name"])
    assert json.loads(head("connect", "codex", "--json").stdout)["key"] != first["key"]
    assert_explains(head("connect", "codex", "--key", "other", check=False), 2, "only its hash")


def test_write_keeps_the_rest_of_the_file_its_link_and_every_old_copy(head):
    old = '# mine\nmodel = "gpt" # for now\n\n[mcp_servers.docs]\ncommand = "docs"\n'
    real = head.write({"config.toml": old}, "dotfiles") / "config.toml"
    link = head.folder / ".codex/config.toml"
    link.parent.mkdir()
    link.symlink_to(real)
    for context in ("8192", "8192", "4096"):
        head("connect", "codex", "--write", "--context", context)
    assert link.is_symlink()
    assert old.replace('"gpt"', '"far"') in real.read_text()
    assert tomllib.loads(real.read_text())["model_context_window"] == 4096
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert sorted(it.name for it in link.parent.iterdir()) == ["config.toml", "config.toml.bak", "config.toml.bak2"]
    assert link.with_suffix(".toml.bak").read_text() == old


def test_write_takes_the_file_that_the_client_has_and_names_a_setting_that_beats_ours(head):
    head.write({".config/opencode/opencode.jsonc": "// mine\n{}", ".codex/config.toml": 'profile = "work"\n'})
    (written,) = json.loads(head("connect", "opencode", "--write", "--json").stdout)["files"]
    assert written["backup"] == str(head.folder / ".config/opencode/opencode.jsonc.bak")
    assert "config.toml sets profile" in head("connect", "codex", "--write").stderr
    (head.folder / ".codex/config.toml").chmod(0o444)
    assert_explains(head("connect", "codex", "--write", check=False), 2, "read-only")


def test_what_cannot_work_is_refused_before_a_key_is_made(head):
    head.write({".claude/settings.json": '{"env":\n oops}'})
    first = ("--key", "mine", "--yes")
    assert_explains(head("connect", "claude-code", "--write", *first, check=False), 2, "settings.json:2")
    assert_explains(head("connect", "opencode", *first, "--", check=False), 1, "no program `opencode`")
    assert_explains(head("connect", "codx", *first, check=False), 2, "did you mean `codex`")
    assert_explains(head("connect", "codex", "fat", *first, check=False), 2, "no model `fat`")
    head("alias", "set", "second", "--url", "http://127.0.0.1:1")
    assert_explains(head("connect", "codex", *first, check=False), 2, "far, second")
    assert keys_of(head) == []


def test_a_client_is_started_with_its_arguments_and_its_status_is_ours(head):
    program = head.write({"opencode": '#!/bin/sh\necho "$OPENCODE_CONFIG_CONTENT"\nprintf "%s|" "$@"\nexit 7\n'}, "bin")
    (program / "opencode").chmod(0o755)
    head.env["PATH"] += f":{program}"
    result = head("connect", "opencode", "--context", "8192", "--", "run", "a  b", "--json", check=False)
    settings, arguments = result.stdout.splitlines()
    assert (result.returncode, arguments) == (7, "run|a  b|--json|")
    assert json.loads(settings)["provider"]["sparkd"]["models"]["far"]["limit"] == {"context": 8192, "output": 2048}
    assert not (head.folder / ".config/opencode").exists()
