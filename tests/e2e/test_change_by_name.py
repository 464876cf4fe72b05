"""`set`, `update` and profiles, and how a start and a conversation look at a terminal."""

import shutil
import stat

import pytest

from harness import RECIPE, Harness, assert_explains, eventually
from lab.commands import run
from mock_hub import FAKE_MODEL
from terminal import Terminal

SECRET = "hf_of_the_owner"


def phases(harness):
    return {it["name"]: it["phase"] for it in harness.cluster.status()["deployments"]}


def test_set_adds_up_and_takes_back_with_no_file_left(local):
    mod = local.mod("note", 'echo -n kept > "$SPARKD_MODS/note/made"')
    local.run("--solo", "--replicas", "2", "--apply-mod", mod, "-e", f"HF_TOKEN={SECRET}", "--", "--seed", "1")
    local.recipe.unlink()
    shutil.rmtree(mod)

    preview = local.sparkd("set", "demo", "-o", "max_model_len=8192", "--dry-run")
    assert preview.stdout == "demo would change:\n  + --max-model-len 8192\n"
    told = local.sparkd("set", "demo", "-o", "max_model_len=8192", "--", "--seed", "2")
    assert told.stderr.count("  ~ --seed: 1 -> 2\n") == 1
    assert SECRET not in told.stderr
    assert local.report("set", "demo", "--idle-timeout", "1h")["unchanged"]
    local.sparkd("set", "demo", "-e", "A=b", "--unset", "seed")

    (rank,) = local.ranks()
    assert (rank["environ"]["A"], rank["environ"]["HF_TOKEN"]) == ("b", SECRET)
    assert "8192" in rank["argv"]
    assert "--seed" not in rank["argv"]
    assert local.sparkd("exec", "demo", "--", "sh", "-c", 'cat "$SPARKD_MODS/note/made"').stdout == "kept"
    replicas = local.report("ps")["deployments"]
    assert [(it["revision"], it["idle_timeout_seconds"]) for it in replicas] == [(3, 3600)] * 2
    assert "@sparkd/require-python" in [it["name"] for it in local.report("mod", "list")["mods"]]
    assert_explains(local.sparkd("set", "demo.replica-2", "--tp", "1", check=False), 2, "name demo itself")
    assert_explains(local.sparkd("update", "demo", check=False), 2, "no longer there")


def test_update_takes_the_newer_recipe_mods_and_model_and_rolls_back(empty):
    old = empty.hub.add(FAKE_MODEL)
    recipe = empty.write("deep/down/here/demo.yaml", RECIPE + "mods: [own]\n")
    empty.mod("own", "true")
    empty.mod("given", "true")
    empty.sparkd(
        "run", "deep/down/here/demo.yaml", *empty.options, "--solo", "--apply-mod", "mods/given", cwd=empty.folder
    )
    empty.sparkd("set", "demo", "-e", "MINE=1")
    assert "is unchanged" in empty.sparkd("update", "demo").stdout

    new = empty.hub.add(old.files | {"config.json": b'{"layers": 3}'})
    recipe.write_text(RECIPE + "mods: [own]\nenv: {NEW: 1}\n")
    empty.mod("given", "true; true")
    empty.hub.downloads.clear()
    changes = empty.report("update", "demo", "--dry-run")["changes"]
    assert [it.partition(":")[0] for it in changes] == ["mod given", "variable NEW", "model commit"]
    assert (empty.hub.downloads, empty.status()["revision"]) == ([], 2)
    assert empty.report("update", "demo")["changes"] == changes
    (rank,) = empty.ranks()
    assert (rank["environ"]["MINE"], rank["environ"]["NEW"], rank["argv"][2][-40:]) == ("1", "1", new.commit)

    empty.hub.add(old.files | {"config.json": b'{"layers": 4}'})
    recipe.write_text(RECIPE + "env: {FAKE_EXIT_AT_START: '0:3'}\n")
    assert_explains(empty.sparkd("update", "demo", check=False), 1, "revision 3 serves again")
    # The branch has moved on the node, and `set` changes only what it is told to.
    assert empty.report("set", "demo", "-e", "MINE=2")["changes"] == ["variable MINE: 1 -> 2"]
    assert empty.ranks()[0]["argv"][2].endswith(new.commit)


def test_update_fetches_the_registry_asks_for_trust_and_needs_no_hub(empty, monkeypatch):
    empty.hub.add(FAKE_MODEL)
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(empty.folder / name))

    def publish(text):
        root = empty.write("team/recipes/demo.yaml", text).parents[1]
        for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a"]):
            run(["git", "-C", root, *words])
        return root

    empty.sparkd("registry", "add", publish(RECIPE))
    empty.sparkd("run", "@team/demo", *empty.options, "--solo", "--trust")
    publish(RECIPE + "env: {NEW: 1}\n")
    assert_explains(empty.sparkd("update", "demo", check=False), 2, "consent")
    empty.sparkd("config", "set", "hub_mirror", "http://127.0.0.1:1")
    try:
        assert "cannot look for a newer fake/model" in empty.sparkd("update", "demo", "--trust").stderr
    finally:
        empty.sparkd("config", "unset", "hub_mirror")
    assert empty.ranks()[0]["environ"]["NEW"] == "1"


