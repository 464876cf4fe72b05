#!/usr/bin/env python3
"""Write the Grafana dashboards to grafana/dashboards, or to the folder given. Install requirements.txt first."""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from panels import Panel, board, figure, graph, timeline

PHASES = {
    "stopped": "gray",
    "preparing": "light-blue",
    "starting": "blue",
    "restarting": "orange",
    "ready": "green",
    "failed": "red",
    "stopping": "yellow",
    "removing": "yellow",
    "orphaned": "purple",
}
NODE, GPU, LINK, DEPLOYMENT = "{{node}}", "{{node}} GPU {{gpu}}", "{{node}} {{interface}}", "{{deployment}}"
PATH = LINK + " to {{peer}}"


def of_node(name: str, more: str = "") -> str:
    return f'sparkd_{name}{{node=~"$node"{more}}}'


def of_deployment(name: str, more: str = "") -> str:
    return f'sparkd_{name}{{deployment=~"$deployment"{more}}}'


def rate(series: str) -> str:
    return f"rate({series}[$__rate_interval])"


def total(by: str, series: str) -> str:
    return f"sum by ({by}) ({series})"


def phases(selector: str) -> Panel:
    cases = (f'(sparkd_deployment_phase{{phase="{it}"{selector}}} == 1) * {number}' for number, it in enumerate(PHASES))
    return timeline("Phase", DEPLOYMENT, f"max by (deployment) ({' or '.join(cases)})", list(PHASES.items()))


def memory_panels() -> list[Panel]:
    held = total("node, deployment", of_node("deployment_gpu_memory_bytes"))
    stalled = rate(of_node("node_pressure_seconds_total", ', scope="some"'))
    return [
        graph(
            "Available memory",
            "bytes",
            {NODE: of_node("node_memory_available_bytes"), NODE + " floor": of_node("guard_floor_bytes")},
            "A Spark's GPU uses it too.",
        ),
        graph(
            "Free memory and page cache",
            "bytes",
            {NODE + " free": of_node("node_memory_free_bytes"), NODE + " cache": of_node("node_memory_cached_bytes")},
            "CUDA counts the page cache as used.",
        ),
        graph("GPU memory by deployment", "bytes", {"{{deployment}} on {{node}}": held}),
        graph(
            "Swap in use", "bytes", {NODE: f"{of_node('node_swap_total_bytes')} - {of_node('node_swap_free_bytes')}"}
        ),
        graph(
            "Pressure", "percentunit", {NODE + " {{resource}}": stalled}, "The share of time in which a task waited."
        ),
        graph("Memory guard", "none", {f"{NODE} {it}": of_node(f"guard_{it}_total") for it in ("warnings", "kills")}),
        graph("Heartbeat age", "s", {NODE: of_node("node_heartbeat_age_seconds")}),
    ]


def gpu_panels() -> list[Panel]:
    return [
        graph("Utilisation", "percentunit", {GPU: of_node("gpu_utilization_ratio")}),
        graph(
            "Clock",
            "hertz",
            {GPU: of_node("gpu_clock_hertz"), NODE + " cap": of_node("gpu_clock_cap_hertz")},
            "Under load, a sound GB10 is above 2 GHz.",
        ),
        graph("Power", "watt", {GPU: of_node("gpu_power_watts")}),
        graph(
            "Temperature",
            "celsius",
            {
                GPU: of_node("gpu_temperature_celsius"),
                NODE + " {{chip}}": f"max by (node, chip) ({of_node('node_temperature_celsius')})",
            },
        ),
        graph(
            "Throttling",
            "none",
            {"{{reason}}": total("reason", of_node("gpu_throttled", ', reason!="idle"'))},
            "How many GPUs each reason holds back.",
        ),
        graph("Xid errors in the kernel's log", "none", {NODE: of_node("gpu_xid_events_total")}),
    ]


