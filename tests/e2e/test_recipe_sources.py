"""Registries, URLs, consent, and files that are out to do harm. None of it needs a cluster to be refused."""

import contextlib
import functools
import json
import os
import pty
import subprocess
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import BINARY, RECIPE, assert_explains
from lab.commands import NO_FIREWALL, SYSTEM_PATH, run

MANIFEST = (
    "registries:\n- {name: shown, recipes: public, mods: patches}\n- {name: hidden, subpath: private, visible: false}\n"
)


class Client:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "HOME": str(folder),
            "PATH": f"{NO_FIREWALL}:{SYSTEM_PATH}",
            "SPARKD_SOCKET": str(folder / "none.sock"),
        }

    def __call__(self, *arguments, check=True):
        # The memory cap is on data, since the program's libraries alone take much address space.
        return run(["prlimit", "--data=150000000", BINARY, *arguments], env=self.env, check=check, cwd=self.folder)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def plan(self, recipe):
        return self.json("plan", recipe, "--assume-nodes", "2")

    def write(self, files, under="."):
        for name, content in files.items():
            path = self.folder / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / under

    def commit(self, name, files):
        folder = self.write(files, f"git/{name}")
        for step in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m change"):
            run(["git", *step.split()], env=self.env, cwd=folder)
        return folder


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


@contextlib.contextmanager
def web_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_registry_with_a_manifest(client):
    files = {
        ".sparkrun/registry.yaml": MANIFEST,
        "public/a/one.yaml": RECIPE + "description: Fast Qwen\n",
        "private/two.yaml": RECIPE,
    }
    client("registry", "add", client.commit("repo", files))
    assert [it["name"] for it in client.json("registry", "list")["registries"]] == ["shown", "hidden", "sparkd"]
    assert [it["name"] for it in client.json("recipe", "search", "qwen", "FAST", "fake")["recipes"]] == ["@shown/a/one"]
    assert "@hidden/two" not in client("recipe", "list").stdout
    assert "@hidden/two" in client("recipe", "list", "--all").stdout
    assert "Fast Qwen" in client("recipe", "show", "one").stdout
    assert [client.plan(it)["model"] for it in ("one", "@shown/one", "@shown/a/one", "@hidden/two")] == [
        "fake/model"
    ] * 4
    assert_explains(client("plan", "two", check=False), 2, "no such recipe")

    client.commit("repo", {"public/b/one.yaml": RECIPE})
    client("registry", "update", "shown")
    assert_explains(client("plan", "one", check=False), 2, "@shown/a/one, @shown/b/one")
    client("registry", "remove", "shown")
    assert_explains(client("plan", "@shown/one", check=False), 2, "no registry `shown`")
    assert client.plan("@hidden/two")["model"] == "fake/model"


def test_a_failed_update_keeps_the_clone(client):
    folder = client.commit("plain", {"recipes/one.yaml": RECIPE})
    client("registry", "add", folder)
    folder.rename(folder.with_name("gone"))
    assert_explains(client("registry", "update", check=False), 1, "git cannot clone")
    assert client.plan("@plain/one")["model"] == "fake/model"


def test_mods_and_includes_resolve_across_registries(client):
    client(
        "registry",
        "add",
        "eugr",
        client.commit("theirs", {"recipes/x.yaml": RECIPE, "mods/shared/run.sh": "echo from eugr"}),
    )
    own = {
        ".sparkrun/registry.yaml": MANIFEST,
        "public/base.yaml": RECIPE + "mods: [mods/own, mods/shared]\n",
        "patches/own/run.sh": "echo own",
    }
    client("registry", "add", "--trust", client.commit("repo", own))
    client.write({"mine.yaml": "include: '@shown/base'\nmodel: other/model\n"})
    assert client.plan("mine")["model"] == "other/model"
    assert_explains(
        client("run", "mine", check=False), 2, "not trusted the mod @eugr/shared", "echo own", "echo from eugr"
    )


def test_a_foreign_recipe_reaches_none_of_the_users_files(client):
    private = client.write({"run.sh": "echo private"}, "private")
    folder = client.folder / "git/sly/mods"
    folder.mkdir(parents=True)
    (folder / "link").symlink_to(private)
    attempts = [
        f"mods: [{private}]",
        "mods: [link]",
        "mods: [../../../../../private]",
        f"pre_exec: [{{copy: {private}}}]",
    ]
    client(
        "registry",
        "add",
        client.commit("sly", {f"recipes/{number}.yaml": RECIPE + it for number, it in enumerate(attempts)}),
    )
    for number in range(len(attempts)):
        assert_explains(client("run", f"@sly/{number}", "--trust", check=False), 2, f"@sly/{number}.yaml:10")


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


def test_a_registrys_recipe_runs_with_its_mod(bench, client):
    files = {
        "recipes/demo.yaml": RECIPE + "mods: [mods/note]\n",
        "mods/note/run.sh": 'echo -n hi > "$WORKSPACE_DIR/note"',
    }
    client("registry", "add", "--trust", client.commit("plain", files))
    home = {"HOME": str(client.folder), "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": ""}
    bench.sparkd("run", "@plain/demo", *bench.options, "-e", "FAKE_READ=note", env=home)
    assert [list(rank["files"].values()) for rank in bench.ranks()] == [["hi"]] * 2


def test_a_plan_warns_of_the_mods_that_run_would_not_find(client):
    client.write({"r.yaml": RECIPE + "mods: [mods/here, mods/absent, '@elsewhere/far']\n", "mods/here/run.sh": ":"})
    plan = client.json("plan", "r.yaml", "--assume-nodes", "2", "--apply-mod", "nowhere", "--apply-mod", "mods")
    first, second, third = (it for it in plan["warnings"] if "`run` refuses" in it)
    assert "`mods/absent` was not found" in first
    assert "nowhere: there is no such mod" in second
    assert "mods: the mod has no run.sh" in third
    assert plan["name"] == "r"


def test_a_listing_has_the_model_of_an_included_recipe(client):
    client.write(
        {"base.yaml": "model: org/big", "child.yaml": "include: base", "loop.yaml": "include: loop"}, "recipes"
    )
    found = client("recipe", "search", "org/big").stdout
    assert [it in found for it in ("base", "child", "loop")] == [True, True, False]


def test_lint(client):
    client.write(
        {"good.yaml": RECIPE, "odd.yaml": RECIPE + "modz: []\n", "bad.yaml": RECIPE + "mods: [absent]\n"}, "all"
    )
    assert client("recipe", "lint", "all/good.yaml", "all/odd.yaml").returncode == 0
    assert_explains(client("recipe", "lint", "--strict", "all/odd.yaml", check=False), 2, "1 of 1")
    rows = json.loads(client("recipe", "lint", "all", "--json", check=False).stdout)["recipes"]
    assert [(bool(it["error"]), len(it["warnings"])) for it in rows] == [(True, 0), (False, 0), (False, 1)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_recipe_saved_on_windows_gives_the_same_plan(client, encoding):
    client.write({"a/r.yaml": RECIPE, "b/r.yaml": RECIPE.replace("\n", "\r\n").encode(encoding)})
    assert client.plan("b/r.yaml") == client.plan("a/r.yaml")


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
