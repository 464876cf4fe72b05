"""Who may use the console, and what it refuses."""

import hashlib
import json
import re
import socket
import sqlite3
import ssl
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from console import browser_for, confirm, look, sign_in, typed
from console_site import Site, secret_of
from harness import BINARY, RECIPE, assert_explains, eventually
from lab import fetch
from lab.commands import environment, run
from lab.daemon import Daemon
from lab.ports import free_ports
from lab.settings import daemon_environment
from lone_client import Client, web_server

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><b id=injected>&amp;"


class Head:
    """A controller on loopback with no nodes, as on an owner's own machine."""

    def __init__(self, folder):
        self.folder = folder
        (port,) = free_ports(1)
        self.site = Site(f"http://127.0.0.1:{port}")
        self.daemon = Daemon(folder, "controller")

    def start(self, *options):
        argv = [BINARY, "controller", "--state-dir", self.folder / "state", "--listen", "127.0.0.1:0", *options]
        self.daemon.start([*argv, "--http", self.site.url.netloc, "--gateway", "none"], daemon_environment(self.folder))
        self.daemon.wait_for("answer", lambda: self.sparkd("status", check=False).returncode == 0)

    def sparkd(self, *arguments, check=True):
        env = environment(SPARKD_SOCKET=str(self.folder / "state/sparkd.sock"), SPARKD_BY="ada")
        return run([BINARY, *arguments], check=check, env=env, cwd=self.folder)

    def report(self, *arguments):
        return json.loads(self.sparkd(*arguments, "--json").stdout)

    def link(self, *options):
        return self.sparkd("page", *options).stdout.split()[-1]

    def session(self):
        return self.site.sign_in(self.link())

    def keys(self):
        return [it["name"] for it in self.report("key", "list")["keys"]]


@pytest.fixture
def head(tmp_path):
    head = Head(tmp_path)
    head.start()
    yield head
    head.daemon.stop()


def test_a_change_needs_a_session_even_on_loopback_and_the_token_only_reads(head):
    assert head.report("page")["links"] == head.report("session", "list")["sessions"] == []
    access = head.report("page", "--sign-in")
    assert "link" not in access["urls"][0]
    for secret in (None, access["token"], "0" * 32, secret_of(access["links"][0])):
        assert head.site.ask("/status.json", secret)[0] == 200
        for words in (("key", "create", "k"), ("logs", "x")):
            status, text = head.site.command(secret, *words)
            assert (status, "sparkd page" in text) == (401, True)
    assert head.site.ask("/sign-in", access["token"], "")[0] == 401
    assert head.keys() == []
    assert head.site.command(head.session(), "key", "create", "k")[0] == 200
    assert head.keys() == ["k"]


def test_a_link_works_once_and_expires(head):
    link, brief = head.link(), head.link("--ttl", "1s")
    assert isinstance(head.site.sign_in(link), str)
    assert head.site.sign_in(link) == 401
    time.sleep(1.1)
    assert head.site.sign_in(brief) == 401
    assert len(head.report("session", "list")["sessions"]) == 1
    assert head.sparkd("page", "--read-only").stdout == f"{head.site.url.geturl()}/\n"
    assert_explains(head.sparkd("page", "--ttl", "2d", check=False), 2, "--ttl")


def test_a_session_outlasts_a_restart_until_it_is_revoked(head):
    secret, other = head.session(), head.session()
    head.daemon.kill()
    head.start()
    first, second = head.report("session", "list")["sessions"]
    assert (first["user"], first["address"], first["signed_in"]) == ("ada", "127.0.0.1", True)
    assert "\nsparkd_console_sessions 2\n" in head.site.ask("/metrics")[1]
    assert not [it for it in head.folder.rglob("*") if it.is_file() and secret.encode() in it.read_bytes()]
    with head.site.open("/command", secret, json.dumps({"words": ["events", "--follow"]})) as following:
        assert b"a link is made" in following.readline()
        head.sparkd("session", "revoke", first["id"])
        assert b"the session or the controller has ended" in following.read()
    head.daemon.kill()
    head.start()
    assert [head.site.command(it, "gateway")[0] for it in (secret, other)] == [401, 200]
    assert [it.name for it in (head.folder / "state/sessions").iterdir()] == [second["id"]]
    assert_explains(head.sparkd("session", "revoke", first["id"], check=False), 2, "there is no session")


