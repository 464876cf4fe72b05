// A start: its downloads, and each of its phases against those of the last one.
import { h } from "./dom.js";
import { duration, size, words } from "./format.js";
import { bar, card, prose, sentence } from "./parts.js";

const LONG_START_SECONDS = 10;
const PHASES = "fetch copy container mods probe imports setup rendezvous weights compile profile autotune graphs first_reply".split(" ");

export function startSummary({ start, phase }) {
  if (!start) return phase;
  return words(start.phase) + (start.seconds_left == null ? "" : `, ${duration(Math.max(1, Math.round(start.seconds_left)))} left`);
}

function phaseBars(now, last, current) {
  const order = (name) => (PHASES.includes(name) ? PHASES.indexOf(name) : PHASES.length);
  const names = Object.keys({ ...last, ...now }).sort((a, b) => order(a) - order(b));
  const longest = Math.max(0.001, ...Object.values(now), ...Object.values(last));
  const compares = Object.keys(last).length > 0;
  return h("div.phases", names.map((name) => h("div", { key: name, class: name === current ? "current" : !(name in now) && "ahead" },
    h("span", words(name)),
    h("div", bar(`This start: ${duration(now[name])}`, [(now[name] ?? 0) / longest, name === current ? "busy" : "good"]),
      compares && bar(`The last start: ${duration(last[name])}`, [(last[name] ?? 0) / longest, "other"])),
    h("span.number", duration(now[name]), compares && h("small", `last ${duration(last[name])}`)))));
}

function transferBar(rank, it) {
  const speed = it.bytes_per_second > 0 ? ` at ${size(it.bytes_per_second)}/s` : "";
  const text = `${size(it.done_bytes)}${it.total_bytes ? ` of ${size(it.total_bytes)}` : ""}${speed}`;
  return h("div.transfer", h("p", h("span", h("b", rank.node), ` ${it.doing}`), h("span.faint", text)),
    it.total_bytes && bar(text, [it.done_bytes / it.total_bytes, "busy"]));
}

export function presentStart(it) {
  const total = Object.values(it.start.seconds).reduce((a, b) => a + b, 0);
  const against = it.last_start_seconds == null ? "There is no earlier start to compare with."
    : `The last start took ${duration(it.last_start_seconds)}, and is shown in grey.`;
  return card(`Starting: ${startSummary(it)}`, h("span.faint", `${duration(Math.max(1, Math.round(total)))} so far`),
    h("div.stack", it.ranks.flatMap((rank) => rank.transfers.map((transfer) => transferBar(rank, transfer)))),
    phaseBars(it.start.seconds, it.startup_seconds, it.start.phase), h("p.faint", prose(against)));
}

export const lastStart = (it) => card(`Started in ${duration(it.last_start_seconds)}`, null,
  phaseBars(it.startup_seconds, {}),
  it.last_start_seconds >= LONG_START_SECONDS && it.last_start?.advice && h("p.faint", h("b", `${words(it.last_start.slowest_phase)} took longest. `), sentence(it.last_start.advice)));