def cluster() -> Dashboard:
    busy = total("node", rate(of_node("node_cpu_seconds_total", ', mode!~"idle|iowait"')))
    used = f"1 - {of_node('node_filesystem_available_bytes')} / {of_node('node_filesystem_size_bytes')}"
    return board(
        "cluster",
        "node",
        "sparkd_node_up",
        {
            "Overview": [
                figure("Nodes offline", "none", f"sum(1 - {of_node('node_up')})", red_from=1),
                figure("Deployments serving", "none", "sum(sparkd_deployment_serving) or vector(0)"),
                figure("Alerts firing", "none", 'count(ALERTS{alertstate="firing"}) or vector(0)', red_from=1),
                figure("Tokens a second", "short", f"sum({rate(of_node('engine_generation_tokens_total'))})"),
                figure("Least memory available", "bytes", f"min({of_node('node_memory_available_bytes')})"),
                figure("GPU energy", "watth", f"sum(increase({of_node('gpu_energy_joules_total')}[$__range])) / 3600"),
                phases(""),
                timeline(
                    "Alerts",
                    "{{alertname}} {{node}}{{deployment}}",
                    'ALERTS{alertstate="firing"}',
                    [("", "green"), ("firing", "red")],
                ),
            ],
            "Memory": memory_panels(),
            "GPU": gpu_panels(),
            "Models and images": [
                graph("Copies and downloads", "Bps", {NODE + " {{direction}}": rate(of_node("transfer_bytes_total"))}),
                graph("Left to do", "bytes", {NODE: of_node("transfer_pending_bytes")}),
                graph("Damaged files found", "none", {NODE: of_node("model_damaged_files_total")}),
            ],
            "Jobs, benchmarks and tunings": [
                graph("Jobs by phase", "none", {"{{phase}}": "sparkd_jobs"}),
                graph("Benchmarks and tunings", "none", {"{{kind}} {{phase}}": "sparkd_experiments"}),
                graph("Progress", "percentunit", {"{{experiment}}": "sparkd_experiment_progress_ratio"}),
                graph("Time left", "s", {"{{experiment}}": "sparkd_experiment_remaining_seconds"}),
            ],
            "CPU and disk": [
                graph("CPU", "percentunit", {NODE: f"{busy} / on (node) {of_node('node_cpus')}"}),
                graph("Disk space used", "percentunit", {NODE + " {{mountpoint}}": used}),
                graph(
                    "Disk traffic",
                    "Bps",
                    {
                        NODE + " read": total("node", rate(of_node("node_disk_read_bytes_total"))),
                        NODE + " written": total("node", rate(of_node("node_disk_written_bytes_total"))),
                    },
                ),
            ],
        },
    )


def per_second(measure: str) -> str:
    return total("deployment", rate(of_deployment(f"engine_{measure}_total")))


def share(title: str, part: str, whole: str, ratio: str) -> Panel:
    """Query the figure for recent traffic, or else the engine's overall figure."""
    overall = f"avg by (deployment) ({of_deployment(f'engine_{ratio}_ratio')})"
    return graph(title, "percentunit", {DEPLOYMENT: f"{per_second(part)} / ({per_second(whole)} > 0) or {overall}"})


def latency(title: str, measure: str) -> Panel:
    buckets = total("deployment, le", rate(of_deployment(f"engine_{measure}_seconds_bucket")))
    return graph(title, "s", {f"{DEPLOYMENT} p{it}": f"histogram_quantile(0.{it}, {buckets})" for it in (50, 95, 99)})


