import os
import shutil
import signal
import uuid
import zlib

import pytest

from agents import AGENTS
from fake_spark import FakeSpark
from gateway_client import Gateway
from harness import Harness, new_cluster
from lab import Mode, choose_mode
from lab.cache import cache_lock
from lab.locks import locked
from lab.model import model_cache
from lab.network import FABRIC
from mock_hub import FAKE_MODEL, MockHub, Repository


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--all-clients", action="store_true", help="run Aider and Open WebUI too, which take 8 GB")


def pytest_generate_tests(metafunc):
    if "agent_kind" in metafunc.fixturenames:
        kinds = [it for it in AGENTS if it.is_small or metafunc.config.getoption("--all-clients")]
        metafunc.parametrize("agent_kind", kinds, ids=lambda it: it.name)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipping is forbidden: {report.longrepr[-1]}"


@pytest.fixture(scope="session")
def choice():
    return choose_mode()


@pytest.fixture(scope="session")
def fake_model():
    """Puts the fake engine's model in the lab's cache, which the test processes share."""
    with locked(cache_lock("fake-model")):
        Repository("fake/model", FAKE_MODEL).put_in(model_cache())


@pytest.fixture(scope="session")
def shared_cluster(choice, fake_model):
    with new_cluster(choice.mode) as cluster:
        cluster.folder.chmod(0o711)
        yield cluster


@pytest.fixture(scope="session")
def empty_cluster(choice):
    with new_cluster(choice.mode, 3, empty=True) as cluster:
        yield cluster


@pytest.fixture
def empty(empty_cluster, tmp_path):
    """A harness with three online nodes that have no models, and with the mock Hub as `hub`."""
    harness = Harness(empty_cluster, tmp_path, docker=False)
    with MockHub(empty_cluster.host_address, empty_cluster.hub_port) as harness.hub:
        yield harness
    empty_cluster.reset()
    for node in empty_cluster.nodes:
        for folder in (node.hf_home, node.state_dir / "ledgers"):
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def needs_namespaces(choice):
    if not choice.mode.has_namespaces:
        pytest.skip(f"needs a network namespace for each node. {choice.reason}")


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster, with two online nodes and no deployment."""
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def needs_docker(choice):
    if not choice.mode.has_docker:
        pytest.skip(f"needs Docker. {choice.reason}")


@pytest.fixture
def needs_own_docker(choice):
    if choice.mode is not Mode.ISOLATED:
        pytest.skip(f"needs a network namespace and a Docker engine for each node. {choice.reason}")


@pytest.fixture
def harness(cluster, tmp_path):
    """A harness whose ranks are containers, or local processes on a machine without Docker."""
    return Harness(cluster, tmp_path, docker=cluster.mode.has_docker)


@pytest.fixture
def local(cluster, tmp_path):
    """A harness whose ranks are local processes, which start soonest."""
    return Harness(cluster, tmp_path, docker=False)


@pytest.fixture
def gateway(cluster):
    return Gateway(cluster)


@pytest.fixture
def sparks(request, cluster, tmp_path):
    """A harness with local ranks on two nodes that seem to have a GPU and a slow RDMA link, faked by `fakes`."""
    request.getfixturevalue("needs_namespaces")
    harness = Harness(cluster, tmp_path, docker=False)
    harness.fakes = [FakeSpark(tmp_path / node.name) for node in cluster.nodes]
    for fake, node in zip(harness.fakes, cluster.nodes, strict=True):
        fake.move_cable_to(node, speed_mbps=10)
        # A new interface index makes the controller forget the link tests and NCCL probes of earlier tests.
        fake.write(f"sys/class/net/{FABRIC}/ifindex", zlib.crc32(bytes(tmp_path)) >> 1)
        fake.take_over(node)
    yield harness
    for node in cluster.nodes:
        node.agent.stop()


@pytest.fixture(params=["docker", "local"])
def either(request, cluster, tmp_path):
    """A harness that runs the test once with each executor."""
    if request.param == "docker":
        request.getfixturevalue("needs_docker")
    return Harness(cluster, tmp_path, docker=request.param == "docker")


@pytest.fixture
def reboot(harness):
    """A function that ends every process of both nodes, and starts their daemons with another boot id."""
    root = harness.folder / "root"
    boot_id = harness.write("root/proc/sys/kernel/random/boot_id", "")
    (root / "sys").symlink_to("/sys")
    (root / "proc/meminfo").symlink_to("/proc/meminfo")

    def again(*, clean, returning=2):
        harness.cluster.kill_controller()
        for node in harness.cluster.nodes:
            node.agent.stop() if clean else node.kill_agent()
        for pid in harness.processes():
            os.kill(pid, signal.SIGKILL)
        for node in harness.cluster.nodes:
            node.stop_docker()
        boot_id.write_text(str(uuid.uuid4()))
        harness.cluster.start_controller()
        for node in harness.cluster.nodes[:returning]:
            node.start_agent("--sysroot", root)
            node.start_docker()

    again(clean=True)
    yield again
    harness.sparkd("rm", "--all")
    for node in harness.cluster.nodes:
        node.agent.stop()
