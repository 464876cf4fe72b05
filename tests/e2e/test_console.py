"""What an owner does in the console, in Chromium, at a desk and on a phone."""

import os
import signal

import pytest

from benchmark_tools import add_llama_benchy
from console import SCREENSHOTS, browser_for, confirm, look, sign_in, typed
from fake_spark import as_sparks
from harness import RECIPE, eventually
from lab import fetch
from lab.browser import WIDTHS
from model_fixtures import DENSE, repository

pytestmark = pytest.mark.heavy

TAB, ENTER, ESCAPE = "\ue004", "\ue007", "\ue00c"
LAST_LINE_IS_IN_SIGHT = """
    const bottom = (selector) => document.querySelector(selector).getBoundingClientRect().bottom;
    return Math.abs(bottom(".log") - bottom(".log p:last-child")) < 4;
"""


@pytest.fixture(params=WIDTHS)
def browser(request, cluster, tmp_path):
    with browser_for(cluster, tmp_path, request.param) as browser:
        yield browser


def plotted(browser):
    """Returns the values of each plot's first series."""
    return browser.script("""return [...document.querySelectorAll("canvas")].map((it) =>
        globalThis.Chart?.getChart(it)?.data.datasets[0].data.map((point) => point?.y ?? point) ?? [])""")


def test_see_start_and_try(browser, harness):
    harness.write("recipes/demo.yaml", RECIPE + "description: A stand-in that starts at once\nmods: [mods/note]\n")
    harness.mod("note", "echo noted")
    sign_in(browser, harness.cluster, cwd=harness.folder)
    browser.expect("All is well")
    browser.expect("Nothing runs yet")
    assert "link" not in browser.driver.current_url
    look(browser, "overview-empty")

    browser.visit("Start a model")
    browser.expect("recipes/demo.yaml")
    look(browser, "start-search")
    browser.fill("Search the recipes, or type a Hub id or a URL", "stand-in ONCE")
    assert browser.text(".pick b") == "recipes/demo.yaml"
    browser.press("recipes/demo.yaml")
    browser.expect("on spark-1, spark-2", ".fit")
    browser.fill("Nodes", "3")
    browser.press("Update the plan")
    browser.expect("Remedy", ".note.bad")
    look(browser, "start-refused")
    browser.fill("Nodes", "2")
    browser.fill("Context length", "2048")
    gate = harness.write("gate/keep", "").with_name("open")
    more = [*harness.options, *(("-v", f"{gate.parent}:{gate.parent}") if harness.docker else ())]
    more += ["-e", f"FAKE_COMPLETIONS_FAIL_UNTIL={gate}", "-e", "FAKE_TOKEN_S=0.05", "-e", "WORDS=a 'b' $c"]
    browser.fill("More options, as on the command line", typed(more) + ENTER)
    browser.expect("--max-model-len 2048", "details")
    look(browser, "start-plan")
    browser.press("Start")
    browser.expect("There is no earlier start")
    gate.touch()
    browser.expect("ready", "h1")
    assert harness.ranks()[1]["environ"]["WORDS"] == "a 'b' $c"
    assert "console session" in harness.events("run")[0]["by"]
    # The deployment remembers the owner's own file, and not the console's copy.
    harness.write("recipes/demo.yaml", RECIPE + "env: {NEW: 1}\n")
    assert "NEW" in harness.sparkd("update", "demo", "--dry-run").stdout

    browser.visit("Chat")
    browser.expect("Ask something")
    browser.fill("Message", "Count for me" + ENTER)
    browser.expect("tokens a second", ".answer small")
    browser.fill("Message", "Once more" + ENTER)
    eventually(lambda: browser.text(".answer small").count("the first after") == 2)
    look(browser, "chat")

    browser.visit("Overview")
    eventually(lambda: harness.complete() and any(map(any, plotted(browser))))
    browser.expect("demo ", ".key")
    assert browser.script("return document.querySelectorAll('.spark').length") == 2
    if harness.cluster.mode.has_namespaces:
        assert "10 Gb/s" in browser.script("return document.querySelector('.cable').textContent")
    look(browser, "overview")
    browser.press("spark-2")
    browser.expect("History")
    eventually(lambda: plotted(browser) and plotted(browser)[0], 60)
    look(browser, "node")

    browser.visit("Overview")
    browser.press("demo")
    browser.expect("Started in")
    look(browser, "deployment")
    gate.unlink()
    browser.press("Restart")
    confirm(browser, "Restart", "restart demo")
    browser.expect("and is shown in grey")
    browser.expect("last", ".phases .current")
    look(browser, "restarting")
    assert all(url.startswith(browser.script("return location.origin")) for url in loaded_by(browser))


