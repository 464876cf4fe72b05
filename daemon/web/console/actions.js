// Runs the commands that change something, in a dialog that shows the command and what came of it.
import { run } from "./api.js";
import { refresh } from "./cluster.js";
import { h, redraw } from "./dom.js";
import { withOptions } from "./format.js";
import { block, button, commandBox, failureNote, prose, warnings } from "./parts.js";

// Where the command would have asked a question at a terminal, its remedy names the option that answers it.
const ANSWERS = [[/--consent \w+/, "Trust and run"], [/--yes\b/, "Go ahead"], [/--force\b/, "Do it regardless", ["run", "set", "node"]]];

let open = null;
let toast = null;

// `asks` is a question to confirm; without one, the command runs at once. `then(data, notes)` is called after a
// success. What it returns is shown, as are warnings that have not been `said`. Otherwise the dialog closes, and `done`
// is said.
export function act(action) {
  open = { ...action, state: "asking" };
  if (!action.asks) carryOut(open);
  redraw();
}

// A question belongs to the view that asked it.
export function dismissQuestion() {
  if (open?.state === "asking") open = null;
}

async function carryOut(action, ...answer) {
  const base = action.command.filter((word, index, all) => word !== "--consent" && all[index - 1] !== "--consent");
  Object.assign(action, { state: "running", failure: null,
    command: withOptions(answer[0] === "--consent" ? base : action.command, ...answer) });
  const { data, failure, notes } = await run(action.command);
  await refresh();
  dispatchEvent(new Event("changed"));
  action.failure = failure;
  action.shown = failure ? null : action.then?.(data, notes);
  action.warnings = failure ? [] : (data?.warnings ?? []).filter((it) => !action.said?.includes(it));
  action.state = failure ? "failed" : "done";
  // What must be read is shown even if the dialog was closed meanwhile.
  if (failure || action.shown || action.warnings.length > 0) open = action;
  else finish(action);
  redraw();
}

function finish(action) {
  if (open === action) open = null;
  toast = action.done;
  setTimeout(() => toast === action.done && ((toast = null), redraw()), 4000);
}

function buttonsOf(action) {
  const close = (label, kind = "plain") => button(kind, label, () => (open = null), { key: label, "data-first": true });
  if (action.state === "running") return [h("span.faint", h("span.spinner"), "Working"), close("Hide")];
  if (action.state === "done") return close("Close", "primary");
  if (action.state === "asking") return [close("Cancel"), button(action.danger ? "danger" : "primary", action.verb, () => carryOut(action))];
  const [pattern, label] = ANSWERS.find(([it, , verbs]) => it.test(action.failure.remedy) && (verbs?.includes(action.command[0]) ?? true)) ?? [];
  return [close(pattern ? "Cancel" : "Close"),
    pattern && button("danger", label, () => carryOut(action, ...action.failure.remedy.match(pattern)[0].split(" ")))];
}

function showAndFocus(marker) {
  const dialog = marker.parentElement;
  const opens = !dialog.open;
  if (opens) dialog.showModal();
  if (opens || !dialog.contains(document.activeElement)) dialog.querySelector("[data-first]").focus({ preventScroll: true });
}

function contentOf(action) {
  const needsConsent = ANSWERS[0][0].test(action.failure?.remedy ?? "");
  return [
    h("h2", { id: "action" }, action.state === "done" ? action.done : needsConsent ? "Do you trust this recipe?" : action.title),
    action.state === "asking" && h("div.stack", typeof action.asks === "string" ? h("p", prose(action.asks)) : action.asks),
    action.failure?.notes && block(action.failure.notes, "What the command said"),
    action.failure && failureNote(needsConsent ? { cause: action.failure.cause } : action.failure),
    action.shown,
    action.warnings?.length > 0 && warnings(action.warnings),
    commandBox(action.command),
    h("footer.buttons", buttonsOf(action)),
    h("span", { draw: showAndFocus, hidden: true }),
  ];
}

export const actionLayer = () => [
  h("dialog", { "aria-labelledby": "action", onclose: (event) => event.target.open || (open = null) },
    open ? contentOf(open) : h("span", { key: "closed", draw: (marker) => marker.parentElement.close() })),
  h("div.toast", { role: "status" }, toast && h("p", toast)),
];