def test_other_sites_and_host_names_are_refused(head):
    link, secret, port = head.link(), head.session(), head.site.url.port
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": f"site.example:{port}"},
        {"Host": f"site.example:{port}", "Origin": f"http://site.example:{port}"},
        {"Host": "127.0.0.1.site.example"},
    ):
        assert head.site.sign_in(link, **headers) == 403, headers
        assert head.site.command(secret, "key", "create", "k", **headers)[0] == 403, headers
    assert head.keys() == []
    for path in ("/", "/status.json", "/history.json", "/fabric.json", "/metrics"):
        assert head.site.ask(path, Host="site.example")[0] == 401
    for method in ("GET", "OPTIONS", "PUT"):
        with head.site.open("/command", secret, method=method, Origin="https://site.example") as reply:
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (405, None)
    # An SSH tunnel may have any port, and a refusal has not spent the link.
    assert isinstance(head.site.sign_in(link, Host="localhost:1234", Origin="http://localhost:1234"), str)


def test_a_link_can_be_for_a_proxy_with_tls(head):
    link = head.link("--url", "https://Spark.example:443/")
    assert link.startswith("https://spark.example/#link=")
    assert head.site.ask("/", Host="spark.example")[0] == 200
    assert head.site.sign_in(link, Host="spark.example", Origin="http://spark.example") == 403
    secret = head.site.sign_in(link, Host="spark.example", Origin="https://spark.example")
    assert head.site.command(secret, "gateway", Origin="https://spark.example")[0] == 200
    assert head.site.command(head.session(), "gateway", Host="spark.example")[0] == 403
    assert_explains(head.sparkd("page", "--url", "http://spark.example", check=False), 2, "https://NAME")


@pytest.mark.usefixtures("needs_namespaces")
def test_another_machine_changes_only_over_tls(cluster):
    link, access = cluster.console_link(), cluster.web_access()
    plain, secure = Site(f"http://{access['address']}"), Site(link)
    for headers in ({}, {"Host": "localhost", "X_Forwarded_Proto": "https", "X_Forwarded_For": "127.0.0.1"}):
        assert plain.sign_in(link, **headers) == 403
    secret = secure.sign_in(link)
    status, text = plain.command(secret, "gateway")
    assert (status, "TLS or a tunnel" in text) == (403, True)
    assert [secure.command(it, "gateway")[0] for it in (secret, access["token"])] == [200, 401]
    assert secure.command(secret, "gateway", Host="site.example")[0] == 403
    assert [secure.ask("/status.json", it)[0] for it in (None, access["token"], secret)] == [401, 200, 200]


def test_the_certificate_lasts_and_the_owners_own_is_taken(head):
    def served():
        link = head.report("page", "--sign-in")["links"][-1]
        return ssl.get_server_certificate((urlsplit(link).hostname, urlsplit(link).port))

    certificates = []
    own, key = head.folder / "own.crt", head.folder / "own.key"
    run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a", "-keyout", key, "-out", own])
    for options in ((), (), ("--https-cert", own, "--https-key", key)):
        head.daemon.stop()
        head.start("--https", "127.0.0.1:0", *options)
        certificates.append(
            (
                hashlib.sha256(ssl.PEM_cert_to_DER_cert(served())).hexdigest(),
                head.report("page", "--sign-in")["certificate_sha256"],
            )
        )
    assert len({*certificates[0], *certificates[1]}) == 1
    assert (served(), certificates[2][1]) == (own.read_text(), None)


def test_every_reply_has_the_policy_and_bad_requests_are_refused(head):
    for path in ("/", "/app.js", "/status.json", "/absent"):
        with head.site.open(path) as reply:
            policy = reply.headers["Content-Security-Policy"]
        assert all(it in policy for it in ("default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"))
        assert "unsafe" not in policy
    secret = head.session()
    for verb in ("exec", "controller", "page", "token", "backup", "--help", ""):
        assert head.site.command(secret, verb)[0] == 400
    for body in ("", "[]", '{"words": []}', '{"words": [1]}', '{"words": ["why", "\\u0000"]}', "[" * 400_000):
        assert head.site.ask("/command", secret, body)[0] == 400
    deep = "[" * 200_000 + "]" * 200_000
    for body in ('{"words": [{"a": {"b": 1}}]}', f'{{"words": {deep}}}', f'{{"words": ["why"], "input": {deep}}}'):
        assert head.site.ask("/command", secret, body)[0] == 400
    assert head.site.ask("/command", secret, " " * (512 * 1024 + 1))[0] == 413
    assert [head.site.ask(f"/history.json?hours={it}")[0] for it in ("0", "x", "169", "168")] == [400, 400, 400, 200]
    with socket.create_connection(("127.0.0.1", head.site.url.port)) as connection:
        connection.sendall(b"\x16\x03 nonsense\r\n\r\n")
        assert b" 400 " in connection.recv(100)