@pytest.fixture
def day_and_night(cluster, needs_namespaces, tmp_path):
    """`demo` serves. The two deployments of the night have a mod that waits for `gate`, and fails if that is empty."""
    harness = Harness(cluster, tmp_path, docker=False)
    harness.gate = harness.write("gate", "open")
    mod = harness.mod("gated", f"until [ -e {harness.gate} ]; do sleep 0.1; done; [ -s {harness.gate} ]")
    harness.run("--name", "a", "--solo", "--node", "spark-1")
    harness.run("--name", "b", "--solo", "--node", "spark-1", "--apply-mod", mod)
    assert harness.sparkd("profile", "save", "night").stdout == "night is saved, with a, b\n"
    harness.sparkd("rm", "b")
    harness.sparkd("stop", "a")
    shutil.rmtree(mod)
    harness.run()
    harness.sparkd("profile", "save", "day")
    yield harness
    for profile in harness.report("profile", "list")["profiles"]:
        harness.sparkd("profile", "rm", profile["name"])


def test_a_profile_is_prepared_while_the_other_serves_and_needs_no_client(day_and_night):
    harness = day_and_night
    attempt = harness.status()["attempt"]
    harness.gate.write_text("")
    failed = harness.sparkd("profile", "use", "night", check=False)
    assert_explains(failed, 1, "mod gated exited", "since b did not start; what serves is demo")
    eventually(lambda: phases(harness) == {"a": "stopped", "b": "failed", "demo": "ready"})

    harness.gate.unlink()
    harness.sparkd("profile", "use", "night", "-d")
    eventually(lambda: harness.report("status", "a")["deployments"][0]["ranks"][0]["phase"] == "prepared")
    harness.cluster.kill_controller()
    harness.cluster.start_controller()
    assert (harness.status()["attempt"], harness.complete().status) == (attempt, 200)
    harness.gate.write_text("open")
    eventually(lambda: phases(harness) == {"a": "ready", "b": "ready", "demo": "stopped"})
    assert [(it["name"], it["in_use"]) for it in harness.report("profile", "list")["profiles"]] == [
        ("day", False),
        ("night", True),
    ]

    back = harness.sparkd("profile", "use", "day")
    assert back.stdout == f"a is stopped\nb is stopped\ndemo is ready at {harness.status()['endpoint']}\n"
    assert (harness.status()["revision"], harness.complete().status) == (1, 200)
    assert harness.report("profile", "use", "day")["deployments"][0]["unchanged"]
    assert_explains(harness.sparkd("profile", "use", "nigth", check=False), 2, "did you mean `night`")


def test_an_engine_that_wants_an_unknown_key_is_rolled_back_and_holds_up_no_profile(local, needs_namespaces):
    keyed = RECIPE.replace("vllm serve", f"VLLM_API_KEY=$(cat {local.write('key', 'sesame-sesame')}) vllm serve")
    local.run("--solo", "--node", "spark-1")
    local.recipe.write_text(keyed)
    assert_explains(local.sparkd("update", "demo", check=False), 1, "wants an API key")
    eventually(lambda: phases(local) == {"demo": "ready"})

    local.run("--name", "a", "--solo", "--node", "spark-1", check=False)
    local.sparkd("profile", "save", "keyed")
    local.sparkd("stop", "--all")
    used = local.sparkd("profile", "use", "keyed", check=False)
    local.sparkd("profile", "rm", "keyed")
    assert_explains(used, 1, "wants an API key")
    assert phases(local) == {"a": "starting", "demo": "ready"}


def test_update_leaves_a_sleeping_model_asleep(local):
    local.run("--on-demand")
    local.sparkd("stop", "demo")
    local.recipe.write_text(RECIPE + "env: {NEW: x}\n")
    local.sparkd("update", "demo")
    assert (local.status()["phase"], local.status()["revision"]) == ("stopped", 2)


def test_a_profile_keeps_its_model_and_its_secret(empty):
    empty.hub.add(FAKE_MODEL)
    assert_explains(empty.sparkd("profile", "save", "p", check=False), 2, "nothing to save")
    empty.pipe(b"s3cret", "secret", "set", "KEY")
    empty.recipe.write_text(RECIPE + "env: {GIVEN: $KEY}\n")
    empty.run("--solo")
    empty.sparkd("profile", "save", "p")
    empty.sparkd("rm", "demo")
    empty.sparkd("model", "prune", "--older-than", "0", "--history", "--yes")
    assert_explains(empty.sparkd("model", "rm", "fake/model", check=False), 2, "profile:p needs")
    assert_explains(empty.sparkd("secret", "rm", "KEY", check=False), 2, "the profile p")
    empty.sparkd("profile", "rm", "p")
    empty.sparkd("secret", "rm", "KEY")
    empty.sparkd("model", "prune", "--older-than", "0", "--yes")
    assert "fake/model" not in empty.sparkd("model", "list").stdout


def test_a_start_leaves_two_lines_on_a_terminal_and_chat_has_a_history(local, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(local.folder))
    monkeypatch.setenv("TERM", "xterm")
    with Terminal(local.cluster, "run", local.recipe, *local.options, "-e", "FAKE_START_DELAY=1") as terminal:
        terminal.expect("Starting demo [0:0")
        terminal.expect("\n  spark-2  ")
        assert [it.split()[0] for it in terminal.lines_left()] == ["demo", "Other"]

    with Terminal(local.cluster, "chat", "demo") as terminal:
        for keys in ("b\u00e9\x01a\n", "x\x1b[Dy\n"):
            terminal.expect("> ")
            terminal.type(keys)
            terminal.expect(" tokens")
    with Terminal(local.cluster, "chat", "demo") as terminal:
        terminal.expect("> ")
        terminal.type("\x1b[A\x1b[A\x7fc\n")
        terminal.expect(" tokens")
        terminal.expect("> ")
        terminal.type("\x04")
        assert terminal.client.wait(10) == 0
    history = local.folder / "sparkd/chat-history"
    assert (history.read_text(), stat.S_IMODE(history.stat().st_mode)) == ("ab\u00e9\nyx\nabc\n", 0o600)
