// Plots, with Chart.js. The library is loaded when the first one is drawn.
import { h, redraw } from "./dom.js";
import { clock, day, moment } from "./format.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.addEventListener("change", redraw);
const charts = new Set();
let library = null;

function configure(element, { type, series, format, labels, from, to, gap, stacked, max, binary }) {
  const colour = (name) => getComputedStyle(element).getPropertyValue(`--${name}`).trim();
  const ticks = { color: colour("faint"), maxRotation: 0, font: { size: 11, family: getComputedStyle(element).fontFamily } };
  const datasets = series.map(({ label, points }, index) => ({
    label, data: points, borderColor: colour(`c${index % 8}`),
    ...(type === "line"
      ? { backgroundColor: `${colour(`c${index % 8}`)}22`, fill: true, borderWidth: 1.5, spanGaps: gap, pointHitRadius: 8,
        pointRadius: points.length < 3 ? 2 : 0 }
      : { backgroundColor: colour(`c${index % 8}`), maxBarThickness: 36, borderRadius: 2 }),
  }));
  const span = to - from;
  const stepSize = [2, 15, 360, 1440].map((minutes) => minutes * 60000).find((step) => span / step <= 7);
  const zone = new Date().getTimezoneOffset() * 60000;
  const roundTimes = (axis) => {
    axis.ticks = [];
    for (let at = Math.ceil((from - zone) / stepSize) * stepSize + zone; at <= to; at += stepSize) axis.ticks.push({ value: at });
  };
  const x = type === "line"
    ? { type: "linear", min: from, max: to, afterBuildTicks: roundTimes, ticks: { ...ticks, callback: span > 2 * 86400000 ? day : clock } }
    : { stacked, ticks };
  const peak = Math.max(1, ...series.flatMap((it) => it.points.map((point) => point?.y ?? 0)));
  const title = type === "line" ? { title: ([item]) => moment(item.parsed.x) } : {};
  return { type, data: { labels, datasets }, options: {
    animation: false, maintainAspectRatio: false, interaction: { mode: "index", intersect: false },
    scales: {
      x: { ...x, grid: { display: false, borderColor: colour("line") } },
      y: { stacked, beginAtZero: true, max, suggestedMax: peak === 1 && !max ? 1 : undefined, grid: { color: colour("line"), drawBorder: false },
        ticks: { ...ticks, maxTicksLimit: 5, stepSize: binary ? 2 ** Math.ceil(Math.log2((max ?? peak) / 4)) : undefined, callback: (value) => format(value) } },
    },
    plugins: {
      legend: { display: series.length > 1, position: "bottom", labels: { color: colour("faint"), boxWidth: 8, boxHeight: 8 } },
      tooltip: { callbacks: { ...title, label: (item) => `${item.dataset.label}: ${format(item.parsed.y)}` } },
    },
  } };
}

function draw(canvas, plot) {
  library ??= import("./chart.min.js").then(redraw);
  if (!globalThis.Chart) return;
  const version = JSON.stringify([plot, dark.matches]);
  if (canvas.version === version) return;
  canvas.version = version;
  for (const chart of charts) {
    if (!chart.canvas.isConnected && charts.delete(chart)) chart.destroy();
  }
  const { type, data, options } = configure(canvas, plot);
  const chart = Chart.getChart(canvas);
  if (chart) Object.assign(chart, { data, options }).update();
  else charts.add(new Chart(canvas, { type, data, options }));
}

const canvasFor = (label, plot) => h("div.plot", { key: plot.type },
  h("canvas", { role: "img", "aria-label": label, draw: (canvas) => draw(canvas, plot) }));

// Each series is {label, points: [{x, y}]}, with times as x. A pause longer than `gap` breaks the line.
export const timePlot = (label, plot) => canvasFor(label, { ...plot, type: "line" });
// Each series is {label, points: [number]}, with a number for each of `labels`.
export const barPlot = (label, plot) => canvasFor(label, { ...plot, type: "bar" });

// The last two minutes of points that are [time, value].
export function sparkline(points, now) {
  const shown = points.filter(([time, value]) => value != null && time > now - 120000);
  const peak = Math.max(1e-9, ...shown.map(([, value]) => value));
  const line = shown.map(([time, value]) => `${(100 - (now - time) / 1200).toFixed(1)},${(23 - (21 * value) / peak).toFixed(1)}`);
  return h("svg.sparkline", { viewBox: "0 0 100 24", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("polyline", { points: line.join(" ") }));
}
