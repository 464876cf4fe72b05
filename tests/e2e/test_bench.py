"""`sparkd bench`, with real llama-benchy against the fake engine. test_real_tools.py has the real engine."""

import csv
import html.parser
import io
import json

import pytest

from benchmark_tools import add_llama_benchy, figure
from harness import RECIPE, Metrics, assert_explains, eventually

pytestmark = pytest.mark.heavy

PROMPTS = """\
request: {temperature: 0.6}
prompts:
  - name: "=<b>|"
    file: contract.txt
    prompt: When is it due?
    details: [14 March, [two million, 2 MILLION]]
"""


@pytest.fixture
def tool(local):
    return add_llama_benchy(local)


def sweep(harness, *arguments, check=True):
    return harness.sparkd("bench", harness.recipe, *harness.options, "--solo", "--name", "b", *arguments, check=check)


def states(report):
    return [[it["state"] for it in variant["points"]] for variant in report["variants"]]


def test_a_sweep_launches_each_variant_once_and_tells_a_shift_from_noise(local, tool):
    text = sweep(local, "--sweep", "env.FAKE_TOKEN_S=0.01,0.2", "--concurrency", "1,2", "--runs", "4", *tool).stdout
    assert "| fake/model | pp32 (c2) |" in text
    assert len([it for it in local.events("ready") if it["deployment"] == "b.engine"]) == 2
    assert (local.cluster.status()["deployments"], local.report("job", "list")["jobs"]) == ([], [])
    local.assert_nothing_runs()

    fast, slow = local.report("bench", "show", "b")["variants"]
    assert (slow["label"], slow["setup"]["env"]["FAKE_TOKEN_S"]) == ("demo env.FAKE_TOKEN_S=0.2", "0.2")
    assert len(figure(fast["points"][1], "tg8", "tokens_per_second")["samples"]) == 4
    seen = slow["points"][0]["observed"]
    assert (seen["acceptance_ratio"], seen["generated_tokens"] > 0, seen["start_seconds"] > 0) == (0.25, True, True)

    (shifted,) = local.report("bench", "compare", "b")["comparisons"]
    latencies = [it for it in shifted["figures"] if it["figure"] == "e2e_ttft_ms"]
    assert [(it["verdict"], it["ratio"] > 2) for it in latencies] == [("worse", True)] * 2
    assert shifted["differences"] == ["variable FAKE_TOKEN_S: 0.01 -> 0.2"]
    assert "No difference: every figure is within noise." in local.sparkd("bench", "compare", "b/1", "b/1").stdout


def test_a_crashed_point_is_recorded_and_a_restart_of_the_controller_repeats_nothing(local, tool):
    gate, runs = local.write("gate", ""), local.folder / "runs"
    hold = ["--post-run-cmd", f"echo >>{runs}; while [ -e {gate} ]; do sleep 0.1; done"]
    crash = ["-e", "FAKE_CRASH_BETWEEN=2000:8000", "--depth", "0,1000,4000", "--runs", "1", "-d"]
    sweep(local, *crash, *tool, "--no-warmup", *hold)
    eventually(runs.exists, 60)
    assert Metrics(local.cluster).value("sparkd_experiment_progress_ratio", experiment="b") == 0
    local.cluster.kill_controller()
    gate.unlink()
    local.cluster.start_controller()

    result = local.sparkd("bench", "wait", "b", "--json", check=False)
    assert_explains(result, 1, "1 point of b failed", "sparkd bench resume b")
    report = json.loads(result.stdout)
    assert (report["phase"], states(report)) == ("failed", [["measured", "failed", "measured"]])
    assert "the engine failed" in report["variants"][0]["points"][1]["failure"]["cause"]
    assert len([it for it in local.events("run") if it["deployment"] == "b.tool"]) == 3


def test_a_benchmark_stops_with_its_engine_and_can_be_resumed(local, tool):
    gate, runs = local.write("gate", ""), local.folder / "runs"
    sweep(local, "-d", *tool, "--post-run-cmd", f"echo >>{runs}; while [ -e {gate} ]; do sleep 0.1; done")
    eventually(runs.exists, 60)
    local.sparkd("stop", "--all", check=False)
    assert_explains(local.sparkd("bench", "wait", "b", check=False), 1, "b was stopped")
    local.assert_nothing_runs()
    gate.unlink()
    assert states(local.report("bench", "resume", "b")) == [["measured"]]


def test_concurrency_is_not_raised_near_the_memory_floor(local, tool):
    with local.memory_of_its_own(4096):
        local.run("--solo", "--node", "spark-1", "-o", "sparkd.memory_floor=2GB")
        local.set_memory(4096, 2824)
        report = json.loads(local.sparkd("bench", "demo", "--json", "--concurrency", "1,2,4", *tool).stdout)
    assert states(report) == [["measured", "skipped", "skipped"]]
    first, second, _ = report["variants"][0]["points"]
    assert (first["observed"]["peak_memory_bytes"], first["observed"]["least_headroom_bytes"]) == (
        1272 << 20,
        776 << 20,
    )
    assert "at concurrency 1" in second["notes"][0]


