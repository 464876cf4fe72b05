"""A secret reaches the engine, and nothing else."""

from harness import RECIPE, Metrics, assert_explains

TOKEN = "hf_made-up-for-this-test"
KEY = "a key, with 'quotes' and $signs"
USES_THEM = RECIPE.replace("  vllm serve", '  echo "I got $HF_TOKEN and $MY_KEY"\n  vllm serve') + (
    "env:\n  HEADER: Bearer $MY_KEY\n"
)


def set_secret(harness, name, value):
    result = harness.pipe(f"{value}\n".encode(), "secret", "set", name)
    assert result.returncode == 0, result.stderr
    return result.stderr.decode()


def test_a_value_reaches_the_engine_and_shows_nowhere(either):
    for name, value in {"HF_TOKEN": TOKEN, "MY_KEY": KEY, "UNUSED": "not named anywhere"}.items():
        set_secret(either, name, value)
    either.write("demo.yaml", USES_THEM)
    started = either.run("--apply-mod", either.mod("nosy", "env"))
    for rank in either.ranks():
        seen = rank["environ"]
        assert (seen["HF_TOKEN"], seen["HEADER"], seen.get("UNUSED")) == (TOKEN, f"Bearer {KEY}", None)

    cluster = either.cluster
    backup = either.folder / "backup"
    verbs = [["status"], ["status", "demo"], ["logs", "demo"], ["events"], ["history", "demo"], ["export", "demo"]]
    verbs += [["plan", either.recipe, *either.options], ["secret", "list"], ["backup", backup]]
    verbs += [["restore", "--list", backup]]
    results = [started, *(either.sparkd(*verb, *form) for verb in verbs for form in ([], ["--json"]))]
    texts = [it.stdout + it.stderr for it in results] + [Metrics(cluster).text, cluster.controller.log.read_text()]
    for node in cluster.nodes:
        texts.append(node.agent.log.read_text())
        stored = (it for it in node.state_dir.rglob("*") if it.is_file() and not it.name.startswith("log"))
        texts += [it.read_text(errors="replace") for it in stored]
        if either.docker:
            texts.append(
                node.docker("inspect", *node.docker("ps", "-q", "--filter=label=sparkd.node").stdout.split()).stdout
            )
    assert "I got *** and ***" in either.sparkd("logs", "demo").stdout
    assert [it for it in texts if TOKEN in it or KEY in it] == []


def test_a_changed_value_comes_with_the_next_restart(harness):
    set_secret(harness, "HF_TOKEN", TOKEN)
    harness.run()
    assert "demo" in set_secret(harness, "HF_TOKEN", "hf_another")
    assert [(it["name"], it["outdated_in"]) for it in harness.report("secret", "list")["secrets"]] == [
        ("HF_TOKEN", ["demo"])
    ]
    harness.sparkd("restart", "demo")
    assert harness.ranks()[1]["environ"]["HF_TOKEN"] == "hf_another"
    harness.sparkd("secret", "rm", "HF_TOKEN")
    harness.sparkd("restart", "demo")
    assert "HF_TOKEN" not in harness.ranks()[1]["environ"]


def test_a_key_that_guards_a_deployment_cannot_be_lost_by_accident(harness):
    set_secret(harness, "HF_TOKEN", TOKEN)
    harness.run("-e", f"COPY={TOKEN}", "--", "--api-key", "made-up-key")
    serving = harness.processes()
    exported = harness.write("elsewhere/demo.yaml", harness.sparkd("export", "demo").stdout)
    assert TOKEN not in exported.read_text()
    assert_explains(harness.sparkd("run", exported, check=False), 1, "sparkd secret set API_KEY")
    assert harness.processes() == serving

    set_secret(harness, "API_KEY", "another-key")
    harness.sparkd("run", exported, "-d")
    assert_explains(harness.sparkd("secret", "rm", "API_KEY", check=False), 2, "demo", "--yes")


def test_a_value_on_the_command_line_is_refused_and_not_repeated(harness):
    for words in (["HF_TOKEN", TOKEN], [f"HF_TOKEN={TOKEN}"]):
        result = harness.sparkd("secret", "set", *words, check=False)
        assert_explains(result, 2, "prompt")
        assert TOKEN not in result.stderr
    for value in (b"", b"a\0bcd", b"x" * 70000):
        assert harness.pipe(value, "secret", "set", "ODD").returncode == 2
    assert_explains(harness.sparkd("secret", "rm", "ODD", check=False), 2, "ODD")


def test_the_key_of_an_alias_cannot_be_lost_by_accident(harness):
    set_secret(harness, "FAR_KEY", "another-key")
    harness.sparkd("alias", "set", "far", "m", "--url", "http://127.0.0.1:1/v1", "--api-key-secret", "FAR_KEY")
    assert_explains(harness.sparkd("secret", "rm", "FAR_KEY", check=False), 2, "alias far", "--yes")