def test_commands_are_limited_and_end_with_their_client(head):
    def children():
        return run(["pgrep", "--parent", str(head.daemon.process.pid)], check=False).stdout.split()

    secret = head.session()
    following = [head.site.open("/command", secret, json.dumps({"words": ["events", "-f"]})) for _ in range(32)]
    assert head.site.command(secret, "gateway")[0] == 429
    assert all(it.readline() for it in following)
    assert len(children()) == 32
    for it in following:
        it.close()
    eventually(lambda: children() == [])
    assert head.site.command(secret, "gateway")[0] == 200


def test_a_session_has_the_owners_linked_recipes_and_follows_their_registries(local):
    client = Client(local.folder / "home")
    client.folder.mkdir()
    client.env["SPARKD_SOCKET"] = str(local.cluster.socket)
    repository = client.commit("plain", {"recipes/theirs.yaml": RECIPE})
    client("registry", "add", "--trust", repository)
    work = local.write(
        "work/recipes/compose.yaml", "services: {a: {image: b, command: 'vllm serve ${M:-small}'}}"
    ).parents[1]
    (work / "recipes/linked.yaml").symlink_to(local.write("elsewhere.yaml", RECIPE + "mods: [mods/chat-template]\n"))
    (work / "mods").mkdir()
    (work / "mods/chat-template").symlink_to("../../mods/own")
    (local.mod("own", "true") / "inner").symlink_to("/etc/passwd")
    link = run([BINARY, "page"], env=client.env, cwd=work).stdout.split()[-1]
    site = Site(link)
    secret = site.sign_in(link)

    def start(recipe):
        return site.command(secret, "run", recipe, "-d", *local.options)[1]

    assert '"status":0' in start("recipes/linked.yaml")
    again = local.sparkd("run", "recipes/linked.yaml", *local.options, "--json", cwd=work)
    assert json.loads(again.stdout)["changes"] == []
    assert "run it in a terminal" in start("recipes/compose.yaml")
    assert '"status":0' in start("@plain/theirs")
    client("registry", "add", repository)
    assert "needs your consent" in start("@plain/theirs")
    client("registry", "remove", "plain")
    assert "there is no registry" in start("@plain/theirs")


def test_every_change_says_who_made_it(local):
    link = local.cluster.console_link()
    site = Site(link)
    secret = site.sign_in(link)
    (session,) = local.report("session", "list")["sessions"]
    local.sparkd("run", local.recipe, *local.options, env={"SUDO_USER": "ada"})
    assert [it["by"] for it in local.events("run") + local.events("ready")] == ["ada", None]
    for kind, line in (
        ("key", "key create k"),
        ("alias", "alias set a demo"),
        ("profile", "profile save p"),
        ("restart", "restart demo"),
        ("run", "set demo -e A=1"),
        ("rollback", "rollback demo"),
        ("stop", "stop demo"),
        ("start", "start demo"),
        ("profile", "profile rm p"),
        ("remove", "rm demo --yes"),
        ("node-drained", "node drain spark-2"),
        ("node-undrained", "node drain spark-2 --undo"),
    ):
        assert '"status":0' in site.command(secret, *line.split())[1], line
        assert local.events(kind)[-1]["by"] == f"{session['user']} (console session {session['id']})", line
    local.pipe(b"hunter22", "secret", "set", "WORD")
    local.sparkd("session", "revoke", "--all")
    assert [it["by"] for it in local.events("secret") + local.events("session")[-1:]] == [session["user"]] * 2
    assert f"is revoked, by {session['user']}" in local.sparkd("events").stdout


def test_a_days_history_outlasts_a_kill(local):
    access = local.cluster.web_access()
    site = Site(f"http://{access['address']}")

    def samples(query):
        return json.loads(site.ask(f"/history.json?{query}", access["token"])[1])["samples"]

    local.run("--name", "busy")
    endpoint = local.cluster.status()["deployments"][0]["endpoint"]
    eventually(
        lambda: fetch(endpoint + "/v1/completions", {"model": "fake/model", "prompt": "a"})
        and any(it.get("generation_tokens_per_second") for it in samples("deployment=busy&hours=1"))
    )
    local.cluster.kill_controller()
    with closing(sqlite3.connect(local.cluster.controller_dir / "sparkd.db")) as database, database:
        database.execute("UPDATE samples SET unix_ms = unix_ms - 23 * 3600000 WHERE subject = 'deployment/busy'")
    local.cluster.start_controller()
    assert samples("deployment=busy&hours=24")[0]["unix_ms"] < 1000 * time.time() - 22 * 3600000
    assert samples("node=spark-2")[-1]["memory_used_bytes"] > 0


