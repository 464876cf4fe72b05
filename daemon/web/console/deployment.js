// One deployment: what can be done to it, its summary, and the tabs for the rest.
import { act } from "./actions.js";
import { cluster, deploymentNamed, isSignedIn } from "./cluster.js";
import { h } from "./dom.js";
import { count, number, percent, size } from "./format.js";
import { rangePicker, tokenPlot } from "./history.js";
import { logsTab } from "./logs.js";
import { address, badge, button, card, empty, facts, failureNote, figures, go, heading, nodeLink, note, prose, sentence, signInHint, table } from "./parts.js";
import { lastStart, presentStart } from "./progress.js";
import { revisionsTab } from "./revisions.js";
import { settingsTab } from "./settings.js";
import { whyTab } from "./why.js";

function controls({ name, phase, endpoint, replica_of: first }) {
  const atRest = phase === "stopped" || phase === "failed";
  const others = cluster.status.deployments.filter((it) => it.replica_of === name).length;
  const subject = others > 0 ? `${name} and its ${count(others, "other replica")}` : name;
  const control = (kind, verb, action) => button(kind, verb, () => act({ title: `${verb} ${subject}?`, verb, ...action }), { key: verb });
  const watch = () => void go("deployment", name);
  return [
    endpoint && h("a.button.plain", { href: address("chat", first ?? name) }, "Chat"),
    atRest
      ? control("primary", "Start", { command: ["start", name, "-d"], asks: "It runs what was stored.", done: `${name} is starting`, then: watch })
      : control("plain", "Restart", { command: ["restart", name, "-d"], done: `${name} is restarting`, then: watch, danger: true,
        asks: "Its ranks stop and start again. It does not answer meanwhile." }),
    phase !== "stopped" && control("plain", "Stop", { command: ["stop", name], done: `${name} is stopped`, danger: true,
      asks: "Requests under way get time to finish. It can be started again." }),
    atRest && control("plain", "Remove", { command: ["rm", name], done: `${name} is removed`, danger: true, then: () => void go(""),
      asks: "Its containers, logs and revisions are deleted. The model stays on disk." }),
  ];
}

function rankActivity(rank) {
  const progress = rank.progress && [rank.progress.phase, rank.progress.percent != null && `${rank.progress.percent}%`].filter(Boolean).join(" ");
  const activity = rank.transfers.at(-1)?.doing ?? (rank.phase === "starting" && progress ? progress : rank.activity);
  return [rank.trouble?.cause ?? activity, ...rank.warnings].filter(Boolean).join("; ");
}

function summaryTab(scope) {
  const state = { hours: 0 };
  return (it) => [
    it.phase === "failed" && it.failure ? failureNote(it.failure) : it.reason && note("warn", h("p", sentence(it.reason)),
      it.failure?.remedy && h("p", h("b", "Remedy: "), prose(it.failure.remedy)), h("a", { href: address("deployment", it.name, "why") }, "See why")),
    it.start && presentStart(it),
    it.traffic && card(null, null, figures(
      ["Tokens a second", number(it.traffic.generation_tokens_per_second)], ["Prompt tokens a second", number(it.traffic.prompt_tokens_per_second)],
      ["Running", number(it.traffic.requests_running)], ["Waiting", number(it.traffic.requests_waiting)],
      ["KV cache", percent(it.traffic.kv_cache_usage_ratio)], ["Restarts", number(it.restarts)]),
    it.traffic.trouble && note("warn", h("p", sentence(it.traffic.trouble)))),
    !it.start && it.last_start_seconds != null && h("div.columns",
      card("Generated tokens a second", rangePicker(state), tokenPlot(scope, it.name, state.hours, "generation")),
      card("Prompt tokens a second", null, tokenPlot(scope, it.name, state.hours, "prompt"))),
    card("Ranks", null, table([
      ["Rank", (rank) => [`${rank.rank} on `, nodeLink(rank.node)], "lead"], ["State", (rank) => badge(rank.phase)],
      ["Memory", (rank) => size(rank.memory_bytes), "number"], ["Doing", (rank) => rankActivity(rank) || "–", "grow wide"]], it.ranks)),
    h("div.columns",
      card("Details", null, facts(["Model", it.model], ["Engine", it.engine], ["Endpoint", it.endpoint && h("code", it.endpoint)],
        ["Reachable from", it.open ? "any host, with no key" : it.expose], ["Revision", it.revision], ["Network", it.network],
        ["Loader", it.loader?.name], ["Loads", it.on_demand && "on demand"], ["Tool calls", it.tool_call],
        ...it.choices.map((choice) => [choice.subject, h("span", { class: choice.fallback && "warn" }, choice.value)]))),
      !it.start && it.last_start_seconds != null && lastStart(it)),
  ];
}

// A tab is called with its Scope, and returns the function that describes it for the deployment.
const TABS = new Map([["", ["Summary", summaryTab]], ["logs", ["Logs", logsTab]], ["why", ["Why", whyTab]],
  ["settings", ["Settings", settingsTab]], ["revisions", ["Revisions", revisionsTab]]]);

export function deploymentView(scope, name, given = "") {
  const tab = TABS.has(given) ? given : "";
  const describe = tab === "" || isSignedIn() ? TABS.get(tab)[1](scope) : () => card(null, null, signInHint());
  return () => {
    // Only a name that the cluster has reaches a command, since anyone can write an address.
    const it = deploymentNamed(name);
    if (!it) return [heading(name), card(null, null, empty("There is no such deployment."))];
    return [
      heading([name, badge(it.phase)], it.model, isSignedIn() && controls(it)),
      h("nav.tabs", { "aria-label": "Deployment" }, [...TABS].map(([path, [title]]) =>
        h("a", { href: address("deployment", name, ...(path ? [path] : [])), "aria-current": path === tab && "page" }, title))),
      h("div.view", describe(it)),
    ];
  };
}
