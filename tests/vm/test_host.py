"""sparkd beside the rest of the machine: its memory, its firewalls, systemd and Docker."""

import shlex
import time

import pytest

from harness import assert_explains
from lab.vm.qemu import MEMORY_MIB
from owner import eventually
from reachability import accepts
from test_fabric import assert_verbs_work_between_the_ranks

FLOOR_MIB = 512


def available_mib(machine):
    return int(machine.run("awk '/^MemAvailable/ {print $2}' /proc/meminfo").stdout) >> 10


def hog(owner, mebibytes):
    owner.head.run(f"curl -sf -X POST '127.0.0.1:8000/fake/hog?mebibytes={mebibytes}'")


def kernel_kills(machine):
    return machine.run("awk '/^oom_kill/ {print $2}' /proc/vmstat").stdout.strip()


@pytest.mark.parametrize("swap", ["swapon", "swapoff"])
def test_the_guard(serving, swap):
    head = serving.head
    head.run(f"sudo {swap} --all")
    engines, absences = serving.engines(), serving.events("node-offline")
    while (spare := available_mib(head) - FLOOR_MIB) > 150:
        hog(serving, spare // 4)
        # The engine answers before it has taken the memory.
        eventually(lambda spare=spare: available_mib(head) - FLOOR_MIB < spare * 0.8)
    eventually(lambda: serving.events("memory-low"))
    for _ in range(10):
        assert serving.completes()
        time.sleep(3)
    serving.assert_untouched(engines)

    hog(serving, 2 * MEMORY_MIB)
    assert head.accepts_login()
    serving.await_serving(restarts=1)
    assert serving.metric("sparkd_deployment_restarts_total", cause="guard") == 1
    assert kernel_kills(head) == "0"
    assert serving.events("node-offline") == absences


def test_the_owner_builds_an_image_and_the_guard_ends_a_build_before_the_engine(serving):
    head, engines = serving.head, serving.engines()

    def build(step):
        head.run(f"mkdir -p source; printf 'FROM sparkd-lab\\nRUN %s\\n' {shlex.quote(step)} > source/Dockerfile")
        return serving.sparkd("image build source -t mine --node spark-1", check=False)

    built = build("echo first > /word")
    assert "is ready on spark-1, spark-2" in built.stdout, built.stderr
    assert head.run("stat -c %U ~/.cache/sparkd/builds/lock").stdout == "owner\n"

    killed = build(
        f"python3 -c 'import time; hoard = [b\"x\" * 2**22 for _ in range({MEMORY_MIB}) if not time.sleep(0.02)]'"
    )
    assert_explains(killed, 1, "the guard has killed the build", "lower -j")
    assert (kernel_kills(head), head.run("pgrep -f '[h]oard'", check=False).stdout) == ("0", "")
    assert serving.pair.on_both(lambda it: it.run("docker run --rm mine cat /word").stdout) == ["first\n"] * 2
    serving.assert_untouched(engines)


def assert_only_the_cluster_reaches_the_ranks(owner):
    assert not accepts(owner.head.address, 8000)
    assert owner.completes(f"http://{owner.head.address}:8000", owner.worker)
    assert all(it.accepts_login() for it in owner.pair.machines)
    assert accepts(owner.head.address, 8800), "Docker's own rules have been harmed"


def test_the_firewall_beside_docker_and_ufw(serving):
    head = serving.head
    engines = serving.engines()
    head.run("docker run -d --restart=always -p 8800:8000 sparkd-lab python3 -m http.server")
    eventually(lambda: accepts(head.address, 8800))
    assert_only_the_cluster_reaches_the_ranks(serving)
    # A container on Docker's bridge, such as a chat page, counts as part of its machine.
    ask = "import urllib.request as it; it.urlopen('http://172.17.0.1:8000/health')"
    head.run(f'docker run --rm sparkd-lab python3 -c "{ask}"')

    # These are the manual's rules, and one that the owner has left from an earlier launcher.
    for machine, other in (serving.pair.machines, serving.pair.machines[::-1]):
        rules = [
            "allow ssh",
            f"allow from {other.address}",
            "allow from 192.168.100.0/23",
            "allow 8000",
            "--force enable",
        ]
        machine.run("; ".join(f"sudo ufw {it}" for it in rules))
    assert_only_the_cluster_reaches_the_ranks(serving)
    head.run("sudo ufw reload")
    assert_only_the_cluster_reaches_the_ranks(serving)
    serving.assert_untouched(engines)
    assert_verbs_work_between_the_ranks(serving)

    head.reboot()
    # The port must be closed at every moment of the boot and the restart.
    deadline = time.monotonic() + 900
    while not (head.accepts_login() and serving.status().get("restarts") == 1 and serving.completes()):
        assert not accepts(head.address, 8000)
        assert time.monotonic() < deadline
    assert "Status: active" in head.run("sudo ufw status").stdout
    assert_only_the_cluster_reaches_the_ranks(serving)
    serving.serve("--expose lan")
    eventually(lambda: accepts(head.address, 8000))


def test_ufw_that_shuts_the_other_node_out_is_named(serving):
    serving.head.run("sudo ufw allow ssh; sudo ufw allow 7433; sudo ufw --force enable")
    assert_explains(serving.sparkd("fabric test", check=False), 1, "slow or broken")
    assert "ufw" in serving.findings()["link-test"]["remedy"]


def test_daemon_reload_under_a_rank_that_holds_a_device(serving):
    engines = serving.engines()
    serving.pair.on_both(lambda it: it.run("sudo systemctl daemon-reload; sudo systemctl daemon-reexec"))
    assert_verbs_work_between_the_ranks(serving)
    serving.assert_untouched(engines)
    assert not accepts(serving.head.address, 8000)


@pytest.mark.parametrize("mode", ["live-restore", "default"])
def test_an_upgrade_of_docker(serving, newest_docker, mode):
    """Docker stops its containers when it restarts, unless it has `live-restore`."""
    head, engines = serving.head, serving.engines()
    if mode == "live-restore":
        head.run("""echo '{"live-restore": true}' | sudo tee /etc/docker/daemon.json; sudo systemctl reload docker""")
        eventually(lambda: "true" in head.run("docker info --format '{{.LiveRestoreEnabled}}'").stdout)
    before = head.run("docker version --format '{{.Server.Version}}'").stdout
    head.put(*newest_docker)
    files = " ".join(f"./{it.name}" for it in newest_docker)
    head.run(f"sudo DEBIAN_FRONTEND=noninteractive apt install --yes {files}", timeout=900)
    head.run("sudo systemctl restart containerd docker")
    assert head.run("docker version --format '{{.Server.Version}}'").stdout > before
    if mode == "live-restore":
        serving.assert_untouched(engines)
    else:
        serving.await_serving(restarts=1)
    assert_verbs_work_between_the_ranks(serving)
    assert not accepts(head.address, 8000)
    eventually(lambda: serving.findings() == {})
