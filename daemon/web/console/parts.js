// The pieces that several views are built from.
import { cluster } from "./cluster.js";
import { h, redraw } from "./dom.js";
import { commandLine, plain } from "./format.js";

const TONES = {
  good: "ready online ok succeeded serving fits live",
  busy: "preparing prepared pending starting restarting running queued connecting",
  warn: "stopping removing orphaned unknown warning warn doubtful drained locked",
  bad: "failed offline error fail down refused lost",
};
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(state)) ?? "idle";
export const badge = (text, state = text) => h(`span.badge.${toneOf(state)}`, text);

export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
export const go = (...parts) => location.assign(address(...parts));
export const deploymentLink = (name) => h("a.name", { href: address("deployment", name) }, name);
export const nodeLink = (name) => h("a.name", { href: address("node", name) }, name);
export const colourOf = (name) => `c${cluster.status.deployments.findIndex((it) => it.name === name) % 8}`;

// Our own messages put commands in backquotes.
export const prose = (text) => text.split("`").map((piece, index) => (index % 2 === 1 ? h("code", piece) : piece));
// A message may begin with a name, whose case matters.
const FIRST_WORDS = /^(a|an|the|this|that|there|it|its|no|not|too|only|with|you|rank|running|waiting|nothing) /;
export const sentence = (text) => prose(FIRST_WORDS.test(text) ? text[0].toUpperCase() + text.slice(1) : text);

export const heading = (title, subtitle, ...actions) => h("header.heading",
  h("div", h("h1", { tabindex: -1 }, title), subtitle && h("p.faint", subtitle)), h("div.buttons", actions));

export const card = (title, aside, ...children) => h("section.card",
  title && h("header", h("h2", title), h("div.buttons", aside)), ...children);

export const button = (kind, label, onclick, more = {}) => h(`button.${kind}`, { type: "button", onclick, ...more }, label);
export const empty = (text, ...more) => h("div.empty", h("p", prose(text)), more);
export const note = (tone, ...children) => h(`div.note.${tone}`, ...children);
export const warnings = (lines) => h("div.stack", (lines ?? []).map((line) => note("warn", h("p", sentence(line)))));
export const spinner = (text = "Loading") => h("div.empty", { role: "status" }, h("p", h("span.spinner"), text));
export const block = (text, label) => h("pre.block", { tabindex: 0, "aria-label": label }, plain(text));

export const failureNote = (failure) => h("div.note.bad", { role: "alert" },
  h("p.cause", sentence(failure.cause)),
  failure.place && h("p.faint", failure.place),
  failure.last_lines?.length > 0 && block(failure.last_lines.join("\n"), "Its last lines"),
  failure.remedy && h("p", h("b", "Remedy: "), prose(failure.remedy)));

// Shows a report of a Scope, or why there is none yet.
export function loaded(resource, show, waiting) {
  if (resource.data) return show(resource.data);
  if (resource.loading) return spinner(waiting);
  return h("div.stack", failureNote(resource.failure), h("div", button("plain", "Try again", resource.reload)));
}

let copied = null;
export function copyButton(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    copied = text;
    redraw();
    setTimeout(() => ((copied = null), redraw()), 1500);
  };
  return isSecureContext && button("quiet", copied === text ? "Copied" : "Copy", () => copy().catch(() => {}));
}
export const copyable = (text) => h("div.command", h("code", text), copyButton(text));
export const commandBox = (command) => h("div.command.shell", h("code", commandLine(command)), copyButton(commandLine(command)));

// A column is [title, cell(row), class]. On a phone each row is a block, whose cells are labelled.
export function table(columns, rows, keyOf = () => undefined) {
  return h("table",
    h("thead", h("tr", columns.map(([title, , kind]) => h("th", { class: kind }, title)))),
    h("tbody", rows.map((row) => h("tr", { key: keyOf(row) },
      columns.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(row)))))));
}

export const figures = (...pairs) => h("dl.figures",
  pairs.filter(Boolean).map(([label, value]) => h("div", h("dt", label), h("dd", value))));
export const facts = (...pairs) => h("dl.facts",
  pairs.filter((it) => it && it[1]).map(([label, value]) => h("div", h("dt", label), h("dd", value))));

// A part is [share, class, title].
export const bar = (label, ...parts) => h("div.bar", { role: "img", "aria-label": label }, parts.map(([share, kind, title]) =>
  h("i", { class: kind, title, style: { width: `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%` } })));

// The next three keep their value in form[name].
export const field = (label, form, name, more = {}) => h("label.field", h("span", label),
  h("input", { name, value: form[name] ?? "", oninput: (event) => (form[name] = event.target.value),
    autocomplete: "off", autocapitalize: "off", spellcheck: "false", pattern: more.required && ".*\\S.*", ...more }));

export const choice = (label, form, name, options) => h("label.field", h("span", label),
  h("select", { name, value: form[name], onchange: (event) => (form[name] = event.target.value) },
    options.map((it) => [it].flat()).map(([value, text = value]) => h("option", { value }, text))));

export const tick = (label, form, name) => h("label.tick",
  h("input", { name, type: "checkbox", checked: Boolean(form[name]), onchange: (event) => (form[name] = event.target.checked) }),
  label);

export const form = (submit, ...children) => h("form.stack",
  { onsubmit: (event) => (event.preventDefault(), submit()) }, ...children);

// Shows the first rows of a long list, until all are asked for.
export function shortened(state, name, rows, most, show) {
  const hidden = state[name] ? 0 : Math.max(0, rows.length - most);
  return h("div.stack", show(rows.slice(0, rows.length - hidden)),
    hidden > 0 && h("div", button("plain", `Show all ${rows.length}`, () => (state[name] = true))));
}

export const signInHint = () => empty("This browser can only look. To do more, open the link that `sparkd page` prints on the head.");