def loaded_by(browser):
    return browser.script("return performance.getEntriesByType('resource').map(it => it.name)")


def test_operate(browser, local):
    local.run()
    sign_in(browser, local.cluster)
    browser.visit("Profiles")
    browser.fill("Name", "  " + ENTER)
    assert browser.script("return document.querySelector('input:invalid')?.name") == "name"
    browser.fill("Name", "day" + ENTER)
    browser.expect("in use")
    browser.visit("Overview")
    browser.press("demo")
    browser.press("Settings")
    browser.expect("vllm serve", ".block")
    browser.fill("Context length", "4,096" + ENTER)
    assert browser.script("return document.querySelector('input:invalid')?.name") == "context"
    browser.fill("Context length", "4096")
    look(browser, "settings")
    browser.press("Show the difference")
    browser.expect("4096", "dialog .changes")
    assert local.status()["revision"] == 1
    look(browser, "settings-difference")
    confirm(browser, "Apply", "set demo -o max_model_len=4096")
    eventually(lambda: (it := local.status())["revision"] == 2 and it["phase"] == "ready")
    assert "4096" in local.ranks()[0]["argv"]

    browser.press("Revisions")
    browser.expect("Revision 2")
    look(browser, "revisions")
    browser.press("Roll back to revision 1")
    confirm(browser, "Roll back", "rollback demo 1")
    eventually(lambda: (it := local.status())["revision"] != 2 and it["phase"] == "ready")
    assert "4096" not in local.ranks()[0]["argv"]

    browser.press("Stop")
    browser.press("Cancel")
    assert local.status()["phase"] == "ready"
    browser.press("Stop")
    confirm(browser, "Stop", "stop demo")
    local.assert_nothing_runs()
    browser.press("Settings")
    browser.fill("Memory share, 0 to 1", "0,5" + ENTER)
    browser.expect("this starts it. sparkd set demo -o gpu_memory_utilization=0.5", "dialog")
    browser.driver.back()
    eventually(lambda: not browser.text("dialog[open]"))
    browser.press("Start")
    confirm(browser, "Start", "start demo")
    browser.expect("ready", "h1")

    local.sparkd("stop", "demo")
    local.run("--name", "other", "--solo")
    browser.visit("Profiles")
    eventually(lambda: "in use" not in browser.text("table"))
    browser.press("Use")
    browser.expect("other", "dialog .facts")
    look(browser, "profiles")
    confirm(browser, "Switch", "profile use day")
    phases = {"demo": "ready", "other": "stopped"}
    eventually(lambda: {it["name"]: it["phase"] for it in local.cluster.status()["deployments"]} == phases)
    local.sparkd("profile", "rm", "day")
    browser.visit("Events")
    browser.fill("Search", "console session")
    browser.expect("rollback", ".events")
    look(browser, "events")


