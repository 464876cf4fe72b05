import shutil
import tempfile
import zlib
from pathlib import Path

import pytest

from fake_spark import FakeSpark
from gateway_client import Gateway
from harness import BINARY, Bench
from lab import Cluster, Mode, choose_mode
from lab.network import FABRIC
from mock_hub import FAKE_MODEL, MockHub, Repository


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that would be skipped")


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
def shared_cluster(choice):
    with Cluster(Path(tempfile.mkdtemp(prefix="sparkd-test-", dir="/var/tmp")), choice.mode, BINARY) as cluster:
        cluster.folder.chmod(0o711)
        Repository("fake/model", FAKE_MODEL).put_in(cluster.hf_home)
        yield cluster


@pytest.fixture(scope="session")
def empty_cluster(choice):
    folder = Path(tempfile.mkdtemp(prefix="sparkd-test-", dir="/var/tmp"))
    with Cluster(folder, choice.mode, BINARY, 3, empty=True) as cluster:
        yield cluster


@pytest.fixture
def empty(empty_cluster, tmp_path):
    """Three online nodes with no models, and the mock Hub as `hub`."""
    bench = Bench(empty_cluster, tmp_path, docker=False)
    with MockHub(empty_cluster.host_address, empty_cluster.hub_port) as bench.hub:
        yield bench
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
    """Two online nodes and no deployment."""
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
def bench(cluster, tmp_path):
    """With the best executor that the machine allows."""
    return Bench(cluster, tmp_path, docker=cluster.mode.has_docker)


@pytest.fixture
def local(cluster, tmp_path):
    """With ranks as local processes, which start soonest."""
    return Bench(cluster, tmp_path, docker=False)


@pytest.fixture
def gateway(cluster):
    return Gateway(cluster)


@pytest.fixture
def sparks(request, cluster, tmp_path):
    """Local ranks on two nodes that seem to have a GPU and a slow RDMA link. Their hardware is `fakes`."""
    request.getfixturevalue("needs_namespaces")
    bench = Bench(cluster, tmp_path, docker=False)
    bench.fakes = [FakeSpark(tmp_path / node.name) for node in cluster.nodes]
    for fake, node in zip(bench.fakes, cluster.nodes, strict=True):
        fake.move_cable_to(node, speed_mbps=10)
        fake.write(f"sys/class/net/{FABRIC}/ifindex", zlib.crc32(bytes(tmp_path)) >> 1)  # Earlier results do not count.
        fake.take_over(node)
    yield bench
    for node in cluster.nodes:
        node.agent.stop()


@pytest.fixture(params=["docker", "local"])
def either(request, cluster, tmp_path):
    """Runs the test with each executor."""
    if request.param == "docker":
        request.getfixturevalue("needs_docker")
    return Bench(cluster, tmp_path, docker=request.param == "docker")
