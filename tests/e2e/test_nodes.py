"""Several deployments on a cluster, and taking a node out of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Harness, assert_explains, eventually, new_cluster
from lab import fetch


@pytest.fixture
def three(choice, tmp_path):
    with new_cluster(choice.mode.without_docker, 3) as cluster:
        harness = Harness(cluster, tmp_path, docker=False)
        harness.options.append("--no-fetch")
        yield harness


def nodes_of(harness):
    return [it["node"] for it in harness.status()["ranks"]]


@pytest.mark.usefixtures("needs_namespaces")
def test_a_second_deployment_gets_a_port_of_its_own_and_keeps_it(harness):
    harness.run()
    second = json.loads(harness.run("--name", "second", "--json").stdout)
    assert second["endpoint"] == harness.status()["endpoint"].replace(":8000", ":8001")
    assert fetch(second["endpoint"] + "/v1/completions", {"prompt": "a"}).status == 200
    assert_explains(harness.run("--name", "third", "--port", "8000", check=False), 1, "in use by the deployment demo")
    harness.sparkd("rm", "demo")
    assert json.loads(harness.run("--name", "second", "--json").stdout)["unchanged"]


@pytest.mark.usefixtures("needs_namespaces")
def test_thirty_deployments_that_begin_together_get_ports_serve_and_stop(local):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda it: local.run("--tp", "1", "--node", "spark-1", "--name", f"m{it}", "-d"), range(30)))
    eventually(lambda: [it["phase"] for it in local.cluster.status()["deployments"]] == ["ready"] * 30, 120)
    assert len({it["endpoint"] for it in local.cluster.status()["deployments"]}) == 30
    local.sparkd("stop", "--all")
    local.assert_nothing_runs()
    local.run("--tp", "1", "--node", "spark-1")


def test_a_drained_node_hands_its_rank_on_and_a_removed_one_is_refused(three):
    three.run()
    assert_explains(three.sparkd("node", "remove", "spark-2", check=False), 1, "ranks of demo", "node drain")
    assert three.report("node", "drain", "spark-2")["moved"] == ["demo"]
    assert (nodes_of(three), three.complete().status) == (["spark-1", "spark-3"], 200)
    assert_explains(three.sparkd("node", "drain", "spark-3", check=False), 1, "too few nodes", "--force")
    eventually(lambda: len(three.processes()) == 2)
    listed = [(it["drained"], it["deployments"]) for it in three.report("node", "list")["nodes"]]
    assert listed == [(False, ["demo"]), (True, []), (False, ["demo"])]

    three.sparkd("node", "remove", "spark-2")
    removed = three.cluster.nodes.pop(1)
    try:
        eventually(lambda: "not a member of the cluster" in removed.agent.log.read_text())
        assert [it["name"] for it in three.cluster.status()["nodes"]] == ["spark-1", "spark-3"]
    finally:
        removed.destroy()


def test_a_node_that_is_gone_for_good_is_removed_by_force(three):
    three.run()
    gone = three.cluster.nodes.pop(1)
    gone.destroy()
    eventually(lambda: "offline" in three.status()["reason"])
    assert_explains(three.sparkd("node", "remove", "spark-2", check=False), 1, "--force")
    three.sparkd("node", "remove", "spark-2", "--force")
    assert (nodes_of(three), three.complete().status) == (["spark-1", "spark-3"], 200)
    three.sparkd("rm", "demo")
    assert three.cluster.status()["deployments"] == []