def deployment() -> Dashboard:
    running, waiting = (of_deployment(f"engine_requests_{it}") for it in ("running", "waiting"))
    generated = f"sum(increase({of_deployment('engine_generation_tokens_total')}[$__range]))"
    restarts = total("deployment, cause", of_deployment("deployment_restarts_total"))
    return board(
        "deployment",
        "deployment",
        "sparkd_deployment_info",
        {
            "Overview": [
                figure("Tokens a second", "short", f"sum({per_second('generation_tokens')})"),
                figure("Tokens generated", "short", generated),
                figure("Running", "none", f"sum({running})"),
                figure("Waiting", "none", f"sum({waiting})"),
                figure(
                    "Fullest KV cache",
                    "percentunit",
                    f"max({of_deployment('engine_kv_cache_usage_ratio')})",
                    red_from=0.95,
                ),
                figure(
                    "Start-up", "s", total("deployment", of_deployment("deployment_startup_seconds")), legend=DEPLOYMENT
                ),
                phases(', deployment=~"$deployment"'),
            ],
            "Traffic": [
                graph("Generated tokens a second", "short", {DEPLOYMENT: per_second("generation_tokens")}),
                graph("Prompt tokens a second", "short", {DEPLOYMENT: per_second("prompt_tokens")}),
                graph(
                    "Requests",
                    "none",
                    {
                        DEPLOYMENT + " running": total("deployment", running),
                        DEPLOYMENT + " waiting": total("deployment", waiting),
                    },
                ),
                latency("Time to first token", "time_to_first_token"),
                latency("Time between tokens", "inter_token_latency"),
                graph(
                    "Finished and preempted requests",
                    "reqps",
                    {
                        DEPLOYMENT + " finished": per_second("requests"),
                        DEPLOYMENT + " preempted": per_second("preemptions"),
                    },
                ),
            ],
            "Caches and speculation": [
                graph(
                    "KV cache",
                    "percentunit",
                    {"{{deployment}} on {{node}}": of_deployment("engine_kv_cache_usage_ratio")},
                ),
                share("Prefix cache hits", "prefix_cache_hit_tokens", "prefix_cache_query_tokens", "prefix_cache_hit"),
                share(
                    "Speculative acceptance",
                    "speculative_accepted_tokens",
                    "speculative_draft_tokens",
                    "speculative_acceptance",
                ),
            ],
            "Life": [
                graph(
                    "Start-up by phase", "s", {DEPLOYMENT + " {{phase}}": of_deployment("deployment_startup_seconds")}
                ),
                graph("Last start", "s", {DEPLOYMENT: of_deployment("deployment_last_start_seconds")}),
                graph("Fallbacks in the log", "none", {DEPLOYMENT: of_deployment("deployment_fallbacks")}),
                graph("Restarts", "none", {DEPLOYMENT + " {{cause}}": restarts}),
                graph("Restarts left", "none", {DEPLOYMENT: of_deployment("deployment_restarts_left")}),
                graph(
                    "Stalled",
                    "s",
                    {DEPLOYMENT: of_deployment("deployment_stalled_seconds")},
                    "No reply to sparkd's own request, and no progress.",
                ),
                graph(
                    "GPU memory", "bytes", {"{{deployment}} on {{node}}": of_deployment("deployment_gpu_memory_bytes")}
                ),
            ],
        },
    )


def test_panels() -> list[Panel]:
    ranks = "{{nodes}}"
    carried = {f"{PATH} {it.upper()}": f"8 * {of_node(f'fabric_test_{it}_bytes_per_second')}" for it in ("rdma", "tcp")}
    latencies = {
        PATH: of_node("fabric_test_rdma_latency_seconds"),
        ranks + " NCCL": of_node("nccl_probe_latency_seconds"),
    }
    return [
        graph("What each link carried", "bps", carried, "By RDMA, a sound twin carries 92 to 112 Gb/s."),
        graph("NCCL's bus bandwidth", "Bps", {ranks: of_node("nccl_probe_bus_bytes_per_second")}),
        graph("Latency", "s", latencies),
    ]


