// Who has used which model, and the gateway's latest requests.
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { compact, day, duration, moment, number, sum } from "./format.js";
import { badge, card, commandBox, empty, failureNote, heading, loaded, shortened, table } from "./parts.js";
import { barPlot } from "./plot.js";

const DAYS = 30;
const REQUESTS = 200;

function dailyPlot({ rows }) {
  if (rows.length === 0) return empty(`No request has passed the gateway in the last ${DAYS} days.`);
  // The days are the head's, which may be in another time zone.
  const today = Math.max(Date.parse(new Date().toLocaleDateString("sv")), Date.parse(rows.at(-1).day));
  const days = Array.from({ length: DAYS }, (_, index) => new Date(today - (DAYS - 1 - index) * 86400000).toISOString().slice(0, 10));
  const series = [["Generated", "completion_tokens"], ["Prompt", "prompt_tokens"]].map(([label, name]) => (
    { label, points: days.map((it) => sum(rows.filter((row) => row.day === it).map((row) => row[name]))) }));
  return barPlot("Tokens a day", { labels: days.map((it) => day(Date.parse(`${it}T12:00`))), series, format: compact, stacked: true });
}

const totals = (rows) => table([
  ["Model", (it) => h("b", it.model), "lead"], ["Key", (it) => it.key], ["Requests", (it) => number(it.requests), "number"],
  ["Failed", (it) => number(it.failed), "number"], ["Prompt", (it) => number(it.prompt_tokens), "number"],
  ["Cached", (it) => number(it.cached_tokens), "number"], ["Generated", (it) => number(it.completion_tokens), "number"]], rows);

const requestTable = (rows) => table([
  ["Model", (it) => [h("b", it.model || it.path), h("small", moment(it.unix_ms))], "lead"], ["Key", (it) => it.key],
  ["Status", (it) => [badge(it.status, it.status < 400 && !it.error ? "ok" : "error"), h("small", it.error)]],
  ["First token", (it) => duration(it.first_token_seconds), "number"], ["Tokens a second", (it) => number(it.tokens_per_second), "number"],
  ["Prompt", (it) => number(it.prompt_tokens), "number"], ["Generated", (it) => number(it.completion_tokens), "number"]], rows, (it) => it.id);

export function usageView(scope) {
  const state = {};
  return () => {
    const feed = scope.follow("requests", ["requests", "--follow", "--tail", `${REQUESTS}`], { limit: REQUESTS, version: cluster.connection });
    const minute = Math.floor(cluster.status.unix_ms / 60000);
    const daily = scope.report("daily", ["usage", "--daily", "--days", `${DAYS}`], minute);
    const total = scope.report("total", ["usage", "--days", `${DAYS}`], minute);
    return [
      heading("Usage", `Through the gateway, in the last ${DAYS} days`),
      card("Tokens a day", null, loaded(daily, dailyPlot), commandBox(daily.command)),
      total.data?.rows.length > 0 && card("By model and key", null, shortened(state, "totals", total.data.rows, 15, totals), commandBox(total.command)),
      card("Recent requests", null, feed.failure && failureNote(feed.failure),
        feed.items.length === 0 ? empty("None yet. They appear here as they end.") : shortened(state, "requests", [...feed.items].reverse(), 15, requestTable),
        commandBox(feed.command)),
    ];
  };
}
