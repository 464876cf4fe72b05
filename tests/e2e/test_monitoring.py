"""deploy/monitoring, against Debian's Prometheus and a cluster that serves real vLLM."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from benchmark_tools import add_llama_benchy
from fake_spark import FAKE_PERFTEST, FakeSpark
from gateway_client import Gateway
from harness import NO_PROBES, RECIPE, ROOT, Harness, Metrics, eventually, new_cluster, or_skip
from lab import IMAGE, MODEL, LabError, apt, fetch, free_ports, listen_arguments, vllm_arguments, wait_until
from lab.commands import run
from lab.packages import debian_program, python_package
from nccl_libraries import fake_libraries

pytestmark = pytest.mark.heavy

FOLDER = ROOT / "deploy/monitoring"
DASHBOARDS = sorted((FOLDER / "grafana/dashboards").glob("*.json"))
RULES = yaml.safe_load((FOLDER / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
# The SDK's reader drops what its schema lacks, so whatever comes back unchanged is of the schema.
READ_BACK = """
import json, sys
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
register_default_plugins()
print(JSONEncoder().encode(Dashboard.from_json(json.load(open(sys.argv[1])))))
"""


def promtool(*arguments, text=None):
    program = or_skip("promtool", debian_program, "prometheus").with_name("promtool")
    if not program.exists():  # Later releases give it a package of its own.
        program = or_skip("promtool", debian_program, "promtool")
    result = subprocess.run([program, *arguments], input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def query(address, expression):
    reply = fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
    assert reply.status == 200, f"{expression}: {reply.text}"
    return [(it["metric"], float(it["value"][1])) for it in json.loads(reply.text)["data"]["result"]]


def is_scraping(address):
    with contextlib.suppress(LabError):
        return fetch(f"http://{address}/-/ready").status == 200 and query(address, 'up{job="sparkd"} == 1')
    return False


def test_each_alert_fires_and_clears():
    cases = Path(__file__).with_name("alert_tests.yml")
    assert [it["name"] for it in yaml.safe_load(cases.read_text())["tests"]] == [it["alert"] for it in RULES]
    promtool("test", "rules", cases)


def test_the_dashboards_are_what_grafanas_sdk_writes_and_reads(tmp_path):
    sdk = or_skip("Grafana's SDK", python_package, (FOLDER / "requirements.txt").read_text().strip())
    env = {"PYTHONPATH": str(sdk), "PYTHONDONTWRITEBYTECODE": "1"}
    run([sys.executable, FOLDER / "dashboards.py", tmp_path], env=env)
    assert [it.stem for it in DASHBOARDS] == ["cluster", "deployment", "fabric", "gateway"]
    for path in DASHBOARDS:
        assert (tmp_path / path.name).read_text() == path.read_text(), "run deploy/monitoring/dashboards.py"
        assert json.loads(run([sys.executable, "-c", READ_BACK, path], env=env).stdout) == json.loads(path.read_text())


@pytest.mark.usefixtures("needs_own_docker")
def test_one_command_starts_prometheus_through_compose(cluster, tmp_path):
    """The images are stand-ins: one holds Debian's Prometheus, and the other only listens where Grafana would."""
    or_skip("Docker Compose", apt.provide, "docker-compose", "docker-compose")
    node = cluster.nodes[0]
    shutil.copy(or_skip("Prometheus", debian_program, "prometheus"), tmp_path)
    listener = 'python3 -m http.server --bind "$GF_SERVER_HTTP_ADDR" "$GF_SERVER_HTTP_PORT"'
    for name, steps in (
        ("prometheus", 'COPY prometheus /bin/\nRUN install -do nobody /prometheus\nENTRYPOINT ["prometheus"]'),
        ("grafana", f"CMD exec {listener} -d /etc/grafana/provisioning\nSTOPSIGNAL SIGKILL"),
    ):
        (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\n{steps}\nUSER nobody\n")
        node.docker("build", "--network", "none", "--tag", f"stand-in-{name}", tmp_path)
    address = f"{node.address}:9434"
    images = {"PROMETHEUS_IMAGE": "stand-in-prometheus", "GRAFANA_IMAGE": "stand-in-grafana"}
    env = node.env | images | {"SPARKD_SOCKET": str(cluster.socket), "PROMETHEUS_ADDRESS": address}
    try:
        shown = run(node.inside([FOLDER / "stack", "up"]), env=env, timeout=300).stdout
        assert "http://127.0.0.1:3433/" in shown
        eventually(lambda: is_scraping(address), 60)
        password = Path(re.search(r"password in (\S+)", shown)[1])
        assert password.stat().st_mode & 0o077 == 0
        (grafana,) = node.docker("ps", "--quiet", "--filter=ancestor=stand-in-grafana").stdout.split()
        check = 'cat "$GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH" >/dev/null && echo "$GF_SECURITY_ADMIN_PASSWORD"'
        assert node.docker("exec", grafana, "sh", "-c", check).stdout.strip() == password.read_text()
        assert len(password.read_text()) == 32
        with pytest.raises(LabError):
            fetch(f"http://{node.address}:3433/")
    finally:
        run(node.inside([FOLDER / "stack", "down", "--volumes"]), env=env, timeout=300)
    assert node.docker("ps", "--all", "--quiet", "--filter=name=sparkd-monitoring").stdout == ""


class MonitoredCluster:
    """Two nodes that serve real vLLM, two more with fake Spark hardware, and the Prometheus that scrapes them."""

    def __init__(self, cluster, folder, stack):
        self.cluster = cluster
        self.spark, other = (FakeSpark(folder / it) for it in ("spark", "other"))
        self.spark.log("NVRM: Xid (PCI:000f:01:00): 13, Graphics SM Warp Exception")
        for fake, node in zip((self.spark, other), cluster.nodes[2:], strict=True):
            if cluster.mode.has_namespaces:
                fake.move_cable_to(node, speed_mbps=10)
            fake.take_over(node, PATH=f"{FAKE_PERFTEST}:{node.env['PATH']}")
        cluster.sparkd("node", "clock", "spark-3", "2100")
        cluster.sparkd("webhook", "add", "closed", f"http://127.0.0.1:{free_ports(1)[0]}/")
        self.fake = Harness(cluster, folder, docker=False)
        if cluster.mode.has_namespaces:
            where = ["--node", "spark-3", "--node", "spark-4", "-e", f"LD_LIBRARY_PATH={fake_libraries()}"]
            cluster.sparkd("fabric", "test", self.fake.recipe, *self.fake.options, *where)
        self.fake.run("--solo", "--node", "spark-3", "--name", "broken", "-e", "FAKE_EXIT_AT_START=0:1", check=False)
        tool = add_llama_benchy(self.fake)
        self.fake.write("demo.yaml", RECIPE + "benchmark:\n  schedule: [{runs: 1}, {post_run_cmd: sleep 3600}]\n")
        self.fake.run("--solo", "--node", "spark-3")
        cluster.sparkd("bench", "demo", "-d", *tool)
        self.spark.write("nvml/pid", self.fake.ranks()[0]["pid"])
        options = [*or_skip("vLLM", vllm_arguments, cluster.mode), *listen_arguments(cluster.mode)]
        options += ["--tp", "2", "--node", "spark-1", "--node", "spark-2", "--json", *NO_PROBES]
        result = cluster.sparkd("run", ROOT / "recipes/cpu/distilgpt2.yaml", *options, timeout=900)
        self.endpoint = json.loads(result.stdout)["endpoint"]
        self.gateway = Gateway(cluster)
        self.gateway.chat("broken")

        run([FOLDER / "stack", "configure"], env=cluster.env | {"SPARKD_MONITORING": str(folder / "monitoring")})
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        flags = [f"--config.file={folder}/monitoring/prometheus/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        program = or_skip("Prometheus", debian_program, "prometheus")
        server = subprocess.Popen([program, *flags, f"--web.listen-address={self.address}"], env={})
        stack.enter_context(server)
        stack.callback(server.terminate)
        eventually(lambda: is_scraping(self.address), 60)

    def query(self, expression):
        return query(self.address, expression)

    def complete(self, number):
        body = {"model": MODEL, "prompt": "One, two, three. " * (1 + number % 40), "max_tokens": 5 + number % 7}
        return json.loads(fetch(self.endpoint + "/v1/completions", body).text)["usage"]

    @contextlib.contextmanager
    def under_load(self):
        done = threading.Event()

        def load():
            for number in range(10**6):
                self.complete(number)
                self.fake.complete()
                self.gateway.chat(stream=True)
                self.spark.set_port("roce0", "counters/port_xmit_data", number * 10**9)
                if done.is_set():
                    return

        with ThreadPoolExecutor() as pool:
            loader = pool.submit(load)
            try:
                yield
            finally:
                done.set()
                loader.result()


@pytest.fixture(scope="module")
def monitored(choice, fake_model, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(new_cluster(choice.mode, 4))
        yield MonitoredCluster(cluster, tmp_path_factory.mktemp("monitored"), stack)


@pytest.mark.real_engine
def test_token_counts_equal_what_the_client_received(monitored):
    def counts(pattern):
        totals = (f'sum({pattern.format(it)}{{deployment="distilgpt2"}})' for it in ("prompt", "generation"))
        return [value for it in totals for _, value in monitored.query(it)]

    def settled():
        """The engine is idle, and Prometheus has caught up with it."""
        own = fetch(monitored.endpoint + "/metrics").text
        direct = [float(re.search(rf"(?m)^vllm:{it}_tokens_total.* (\S+)$", own)[1]) for it in ("prompt", "generation")]
        return counts("sparkd_engine_{}_tokens_total") == direct

    eventually(settled, 60)
    before = counts("sparkd_engine_{}_tokens_total")
    with ThreadPoolExecutor(4) as pool:
        usages = list(pool.map(monitored.complete, range(12)))
    received = [sum(it[kind] for it in usages) for kind in ("prompt_tokens", "completion_tokens")]
    expected = [a + b for a, b in zip(before, received, strict=True)]
    wait_until(lambda: counts("sparkd_engine_{}_tokens_total") == expected, 60)
    assert counts("sparkd_engine_{}_tokens_total") == counts("vllm:{}_tokens_total") == expected
    assert monitored.query('vllm:e2e_request_latency_seconds_bucket{model_name!="", le="+Inf"} >= 12')


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.real_engine
def test_every_dashboard_query_returns_data(monitored):
    expressions = []
    for path in DASHBOARDS:
        dashboard = json.loads(path.read_text())
        (variable,) = dashboard["templating"]["list"]
        series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        expressions.append(f'{series}{{{label}!=""}}')
        for target in (it for panel in dashboard["panels"] for it in panel.get("targets", [])):
            text = target["expr"].replace("$__rate_interval", "20s").replace("$__range", "30m")
            # Real vLLM must supply all that it can. Here it has no GPU and does not speculate.
            real = label == "deployment" and not re.search("gpu_|speculative_", text)
            expressions.append(text.replace(f"${label}", "distilgpt2" if real else variable["allValue"]))
    assert len(expressions) > 50

    def empty():
        expressions[:] = [it for it in expressions if not any(math.isfinite(value) for _, value in monitored.query(it))]
        return expressions

    with monitored.under_load():
        wait_until(lambda: not empty(), 90)
    assert expressions == []


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.real_engine
def test_every_series_that_an_alert_names_exists(monitored):
    selectors = {it for rule in RULES for it in re.findall(r"\b(?:sparkd_\w+|up)\b(?:\{.*?\})?", rule["expr"])}
    assert len(selectors) > len(RULES)
    assert [it for it in selectors if not monitored.query(it)] == []
    eventually(lambda: monitored.query('ALERTS{alertname="SparkdDeploymentFailed", deployment="broken"}'), 60)


@pytest.mark.real_engine
def test_our_series_pass_promtool_and_are_in_the_manual(monitored):
    metrics = Metrics(monitored.cluster)
    promtool("check", "metrics", text="".join(re.findall(r"(?m)^(?:# \w+ )?sparkd_.*\n", metrics.text)))
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert [it for it in re.findall(r"(?m)^# TYPE sparkd_(\w+)", metrics.text) if f"`{it}`" not in manual] == []