def fabric() -> Dashboard:
    def bits(name: str) -> dict[str, str]:
        return {LINK: f"8 * {rate(of_node(f'link_{name}_bytes_total'))}"}

    def events(name: str) -> dict[str, str]:
        return {LINK: total("node, interface", rate(of_node(f"link_{name}_total")))}

    used = f"{rate(of_node('link_rdma_transmit_bytes_total'))} / {of_node('link_speed_bytes_per_second')}"
    return board(
        "fabric",
        "node",
        "sparkd_node_up",
        {
            "Links": [
                timeline("State", LINK, of_node("link_up"), [("down", "red"), ("up", "green")]),
                graph("Negotiated rate", "bps", {LINK: f"8 * {of_node('link_speed_bytes_per_second')}"}),
                graph("MTU", "none", {LINK: of_node("link_mtu_bytes")}, "Both ends of a cable must agree."),
                graph(
                    "RDMA share of the rate",
                    "percentunit",
                    {LINK: used},
                    "Each twin of a Spark's port can reach about half.",
                ),
            ],
            "Traffic": [
                graph("RDMA sent", "bps", bits("rdma_transmit")),
                graph("RDMA received", "bps", bits("rdma_receive")),
                graph(
                    "Other traffic sent", "bps", bits("transmit"), "If this rises with the tokens, NCCL is using TCP."
                ),
            ],
            "Last tests": test_panels(),
            "Trouble": [
                timeline(
                    "NCCL",
                    DEPLOYMENT,
                    "sparkd_deployment_nccl_on_sockets",
                    [("as planned", "green"), ("on TCP", "red")],
                ),
                timeline(
                    "Large packets", PATH, of_node("fabric_mtu_mismatch"), [("pass", "green"), ("are lost", "red")]
                ),
                graph("Errors a second", "short", events("errors")),
                graph(
                    "Errors by kind",
                    "short",
                    {"{{kind}}": total("kind", f"increase({of_node('link_errors_total')}[$__rate_interval])")},
                ),
                graph("Congestion events a second", "short", events("congestion_events")),
            ],
        },
    )


def gateway() -> Dashboard:
    def of_model(name: str) -> str:
        return f'sparkd_gateway_{name}{{model=~"$model"}}'

    def by(labels: str, name: str) -> dict[str, str]:
        legend = " ".join(f"{{{{{it}}}}}" for it in labels.split(", "))
        return {legend: total(labels, rate(of_model(f"{name}_total")))}

    def quantiles(name: str) -> dict[str, str]:
        buckets = total("model, le", rate(of_model(f"{name}_seconds_bucket")))
        return {f"{{{{model}}}} p{it}": f"histogram_quantile(0.{it}, {buckets})" for it in (50, 95)}

    held = {f"{DEPLOYMENT} {it.replace('_', ' ')}": f"sparkd_gateway_requests_{it}" for it in ("in_flight", "waiting")}
    return board(
        "gateway",
        "model",
        "sparkd_gateway_requests_total",
        {
            "Requests": [
                graph("Requests a second", "short", by("model, code", "requests"), "499 is a client that has left."),
                graph("Errors a second", "short", by("model, reason", "errors")),
                graph("Requests a second, by key", "short", by("key", "requests")),
            ],
            "Tokens": [
                graph("Generated tokens a second", "short", by("model, key", "generation_tokens")),
                graph(
                    "Prompt tokens a second", "short", by("model, key", "prompt_tokens"), "Of replies that state them."
                ),
                graph(
                    "Replies cut off while reasoning",
                    "short",
                    by("model, key", "reasoning_cut_offs"),
                    "Their clients got no answer. Raise max_tokens, or turn thinking off.",
                ),
            ],
            "Waiting": [
                graph("Time to the first token", "s", quantiles("time_to_first_token"), "With the time in the queue."),
                graph("Time in the queue", "s", quantiles("queue")),
                graph("Held now", "none", held | {"connections": "sparkd_gateway_connections"}),
                timeline(
                    "Engines' own ports",
                    DEPLOYMENT,
                    "sparkd_deployment_open",
                    [("closed", "green"), ("open", "orange")],
                ),
            ],
        },
    )


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("grafana") / "dashboards"
    for make in (cluster, deployment, fabric, gateway):
        (folder / f"{make.__name__}.json").write_text(JSONEncoder(sort_keys=True, indent=1).encode(make()) + "\n")


if __name__ == "__main__":
    main()
