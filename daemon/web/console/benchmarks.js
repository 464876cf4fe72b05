// Benchmarks, and their results as plots.
import { act } from "./actions.js";
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { compact, moment, number, percent, words } from "./format.js";
import { address, badge, card, choice, commandBox, empty, failureNote, form, heading, loaded, note, sentence, table, toneOf } from "./parts.js";
import { barPlot } from "./plot.js";

const TITLES = { tokens_per_second: "Tokens a second", e2e_ttft_ms: "Time to the first token, ms", output_throughput: "Generated tokens a second", found_share: "Share of the details found" };

const testOf = (row) => (row.concurrency > 1 ? `${row.test} ×${row.concurrency}` : row.test);
// Prefill is far faster than decoding, so each kind of test gets a plot of its own.
const familyOf = (row) => ({ pp: "Prompt", tg: "Generation" })[row.test.match(/^(?:ctx_)?(pp|tg)/)?.[1]] ?? "";

function plots(variants, rows) {
  const kinds = new Set(rows.flatMap(({ row }) => Object.keys(row.figures).filter((name) => name in TITLES).map((name) => `${familyOf(row)}|${name}`)));
  return [...kinds].map((it) => it.split("|")).map(([family, name]) => {
    const own = rows.filter(({ row }) => familyOf(row) === family && name in row.figures);
    const labels = [...new Set(own.map(({ row }) => testOf(row)))];
    const series = variants.map((variant) => ({ label: variant.label,
      points: labels.map((test) => own.find((it) => it.variant === variant && testOf(it.row) === test)?.row.figures[name].mean ?? null) }));
    const title = family ? `${family}: ${TITLES[name].toLowerCase()}` : TITLES[name];
    return card(title, null, barPlot(title, { labels, series, format: compact }));
  });
}

function results(report) {
  const rows = report.variants.flatMap((variant) => variant.points.flatMap((point) => point.rows.map((row) => ({ variant, row }))));
  const figures = rows.flatMap(({ variant, row }) => Object.entries(row.figures).map(([name, figure]) => ({ variant, row, name, figure })));
  return [
    report.failure && failureNote(report.failure),
    h("div.stack", report.variants.flatMap((it) => it.points).filter((it) => it.failure).slice(0, 3).map((it) => failureNote(it.failure))),
    toneOf(report.phase) === "busy" && note("busy", h("p", h("span.spinner"), `${report.done} of ${report.total} measured. `, report.activity)),
    h("div.stack", report.variants.filter((it) => it.speed_limit?.ratio != null).map(({ label, speed_limit: limit }) => note("idle",
      h("p", h("b", label), ` reaches ${percent(limit.ratio)} of the ${number(limit.tokens_per_second)} tokens a second that its memory bandwidth allows one request.`),
      limit.likely_causes.map((cause) => h("p.faint", sentence(cause)))))),
    h("div.columns", plots(report.variants, rows)),
    card("Every figure", null, figures.length === 0 ? empty("Nothing is measured yet.") : table([
      ["Test", (it) => [h("b", testOf(it.row)), report.variants.length > 1 && h("small", it.variant.label)], "lead"], ["Figure", (it) => [words(it.name), h("small", it.figure.doubt)]],
      ["Mean", (it) => number(it.figure.mean), "number"], ["Deviation", (it) => `± ${number(it.figure.deviation)}`, "number"]], figures),
    commandBox(["bench", "show", report.name])),
  ];
}

function newBenchmark(typed) {
  const serving = cluster.status.deployments.filter((it) => it.endpoint).map((it) => it.name);
  if (serving.length === 0) return null;
  if (!serving.includes(typed.target)) [typed.target] = serving;
  const command = ["bench", typed.target, "-d"];
  const submit = () => act({ title: `Measure ${typed.target}?`, asks: "Its clients are slowed meanwhile, and they disturb the figures.", verb: "Measure", command, done: "The benchmark is queued" });
  return card("Measure a deployment", null, form(submit, h("div.fields", choice("Deployment", typed, "target", serving)), commandBox(command), h("div", h("button.primary", "Measure"))));
}

export function benchmarksView(scope, name) {
  const typed = {};
  let listed = null;
  return () => {
    const isBusy = listed?.data?.experiments.some((it) => toneOf(it.phase) === "busy");
    listed = scope.report("list", ["bench", "list"], isBusy && Math.floor(cluster.status.unix_ms / 6000));
    const chosen = listed.data?.experiments.find((it) => it.name === name);
    if (chosen) return [heading([name, badge(chosen.phase)], chosen.subject), loaded(scope.report("show", ["bench", "show", name], [chosen.phase, chosen.done, chosen.activity]), results)];
    return [
      heading("Benchmarks"),
      card(null, null, loaded(listed, ({ experiments }) => (experiments.length === 0 ? empty("No benchmark has run.") : table([
        ["Benchmark", (it) => [h("a.name", { href: address("benchmarks", it.name) }, it.name), h("small", it.subject)], "lead"],
        ["State", (it) => badge(it.phase)], ["Measured", (it) => `${it.done} of ${it.total}`], ["Started", (it) => moment(it.created_unix_ms)],
      ], [...experiments].reverse(), (it) => it.name))), commandBox(["bench", "list"])),
      newBenchmark(typed),
    ];
  };
}
