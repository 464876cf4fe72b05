// The whole cluster at a glance.
import { cluster, isSignedIn } from "./cluster.js";
import { h } from "./dom.js";
import { eventList } from "./events.js";
import { fabricDrawing } from "./fabric.js";
import { count, number, percent, size, sum, withUnit } from "./format.js";
import { rangePicker, tokenPlot } from "./history.js";
import { memoryBar, memoryKey, usedMemory } from "./memory.js";
import { troubleOf } from "./node.js";
import { address, badge, card, colourOf, deploymentLink, empty, figures, heading, nodeLink, prose, shortened, table, toneOf } from "./parts.js";
import { sparkline } from "./plot.js";
import { startSummary } from "./progress.js";

// Each is [tone, subject, text].
function problems({ nodes, deployments, held }) {
  const expected = ["replacing", "draining", "rolling_out", "optimizing"];
  const troubled = (it) => it.phase !== "stopped" && it.reason && !expected.includes(it.reason_code);
  return [
    ...(held ? [["warn", "The restore", "nothing starts or stops until `sparkd restore` has confirmed it"]] : []),
    ...nodes.filter(troubleOf).map((it) => [it.state === "online" ? "warn" : "bad", nodeLink(it.name), troubleOf(it)]),
    ...deployments.filter(troubled).map((it) => [it.phase === "failed" ? "bad" : "warn",
      h("a.name", { href: address("deployment", it.name, ...(it.failure && isSignedIn() ? ["why"] : [])) }, it.name), it.reason]),
    ...deployments.filter((it) => it.nccl_on_sockets).map((it) => ["warn", deploymentLink(it.name), "NCCL uses TCP, and not RDMA"]),
  ];
}

function verdict(state, status) {
  const found = problems(status);
  const tone = found.some(([it]) => it === "bad") ? "bad" : found.length > 0 ? "warn" : "good";
  const online = status.nodes.filter((it) => it.state === "online");
  const watts = online.flatMap((node) => node.gpu_samples.map((gpu) => gpu.power_watts)).filter((it) => it != null);
  const traffic = (name) => number(sum(status.deployments.map((it) => it.traffic?.[name])));
  return h(`section.card.verdict.${tone}`,
    h("h2", found.length === 0 ? "All is well" : `${count(found.length, "thing")} ${found.length === 1 ? "needs" : "need"} a look`),
    found.length > 0 && shortened(state, "problems", found, 4, (shown) =>
      h("ul.problems", shown.map(([, subject, text]) => h("li", subject, ": ", prose(text))))),
    figures(
      ["Nodes online", `${online.length} of ${status.nodes.length}`],
      ["Models serving", number(status.deployments.filter((it) => it.endpoint && !it.replica_of).length)],
      ["Tokens a second", traffic("generation_tokens_per_second")],
      ["Requests running", traffic("requests_running")],
      ["Memory in use", size(sum(online.map(usedMemory)))],
      watts.length > 0 && ["GPU power", withUnit("W")(sum(watts))]));
}

function speedOf(it) {
  if (toneOf(it.phase) === "busy") return h("span.faint", startSummary(it));
  if (!it.traffic) return h("span.faint", it.on_demand && it.phase === "stopped" ? "loads on demand" : "–");
  return h("span.speed", { class: colourOf(it.name) }, sparkline(cluster.rates.get(it.name) ?? [], cluster.status.unix_ms),
    h("b", number(it.traffic.generation_tokens_per_second)));
}

const deploymentTable = (rows) => table([
  ["Deployment", (it) => [h("span.titled", h("i.swatch", { class: colourOf(it.name) }), deploymentLink(it.name)), h("small", it.model)], "lead"],
  ["State", (it) => badge(it.phase)],
  ["Nodes", (it) => (it.ranks.length > 3 ? count(it.ranks.length, "node") : it.ranks.map((rank) => rank.node).join(", "))],
  ["Requests", (it) => [number(it.traffic?.requests_running), it.traffic?.requests_waiting > 0 && ` + ${it.traffic.requests_waiting} waiting`], "number"],
  ["KV cache", (it) => percent(it.traffic?.kv_cache_usage_ratio), "number"],
  ["Tokens a second", speedOf, "number wide"],
], rows, (it) => it.name);

function nodeTable(rows) {
  const gpu = (node) => (node.state === "online" ? node.gpu_samples[0] : null);
  const has = (read) => cluster.status.nodes.some((it) => read(it) != null);
  const column = (title, read, format) => has(read) && [title, (it) => format(read(it)), "number"];
  return table([
    ["Node", (it) => [nodeLink(it.name), h("small", it.address)], "lead"],
    ["State", (it) => badge(it.drained && it.state === "online" ? "drained" : it.state)],
    ["Memory", (it) => (it.state === "online" ? [memoryBar(it), memoryKey(it)] : "–"), "grow wide"],
    column("CPU", (it) => it.cpu_busy_ratio, percent),
    column("GPU", (it) => gpu(it)?.utilization_ratio, percent),
    column("Power", (it) => gpu(it)?.power_watts, withUnit("W")),
    column("Hottest", (it) => it.temperature_celsius, withUnit("°C")),
  ].filter(Boolean), rows, (it) => it.name);
}

export function overviewView(scope) {
  const state = { hours: 0 };
  return () => {
    const { status } = cluster;
    const startLink = isSignedIn() && h("a.button.primary", { href: address("start") }, "Start a model");
    const troubledFirst = [...status.nodes.filter(troubleOf), ...status.nodes.filter((it) => !troubleOf(it))];
    const stoppedLast = [false, true].flatMap((last) => status.deployments.filter((it) => (it.phase === "stopped") === last));
    if (status.nodes.length === 0) {
      return [heading("Overview"), card(null, null, empty("No node has joined. Run `sparkd token` on the head, and `sudo sparkd join TOKEN` on each node.")),
        status.deployments.length > 0 && card("Deployments", null, deploymentTable(status.deployments))];
    }
    return [
      heading("Overview", null, startLink),
      verdict(state, status),
      h("div", { class: status.nodes.length > 4 && status.nodes.length <= 8 ? "view" : "columns" },
        card("Fabric", null, fabricDrawing()),
        card("Generated tokens a second", rangePicker(state), tokenPlot(scope, "", state.hours, "generation"))),
      card("Deployments", null, status.deployments.length > 0 ? shortened(state, "deployments", stoppedLast, 12, deploymentTable)
        : empty(startLink ? "Nothing runs yet." : "Nothing runs yet. `sparkd run RECIPE` starts a model.", startLink)),
      card("Nodes", null, shortened(state, "nodes", status.nodes.length > 8 ? troubledFirst : status.nodes, 8, nodeTable)),
      card("Recent events", h("a", { href: address("events") }, "All events"), eventList(status.events.slice(-6))),
    ];
  };
}