def test_a_deployment_is_measured_by_its_own_block_with_what_its_gpu_reports(sparks):
    tool = add_llama_benchy(sparks)
    sparks.write("demo.yaml", RECIPE + "benchmark:\n  args: {depth: [64], runs: 2, prefix_caching: true}\n")
    sparks.fakes[0].write("nvml/reasons", 4)
    eventually(lambda: Metrics(sparks.cluster).value("sparkd_gpu_throttled", node="spark-1", reason="power_cap"))
    sparks.run("--solo", "--node", "spark-1", "-e", "FAKE_TOKEN_S=0.02", "--", "--api-key", "s3cret-key")
    result = sparks.sparkd("bench", "demo", "--json", "--name", "b", *tool)
    (variant,) = json.loads(result.stdout)["variants"]
    assert [it["test"] for it in variant["points"][0]["rows"]] == [
        "ctx_pp @ d64",
        "ctx_tg @ d64",
        "pp32 @ d64",
        "tg8 @ d64",
    ]
    assert [(it["name"], it["driver"]) for it in variant["setup"]["nodes"]] == [("spark-1", "580.173.02")]
    assert (variant["observed"]["throttled_ratio"], len(variant["observed"]["throttle_reasons"])) == (1, 1)
    assert variant["observed"]["joules_per_token"] is not None
    assert "s3cret-key" not in result.stdout + result.stderr

    sparks.sparkd("bench", "repeat", "b")
    assert [it["deployment"] for it in sparks.events("ready")] == ["demo"]


class Elements(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.attributes = set()
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}


def test_own_prompts_are_asked_of_each_variant_again_and_counted(local, tool):
    local.write("contract.txt", "Two million is due on 14 March.")
    answers = "env.FAKE_ANSWER=On 14  march: 2 million,<think>14 March</think> 2 million"
    sweep(local, "--sweep", answers, "--runs", "2", *tool)
    page = local.folder / "report.html"
    asking = ["--prompts", local.write("prompts.yaml", PROMPTS), "--html", page, "--csv"]
    rows = list(csv.DictReader(io.StringIO(local.sparkd("bench", "compare", "b", *asking).stdout)))
    assert [(it["test"], it["base_mean"], it["mean"], it["verdict"]) for it in rows if "found" in it["figure"]] == [
        ("all details", "1.0", "0.5", "worse"),
        ("'=<b>|: 14 March", "1.0", "0.0", "worse"),
        ("'=<b>|: two million / 2 MILLION", "1.0", "1.0", "within noise"),
    ]
    assert page.stat().st_mode & 0o022 == 0
    elements = Elements(page.read_text())
    assert (elements.tags.count("svg"), elements.tags.count("rect")) == (4, 12)
    assert not {"b", "think", "script", "link"} & set(elements.tags)
    assert not {"src", "href"} & elements.attributes


def test_a_url_is_measured_and_a_failure_says_what_helps(local, tool):
    local.run("--solo")
    url = local.status()["endpoint"]
    assert "| fake/model |  tg8 |" in local.sparkd("bench", url, *local.options_of_no_server, *tool).stdout
    coherent = [it for it in tool if it != "--skip-coherence"]
    failed = local.sparkd("bench", url, *local.options_of_no_server, "--concurrency", "1,2", *coherent, check=False)
    assert_explains(failed, 1, "--skip-coherence")
    assert "skipped: it would fail as the one before did" in failed.stdout
    local.sparkd("stop", "demo")
    broken = sweep(local, "-e", "FAKE_EXIT_AT_START=0:3", "-e", "FAKE_LAST_WORDS=no such kernel", *tool, check=False)
    assert_explains(broken, 1, "no such kernel")
    compared = local.sparkd("bench", "compare", "bench-1", "b").stdout
    assert "b/1 has no result" in compared
    assert "Differs" not in compared


def test_bad_requests_are_refused_before_anything_is_launched(local):
    for arguments, phrase in (
        (["--sweep", "max_modle_len=1,2"], "has no effect"),
        (["--pp", "2048"], "--prompt-tokens"),
        (["--sweep", "env.A=1,"], "is empty"),
        (["--concurrency", "1,x"], "`x` is not a number"),
        (["--profile", "arena", "--tool", "vllm"], "is for llama-benchy"),
        (["--prompts", local.write("p.yaml", "- prompt: a\n  details: [9,000]\n")], "p.yaml:2"),
        (["--sweep", "env.HF_TOKEN=a,b"], "is a secret"),
        (["--", "--header", "Authorization=Bearer k"], "OPENAI_API_KEY"),
        (["--", "--api-key", "k"], "OPENAI_API_KEY"),
    ):
        assert_explains(sweep(local, *arguments, check=False), 2, phrase)
    assert_explains(local.sparkd("bench", "spark-1:8000", check=False), 2, "no such deployment or recipe", "http://")
    assert_explains(local.sparkd("bench", "compare", "b", check=False), 2, "no benchmark, tuning or optimization `b`")
    assert local.report("bench", "list") == {"experiments": []}
