import tempfile
from pathlib import Path

import pytest

from harness import BINARY, Bench
from lab import Cluster, Mode, choose_mode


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
        yield cluster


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


@pytest.fixture(params=["docker", "local"])
def either(request, cluster, tmp_path):
    """Runs the test with each executor."""
    if request.param == "docker":
        request.getfixturevalue("needs_docker")
    return Bench(cluster, tmp_path, docker=request.param == "docker")
