// Plots of the past. The last ten minutes of token rates are live, and the rest is the controller's stored history.
import { cluster, RECENT_MS, STEP_MS } from "./cluster.js";
import { h } from "./dom.js";
import { compact } from "./format.js";
import { button, empty, loaded } from "./parts.js";
import { timePlot } from "./plot.js";

const RANGES = [["10 min", 0], ["1 h", 1], ["1 day", 24], ["7 days", 168]];

export const rangePicker = (state, withLive = true) => h("div.segments", { role: "group", "aria-label": "Period" },
  RANGES.slice(withLive ? 0 : 1).map(([label, hours]) =>
    button("segment", label, () => (state.hours = hours), { "aria-pressed": `${state.hours === hours}` })));

// `subject` is "", "node=NAME" or "deployment=NAME". Each of `lines` is [label, figure].
export function storedPlot(scope, subject, hours, { label, lines, ...more }) {
  const to = Math.ceil(cluster.status.unix_ms / 30000) * 30000;
  return loaded(scope.reading(`history ${subject}`, `history.json?hours=${hours}&${subject}`, to), ({ samples, step_seconds: step }) => {
    const series = lines.map(([name, figure]) => ({
      label: name, points: samples.filter((it) => figure in it).map((it) => ({ x: it.unix_ms, y: it[figure] })) }));
    if (series.every((it) => it.points.length === 0)) return h("div.plot", empty("Nothing was recorded in this period."));
    return timePlot(label, { series, from: to - hours * 3600000, to, gap: 1500 * step, ...more });
  });
}

// Sums a column of the deployments' recent rates.
export function recentRates(names, column) {
  const sums = new Map();
  for (const point of names.flatMap((name) => cluster.rates.get(name) ?? [])) {
    if (point[column] != null) sums.set(point[0], (sums.get(point[0]) ?? 0) + point[column]);
  }
  return [...sums].sort(([a], [b]) => a - b).map(([x, y]) => ({ x, y }));
}

// The tokens a second of one deployment, or with no name of all. `kind` is "generation" or "prompt".
export function tokenPlot(scope, name, hours, kind) {
  const label = kind === "prompt" ? "Prompt tokens a second" : "Generated tokens a second";
  if (hours > 0) {
    return storedPlot(scope, name ? `deployment=${encodeURIComponent(name)}` : "", hours,
      { label, format: compact, lines: [[label, `${kind}_tokens_per_second`]] });
  }
  const points = recentRates(name ? [name] : [...cluster.rates.keys()], kind === "prompt" ? 2 : 1);
  if (points.length === 0) return h("div.plot", empty("No engine has reported in the last ten minutes."));
  const to = cluster.status.unix_ms;
  return timePlot(label, { series: [{ label, points }], format: compact, from: to - RECENT_MS, to, gap: 3 * STEP_MS });
}