@pytest.mark.heavy
def test_names_logs_and_replies_are_shown_as_text(harness):
    # The mod's name ends up in the reason, and its output in the last lines.
    name = "<b id=injected><img src=x onerror=alert(1)>"
    mod = harness.mod(name, "cat markup; exit 1")
    Path(mod, "markup").write_text(MARKUP + "\n")
    harness.run("--apply-mod", mod, "-o", "model=<i>model", check=False)
    harness.run("--name", "talker", "--solo", "-e", f"FAKE_STREAMED_WORD={MARKUP}")
    harness.write("recipes/<i>.yaml", RECIPE + f"description: {json.dumps(MARKUP)}\n")
    with browser_for(harness.cluster, harness.folder) as browser:

        def shows(text, selector):
            browser.expect(text, selector)
            assert browser.script("return document.querySelectorAll('#injected, main img, main script').length") == 0
            assert browser.driver.title.endswith("sparkd")

        sign_in(browser, harness.cluster, cwd=harness.folder)
        shows(name, ".problems")
        shows("<i>model", "table")
        browser.press("demo")
        shows(MARKUP, ".log")
        browser.press("Logs")
        shows(MARKUP, ".log")
        browser.visit("Events")
        shows(name, ".events")
        browser.visit("Start a model")
        shows(MARKUP, ".picks")
        browser.visit("Chat")
        browser.fill("Message", MARKUP + "\n")
        shows(MARKUP, ".question")
        shows(MARKUP, ".answer")
        browser.driver.get(browser.script("return location.origin") + "/#/deployment/--all/settings")
        shows("There is no such deployment", "main")
        assert browser.errors() == []
        refused = "try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; }"
        assert browser.script(refused) == "TypeError"


@pytest.mark.heavy
def test_trust_is_asked_for_and_holds_only_for_what_was_shown(local):
    client = Client(local.folder)
    client("registry", "add", client.commit("plain", {"recipes/theirs.yaml": RECIPE + "pre_exec: echo sly\n"}))
    home = {"HOME": str(client.folder), "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": ""}
    link = local.sparkd("page", env=home).stdout.split()[-1]
    with browser_for(local.cluster, local.folder) as browser:
        browser.driver.get(link)
        browser.visit("Start a model")
        browser.press("@plain/theirs")
        browser.fill("More options, as on the command line", typed(local.options) + "\n")
        browser.press("Start")
        browser.expect("Do you trust this recipe?")
        browser.expect("echo sly", "dialog .block")
        look(browser, "trust")
        browser.press("Cancel")
        assert local.cluster.status()["deployments"] == []
        browser.press("Start")
        confirm(browser, "Trust and run", "run @plain/theirs")
        browser.expect("ready", "h1")

    with web_server(local.write("www/demo.yaml", RECIPE).parent) as base:

        def consent(*options):
            return local.sparkd("run", f"{base}/demo.yaml", *local.options, "-d", *options, env=home, check=False)

        shown = re.search(r"--consent \w+", consent().stderr)[0].split()
        local.write("www/demo.yaml", RECIPE + "pre_exec: echo swapped\n")
        assert_explains(consent(*shown), 2, "it has changed since you consented", "echo swapped")
        local.write("www/demo.yaml", RECIPE)
        assert consent(*shown).returncode == 0


@pytest.mark.heavy
@pytest.mark.usefixtures("needs_namespaces")
def test_a_browser_with_the_token_only_looks(local):
    local.run()
    access, link = local.cluster.web_access(), local.cluster.console_link()
    with browser_for(local.cluster, local.folder) as browser:
        browser.driver.get(f"http://{access['address']}/#link={secret_of(link)}")
        browser.expect("The link was not sent")
        browser.expect("locked", "#connection")
        browser.errors()
        look(browser, "locked")
        browser.fill("Token", "wrong ü\n")
        browser.expect("The token is wrong")
        browser.fill("Token", access["token"] + "\n")
        browser.expect("live", "#connection")
        browser.driver.refresh()
        browser.press("demo")
        browser.expect("Ranks")
        assert "Stop" not in browser.text("button")
        browser.press("Logs")
        browser.expect("can only look")
        assert [it for it in browser.errors() if "401" not in it] == []


@pytest.mark.heavy
def test_a_page_of_a_named_origin_can_call_the_gateway(cluster, gateway, tmp_path):
    call = """
        const [url, key, done] = arguments;
        fetch(url, {headers: {Authorization: "Bearer " + key}}).then(it => done(it.status), () => done("blocked"));
    """
    origin = f"http://{cluster.web_access()['address']}"
    url = f"http://{gateway.address}/v1/models"
    with browser_for(cluster, tmp_path) as browser:
        driver = browser.driver
        driver.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})  # The console itself may call nothing else.
        driver.get(origin)
        assert driver.execute_async_script(call, url, gateway.key) == "blocked"
        cluster.sparkd("config", "set", "cors_origins", f"app://notes, {origin}/")
        try:
            assert [driver.execute_async_script(call, url, it) for it in (gateway.key, "wrong")] == [200, 401]
        finally:
            cluster.sparkd("config", "unset", "cors_origins")
