"""The Debian package, installed on machines that run systemd and have never seen the checkout."""

import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from console_site import Site
from harness import FAKE_ENGINE, RECIPE, ROOT, assert_explains, eventually, or_skip
from lab import MODEL, Mode, engine_arguments, fetch, vllm_arguments
from lab.commands import run
from lab.vllm import vllm_environment
from packages import BREAK_APT, MEND_APT, NEXT_VERSION, VERSION, make_next_package, make_package, served
from reachability import accepts
from systemd_machine import USER, SystemdMachine, image_for

pytestmark = pytest.mark.heavy

INSTALL = "dpkg --install {}"


@pytest.fixture(scope="module")
def files():
    """A folder outside the checkout with two versions of the package, a recipe and the fake engine."""
    with tempfile.TemporaryDirectory(prefix="sparkd-test-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        make_package(folder / "this.deb")
        make_next_package(folder / "next.deb")
        shutil.copytree(FAKE_ENGINE, folder / "fake_engine")
        (folder / "demo.yaml").write_text(RECIPE)
        yield folder


@pytest.fixture
def install(needs_own_docker, cluster, files):
    image = or_skip("an image with systemd", image_for, files / "this.deb")
    made = []

    def make(*folders, bare=False):
        made.append(SystemdMachine(cluster.nodes[len(made)], image, [files, *folders]))
        if not bare:
            made[-1].root(INSTALL.format(files / "this.deb"))
        return made[-1]

    yield make
    for machine in made:
        machine.remove()


def serve(machine, files, *arguments, expose="lan"):
    words = [
        "sparkd",
        "run",
        str(files / "demo.yaml"),
        *engine_arguments(Mode.LOCAL, files / "fake_engine"),
        f"--expose={expose}",
        *arguments,
    ]
    return json.loads(machine.user(shlex.join([*words, "--json"])).stdout)["endpoint"]


def answers(endpoint):
    return fetch(endpoint + "/v1/completions", {"model": "fake/model", "prompt": "a"}).status == 200


def await_online(head, count):
    def online():
        result = head.user("sparkd status --json", check=False)
        return (
            result.returncode == 0 and [it["state"] for it in json.loads(result.stdout)["nodes"]] == ["online"] * count
        )

    eventually(online, 60)


def test_lintian_finds_no_error_or_warning(files):
    result = run(["lintian", "--fail-on=error,warning", files / "this.deb"], check=False, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.real_engine
def test_two_lines_make_a_cluster_that_serves_a_real_model(cluster, install):
    arguments = or_skip("vLLM and its model", vllm_arguments, Mode.LOCAL)
    engine = vllm_environment()
    head, other = (install(engine, cluster.hf_home) for _ in range(2))
    for machine in (head, other):
        # The user must be able to reach the engine, which may lie in root's home.
        machine.root(f"chmod a+x {shlex.join(map(str, engine.parents))}")
        machine.root(
            f"mkdir -p /models/hub; cp -a {cluster.hf_home}/hub/models--{MODEL.replace('/', '--')} /models/hub"
        )
        machine.root(f"chown -R {USER} /models")
        machine.user("echo 'export HF_HOME=/models' >> .bashrc")

    started = head.user("sudo sparkd init")
    assert "/models, with 1 model" in started.stderr
    other.user(started.stdout)
    await_online(head, 2)
    words = ["sparkd", "run", "cpu/distilgpt2", "--tp", "2", "--apply-mod", "chat-template", "--json", *arguments]
    head.user("sparkd config set expose lan")
    endpoint = json.loads(head.user(shlex.join(words), timeout=900).stdout)["endpoint"]
    chat = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
    assert fetch(endpoint + "/v1/chat/completions", chat).status == 200


def test_the_console_runs_the_owners_recipe_from_within_the_units_sandbox(install, files):
    head = install()
    head.user("sudo sparkd init --https 0.0.0.0:9443")
    head.user(f"mkdir recipes; cp {files}/demo.yaml recipes")
    links = head.user("sparkd page").stdout.split()
    assert links[0].startswith("http://127.0.0.1:9433/#link=")
    (link,) = [it for it in links if it.startswith(f"https://{head.address}:9443/")]
    site = Site(link)
    secret = site.sign_in(link)
    assert "@sparkd/qwen3.5-9b" in site.command(secret, "recipe", "list")[1]
    engine = map(str, engine_arguments(Mode.LOCAL, files / "fake_engine"))
    assert "demo is ready" in site.command(secret, "run", "recipes/demo.yaml", "--solo", *engine)[1]
    assert f"by {USER} (console session" in head.user("sparkd events demo").stdout
    assert "unchanged" in head.user("sparkd update demo").stdout
    head.user("sparkd rm demo; sudo sparkd init --https none")
    assert "https" not in head.user("sparkd page").stdout


def test_upgrade_watchdog_and_removal_leave_engines_serving(install, files):
    head, other = install(), install()
    assert head.root("systemd-analyze verify /lib/systemd/system/sparkd-*.service 2>&1").stdout == ""
    assert head.unit("controller", "ActiveState") == "inactive"
    other.let_in(head)
    head.user(f"sudo sparkd init --ssh {other.address}")
    await_online(head, 2)
    assert head.root(f"ps -o user= {head.unit('controller', 'MainPID')}").stdout == "sparkd\n"
    assert head.root("runuser -u nobody -- sparkd status", check=False).returncode == 1
    endpoint = serve(head, files)
    engines = [head.engines(), other.engines()]
    assert all(engines)

    def assert_untouched():
        assert [head.engines(), other.engines()] == engines
        assert answers(endpoint)

    for machine, roles in ((other, ["agent"]), (head, ["agent", "controller"])):
        before = {machine.unit(role, "MainPID") for role in roles}
        machine.root(INSTALL.format(files / "next.deb"))
        assert {machine.unit(role, "MainPID") for role in roles}.isdisjoint({*before, "0"})
        assert_untouched()

    for role in ("controller", "agent"):
        folder = f"/run/systemd/system/sparkd-{role}.service.d"
        head.root(f"mkdir {folder}; printf '[Service]\\nWatchdogSec=4\\n' > {folder}/quick.conf")
        head.root(f"systemctl daemon-reload; systemctl restart sparkd-{role}")
        first = head.unit(role, "WatchdogTimestampMonotonic")
        eventually(lambda role=role, first=first: head.unit(role, "WatchdogTimestampMonotonic") != first)
        assert head.unit(role, "NRestarts") == "0"
        head.root(f"kill -STOP {head.unit(role, 'MainPID')}")
        eventually(lambda role=role: head.unit(role, "NRestarts") == "1")
        head.root(f"rm -r {folder}; systemctl daemon-reload")
    await_online(head, 2)
    assert_untouched()

    head.user("mkdir -p .cache/huggingface; touch .cache/huggingface/kept")
    head.root("dpkg --remove sparkd; ! pgrep -f '^/usr/bin/sparkd'")
    assert_untouched()
    head.root(f"test -e /home/{USER}/.cache/huggingface/kept; " + INSTALL.format(files / "this.deb"))
    await_online(head, 2)
    assert [it["phase"] for it in head.status()["deployments"]] == ["ready"]
    head.user("sparkd stop demo")
    assert head.engines() + other.engines() == []

    head.reboot()
    await_online(head, 2)
    head.root("dpkg --purge sparkd; test ! -e /etc/sparkd; test -e /var/lib/sparkd/controller/ca.key")


def test_one_line_installs_a_release_and_one_command_upgrades_the_cluster(cluster, install, files, tmp_path):
    head, other = install(bare=True), install(bare=True)
    run([ROOT / "scripts/release", tmp_path, files / "this.deb"])
    with served(tmp_path, cluster.host_address) as release:
        line = f"curl -fsSL {release}/install.sh | sh -s {release}"
        for machine in (head, other):
            machine.root("rm /etc/apt/sources.list")
            assert f"sparkd {VERSION} is installed. Next, on the head, run" in machine.user(line).stdout
        other.user(head.user("sudo sparkd init").stdout)
        await_online(head, 2)
        endpoint = serve(head, files)
        engines = [head.engines(), other.engines()]
        run([ROOT / "scripts/release", tmp_path, files / "next.deb"])
        upgrade = head.user(line + " --download").stdout.partition("run: ")[2].strip()

    def results(options="", status=0):
        done = head.user(f"{upgrade} --json {options}", check=False, timeout=300)
        assert done.returncode == status, done.stderr
        return [(it["name"], it["result"]) for it in json.loads(done.stdout)["nodes"]]

    assert results("--dry-run") == [(other.name, "pending"), (head.name, "pending")]
    other.root(BREAK_APT)
    assert results(status=1) == [(other.name, "failed"), (head.name, "pending")]
    other.root(MEND_APT)
    assert results() == [(other.name, "upgraded"), (head.name, "upgraded")]
    assert [it["version"] for it in head.status()["nodes"]] == [NEXT_VERSION] * 2
    assert [head.engines(), other.engines()] == engines
    assert answers(endpoint)


def test_upgrade_refuses_what_it_cannot_finish(local, files, tmp_path):
    whole = (files / "next.deb").read_bytes()
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        (tmp_path / "bad.deb").write_bytes(content)
        assert_explains(local.sparkd("upgrade", tmp_path / "bad.deb", check=False), 2, "bad.deb", "download it again")
    assert_explains(local.sparkd("upgrade", files / "next.deb", check=False), 1, "not the package's systemd service")


def test_settings_and_ports_stay_closed_until_the_package_goes(install, files):
    head = install()
    for _ in range(2):
        head.user("sudo sparkd init")
        assert head.root("stat -c %a /etc/sparkd/agent.env /etc/sparkd/controller.env").stdout == "600\n600\n"
    await_online(head, 1)
    port = int(serve(head, files, "--tp", "1", expose="cluster").rpartition(":")[2])
    head.root(f": </dev/tcp/{head.address}/{port}")
    assert not accepts(head.address, port)

    head.root("chmod 644 /etc/sparkd/agent.env; " + INSTALL.format(files / "next.deb"))
    assert head.root("stat -c %a /etc/sparkd/agent.env").stdout == "600\n"
    assert not accepts(head.address, port)
    head.root("systemctl stop sparkd-agent")
    assert not accepts(head.address, port)
    head.root("dpkg --remove sparkd")
    assert "sparkd" not in head.root("nft list tables").stdout
    assert accepts(head.address, port)


def test_init_takes_over_a_one_node_cluster_and_finds_the_old_set_up(install, files):
    head, other = install(), install()
    head.user("mkdir -p .config/sparkrun/clusters")
    head.user(f"echo 'hosts: [{head.address}, {other.address}]' > .config/sparkrun/clusters/home.yaml")
    serve(head, files, "--tp", "1")
    engines = head.engines()

    other.let_in(head)
    assert "Taking over" in head.user("sudo sparkd init --ssh").stderr
    await_online(head, 2)
    assert head.engines() == engines
    assert [it["phase"] for it in head.status()["deployments"]] == ["ready"]
    assert answers(serve(head, files, "--tp", "2"))
    assert_explains(other.user("sudo sparkd init", check=False), 1, f"whose head is {head.address}")

    head.user("sparkd backup saved")
    engines = head.engines()
    assert "run just what the backup has" in head.user("sudo sparkd restore saved --yes").stdout
    assert head.engines() == engines


def test_a_laptop_works_over_ssh_with_its_own_files(install, files):
    head, laptop = install(), install()
    head.user("sudo sparkd init")
    host = f"export SPARKD_HOST=ssh://{USER}@{head.address}; "
    assert_explains(laptop.user(host + "sparkd status", check=False), 1, "cannot reach a controller over SSH")
    head.let_in(laptop)

    laptop.user(f"cp {files}/demo.yaml .; mkdir mine; echo 'echo from the laptop' > mine/run.sh")
    options = shlex.join(engine_arguments(Mode.LOCAL, files / "fake_engine"))
    laptop.user(host + f"sparkd run demo.yaml --tp 1 --apply-mod mine {options}")
    assert "from the laptop" in laptop.user(host + "sparkd logs demo").stdout
    assert laptop.user(host + "echo in | sparkd exec demo -- sh -c 'cat; hostname'").stdout == f"in\n{head.name}\n"

    laptop.user("echo FROM scratch > mine/Dockerfile; truncate --size 201M mine/bulk")
    too_large = laptop.user(host + "sparkd image build mine -t mine", check=False)
    assert_explains(too_large, 2, "must be built where it lies", "run the command on the head")

    closed = laptop.user(host + "sparkd connect codex", check=False)
    assert_explains(closed, 1, "only on the head's loopback", "sudo sparkd init --gateway 0.0.0.0:8433")
    laptop.user(re.search("`(ssh .*?)`", closed.stderr)[1] + " </dev/null >/dev/null 2>&1")
    assert "at http://127.0.0.1:8433, with no key" in laptop.user(host + "sparkd connect codex").stderr
    head.user("sudo sparkd init --gateway 0.0.0.0:8433")
    assert_explains(laptop.user(host + "sparkd connect claude-code", check=False), 2, "first key", "--yes")
    ask = 'curl -sf -H "x-api-key: $ANTHROPIC_AUTH_TOKEN" "$ANTHROPIC_BASE_URL/v1/models/$ANTHROPIC_MODEL"'
    assert '"id":"demo"' in laptop.user(host + 'eval "$(sparkd connect claude-code --yes)"; ' + ask).stdout
    assert "rollback" in laptop.user("man sparkd").stdout
    complete = ". /usr/share/bash-completion/completions/sparkd; COMP_WORDS=(sparkd logs d) COMP_CWORD=2; _sparkd"
    assert head.user(complete + "; echo $COMPREPLY").stdout == "demo\n"