def test_understand(browser, local):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    local.run(
        "--name", "broken-" + "long" * 12, "-e", "FAKE_EXIT_AT_START=1:3", "-e", f"FAKE_LAST_WORDS={error}", check=False
    )
    feed = local.write("feed", "".join(f"line {it} of the log\n" for it in range(3000)))
    local.run("--apply-mod", local.mod("talk", f"tail -n +1 -f {feed} &"))
    sign_in(browser, local.cluster)
    browser.expect("1 thing needs a look")
    look(browser, "overview-failed")
    browser.press("broken-" + "long" * 12)
    browser.expect("Remedy", ".note.bad")
    browser.expect("The first cause")
    assert [error in it for it in browser.text(".deciding").splitlines()] == [True]
    assert "Rank 0 on" in browser.text()
    look(browser, "why")

    browser.visit("Overview")
    browser.press("demo")
    browser.press("Logs")
    browser.expect("following", ".tally")
    with feed.open("a") as file:
        file.write("a (new) line\n")
    browser.expect("a (new) line", ".log")
    assert browser.script(LAST_LINE_IS_IN_SIGHT)
    assert len(browser.text(".log p").splitlines()) < 600
    look(browser, "logs")
    browser.fill("Search", "LINE 123 of")
    browser.expect("2 of 6,0", ".tally")
    browser.fill("Rank", "1")
    browser.expect("1 of 6,0", ".tally")
    assert browser.text(".log mark") == "line 123 of"
    look(browser, "logs-search")
    browser.script("document.querySelector('.log button').click()")
    browser.expect("line 124 of the log", ".log")

    os.kill(local.cluster.nodes[1].agent.process.pid, signal.SIGSTOP)
    try:
        browser.visit("Doctor")
        browser.expect("Examining the nodes")
        look(browser, "loading")
    finally:
        local.cluster.nodes[1].kill_agent()
    browser.visit("Overview")
    browser.expect("spark-2: it is offline")
    look(browser, "overview-offline")
    browser.visit("Doctor")
    finding = next(it for it in local.findings().values() if it["subject"] == "spark-2")
    browser.expect(finding["remedy"].replace("`", ""), ".entries")
    look(browser, "doctor")
    local.cluster.kill_controller()
    browser.expect("The controller does not answer")
    browser.save(SCREENSHOTS / f"{browser.device}-light-lost.png")
    local.cluster.start_controller()
    browser.expect("live", "#connection")
    assert "Read-only" not in browser.script("return document.querySelector('.who').textContent")


def test_manage(browser, local):
    local.run()
    sign_in(browser, local.cluster)
    browser.visit("Keys and aliases")
    browser.fill("Name", "laptop", within="New key")
    browser.fill("Requests at once", "4" + ENTER)
    confirm(browser, "Create it", "key create laptop --max-concurrent 4")
    key = browser.text("dialog .command:not(.shell) code")
    look(browser, "key-created")
    browser.press("Close")
    browser.fill("Name", "coding", within="New alias")
    browser.fill("Model", "demo")
    browser.fill("Defaults", "temperature=0.6 'stop=[\"a b\"]'" + ENTER)
    browser.expect("temperature=0.6", "table")
    browser.press("Edit", within="coding")
    browser.fill("Forced", "n=1" + ENTER)
    browser.expect("n=1 (forced)", "table")
    browser.press("Edit", within="laptop")
    browser.fill("Priority", "high")
    browser.press("Change the key")
    browser.expect("high", "table")
    look(browser, "keys")
    report = local.report("gateway")
    assert (report["keys"][0]["max_concurrent"], report["aliases"][0]["defaults"]["stop"]) == (4, ["a b"])

    browser.visit("Usage")
    chat = {"model": "coding", "messages": []}
    url = f"http://{local.cluster.gateway}/v1/chat/completions"
    assert fetch(url, chat, headers={"Authorization": f"Bearer {key}"}).status == 200
    browser.expect("laptop", ".card:last-child")
    browser.driver.refresh()
    browser.expect("By model and key")
    eventually(lambda: plotted(browser) and plotted(browser)[0][-1:] > [0])
    look(browser, "usage")

    browser.visit("Connect a client")
    browser.fill("Client", "Codex")
    browser.press("Show the settings")
    browser.expect("In ~/.codex/", "dialog")
    assert f"http://{local.cluster.gateway}/v1" in browser.text("dialog .block")
    look(browser, "connect")
    browser.press("Close")
    browser.visit("Keys and aliases")
    browser.press("Revoke", within="laptop")
    confirm(browser, "Revoke", "key revoke laptop")
    assert fetch(url, chat, headers={"Authorization": f"Bearer {key}"}).status == 401

    browser.visit("Sessions")
    browser.expect("this browser")
    look(browser, "sessions")
    browser.press("Sign out")
    browser.expect("This cluster is locked" if local.cluster.mode.has_namespaces else "can only look")
    assert local.report("session", "list")["sessions"] == []


