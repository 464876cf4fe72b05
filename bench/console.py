#!/usr/bin/env python3
"""Measure what an open console costs the controller, and how quick it stays on a crowded cluster."""

import contextlib
import statistics
import time
from pathlib import Path

from lab import Cluster, LabError, Mode, engine_arguments, wait_until
from lab.browser import WIDTHS, Browser, open_browser
from process_usage import cpu_seconds, pid_of
from report import ROOT
from scale import grow
from temporary_cluster import temporary_cluster

NODES, DEPLOYMENTS, LINES = 200, 50, 100_000
MOST_PERCENT = 2
WATCH_S = 40
ROUNDS = 7
RECIPE = "model: fake/model\ncommand: vllm serve {model} --host 127.0.0.1\n"

# Each of these returns the milliseconds from an action until the frame that shows its result.
TIMED = """
    const done = arguments[arguments.length - 1], began = performance.now();
    %s;
    const check = () => ((%s) ? setTimeout(() => done(performance.now() - began)) : requestAnimationFrame(check));
    requestAnimationFrame(check);
"""
SEARCH = """const field = document.querySelector("[name=search]");
    field.value = arguments[0]; field.dispatchEvent(new Event("input"))"""
ACTIONS = {
    "open the overview": (
        "location.hash = '#/'",
        "document.querySelector('.verdict') && document.querySelector('table')",
    ),
    "open the log": (
        "location.hash = '#/deployment/talker/logs'",
        "parseInt(document.querySelector('.tally')?.innerText.replace(',', '')) > arguments[1]",
    ),
    "search the log": (SEARCH, "document.querySelector('.log mark')"),
    "scroll the log": (
        "document.querySelector('.log').scrollTop = 0",
        "/line ...? of/.test(document.querySelector('.log').innerText)",
    ),
}


def used_seconds(pid: int) -> float:
    """The CPU time of the controller, and of the commands that it runs or has run for the console."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            children += (task / "children").read_text().split()
    return cpu_seconds(pid) + (int(fields[13]) + int(fields[14])) / 100 + sum(cpu_seconds(int(it)) for it in children)


def percent_of_a_core(cluster: Cluster) -> float:
    time.sleep(3)
    pid = pid_of(cluster.controller)
    before = used_seconds(pid)
    time.sleep(WATCH_S)
    return 100 * (used_seconds(pid) - before) / WATCH_S


def deploy(cluster: Cluster, folder: Path, name: str, *options: str | Path) -> None:
    engine = engine_arguments(Mode.LOCAL, ROOT / "tests/e2e/fake_engine")
    cluster.sparkd("run", folder / "recipe.yaml", "--name", name, "--no-fetch", *engine, *options)


def deploy_talker(cluster: Cluster, folder: Path, lines: int) -> None:
    (folder / "talk").mkdir(exist_ok=True)
    text = "INFO 01-02 12:00:00 [loggers.py:1] line %.0f of what an engine might write about its throughput"
    (folder / "talk/run.sh").write_text(f"seq -f '{text}' {lines}\n")
    deploy(cluster, folder, "talker", "--apply-mod", folder / "talk", "--port", "18999")


def measure_cost(cluster: Cluster, browser: Browser) -> None:
    alone = percent_of_a_core(cluster)
    print(f"with no console, the controller takes {alone:.2f} % of a core")
    browser.driver.get(cluster.console_link())
    browser.expect("All is well")
    for view in ("", "deployment/talker/logs", "usage"):
        browser.script("location.hash = arguments[0]", f"#/{view}")
        cost = percent_of_a_core(cluster) - alone
        verdict = "met" if cost < MOST_PERCENT else "missed"
        print(f"the view /{view:24} adds {cost:.2f} %; the goal of under {MOST_PERCENT} is {verdict}")


def measure_actions(browser: Browser, lines: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in ACTIONS}
    browser.driver.set_script_timeout(40)
    for _ in range(ROUNDS):
        browser.script("location.hash = '#/profiles'")
        browser.expect("Save what runs now")
        for name, (action, shown) in ACTIONS.items():
            samples[name].append(
                browser.driver.execute_async_script(TIMED % (action, shown), "of what an ENGINE", lines - 1)
            )
    return {name: statistics.median(it) for name, it in samples.items()}


def crowd(cluster: Cluster, folder: Path, agents: contextlib.ExitStack) -> None:
    grow(cluster, NODES, agents)
    agents.callback(cluster.sparkd, "rm", "--all", "--now")
    deploy_talker(cluster, folder, LINES)
    for number in range(1, DEPLOYMENTS):
        deploy(cluster, folder, f"model-{number}", "-d", "--node", f"more-{number + 1}", "--port", str(19000 + number))
    if not wait_until(lambda: all(it["phase"] == "ready" for it in cluster.status()["deployments"]), 300):
        raise LabError("not every deployment is ready")


def save_pictures(browser: Browser) -> None:
    browser.script("location.hash = '#/'")
    for device in WIDTHS:
        browser.use(device)
        browser.expect(f"of {NODES}")
        browser.save(ROOT / f"build/screenshots/{device}-light-crowded.png")


def main() -> None:
    with (
        temporary_cluster(Mode.LOCAL) as (cluster, folder),
        contextlib.ExitStack() as agents,
        open_browser(folder, cluster) as browser,
    ):
        (folder / "recipe.yaml").write_text(RECIPE)
        deploy_talker(cluster, folder, LINES // 100)
        measure_cost(cluster, browser)
        small = measure_actions(browser, LINES // 100)
        crowd(cluster, folder, agents)
        large = measure_actions(browser, LINES)
        print(f"ms with 2 nodes and {LINES // 100} lines, and with {NODES}, {DEPLOYMENTS} deployments and {LINES}:")
        for name in ACTIONS:
            print(f"{name:18} {small[name]:6.0f} {large[name]:6.0f}  ratio {large[name] / small[name]:.1f}")
        began = time.monotonic()
        cluster.sparkd("logs", "talker")
        print(f"`sparkd logs` prints that log in {1000 * (time.monotonic() - began):.0f} ms")
        save_pictures(browser)
        if errors := browser.errors():
            raise LabError(f"the browser has logged: {errors}")


if __name__ == "__main__":
    main()