def test_benchmarks_are_plotted(cluster, local):
    tool = add_llama_benchy(local)
    local.run("-e", "FAKE_TOKEN_S=0.01")
    local.sparkd("bench", "demo", "--name", "b", "--concurrency", "1,2", "--runs", "2", *tool)
    (variant,) = local.report("bench", "show", "b")["variants"]
    rows = [row for point in variant["points"] for row in point["rows"] if row["test"] == "tg8"]
    with browser_for(cluster, local.folder) as browser:
        sign_in(browser, cluster)
        for device in WIDTHS:
            browser.use(device)
            browser.visit("Benchmarks")
            browser.expect("succeeded")
            look(browser, "benchmarks")
            browser.press("b")
            eventually(lambda: [it["figures"]["tokens_per_second"]["mean"] for it in rows] in plotted(browser))
            look(browser, "benchmark")


@pytest.mark.parametrize("device", WIDTHS)
def test_a_hub_id_is_downloaded_and_deleted_again(empty, device):
    weights = repository(DENSE | {"num_hidden_layers": 2}, 0)
    weights |= {it: os.urandom(5 << 20) for it in weights if it.endswith(".safetensors")}
    model = empty.hub.add(weights, "acme/tiny")
    node = empty.cluster.nodes[0]
    with (
        as_sparks(empty, {node: 121}, "--transfer-limit", "1MB"),
        browser_for(empty.cluster, empty.folder, device) as browser,
    ):
        sign_in(browser, empty.cluster)
        browser.visit("Start a model")
        browser.fill("Search the recipes, or type a Hub id or a URL", "acme/tiny" + ENTER)
        browser.fill("Nodes", node.name)
        browser.fill("More options, as on the command line", typed(empty.options) + ENTER)
        browser.expect(f"It fits on {node.name}", ".fit")
        browser.expect("of 121 GiB is available")
        look(browser, "start-hub-id")
        browser.press("Start")
        browser.expect("MiB of", ".transfer")
        look(browser, "download")
        browser.expect("ready", "h1", timeout_s=60)
        assert model.is_whole_in(node.hf_home)

        browser.visit("Models on disk")
        browser.expect("acme/tiny")
        look(browser, "models")
        browser.press(f"Delete acme/tiny on {node.name}")
        confirm(browser, "Delete", f"model rm acme/tiny --node {node.name}")
        browser.expect("in use by tiny", "dialog")
        look(browser, "refused")
        browser.press("Close")
        empty.sparkd("stop", "tiny")
        browser.press(f"Delete acme/tiny on {node.name}")
        confirm(browser, "Delete", "model rm")
        assert model.is_whole_in(node.hf_home)
        confirm(browser, "Go ahead", "model rm")
        assert not model.folder(node.hf_home).exists()
        assert "console session" in empty.events("assets")[-1]["by"]


def test_the_keyboard_is_enough(cluster, local):
    def tab_to(label):
        for _ in range(60):
            browser.keys(TAB)
            if browser.script("return document.activeElement.innerText") == label:
                return
        pytest.fail(f"the tab key never reaches {label}")

    local.run()
    with browser_for(cluster, local.folder) as browser:
        sign_in(browser, cluster)
        browser.expect("demo", "table")
        tab_to("demo")
        browser.keys(ENTER)
        tab_to("Stop")
        browser.keys(ENTER)
        assert browser.script("return document.activeElement.innerText") == "Cancel"
        browser.keys(ESCAPE)
        assert browser.script("return document.activeElement.innerText") == "Stop"
        browser.keys(ENTER)
        tab_to("Stop")
        browser.keys(ENTER)
        browser.expect("stopped", "h1")
        eventually(lambda: browser.script("return document.activeElement.closest('main') != null"))
        assert browser.errors() == []
