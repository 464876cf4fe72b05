// The models on the nodes' disks.
import { act } from "./actions.js";
import { h } from "./dom.js";
import { moment, size, sum, words } from "./format.js";
import { badge, button, card, commandBox, empty, failureNote, heading, loaded, shortened, table } from "./parts.js";

const remove = (item, node) => act({ title: `Delete ${item.name} on ${node}?`, verb: "Delete", danger: true,
  asks: "Every version of it on that node goes. Using it again takes a copy or a download.",
  command: ["model", "rm", item.name, "--node", node], done: `${item.name} is deleted on ${node}` });

const itemTable = (node) => (items) => table([
  ["Model", (it) => [h("b", it.name), " ", !it.whole && it.kind === "model" && badge("incomplete", "warn"),
    h("small", [it.kind !== "model" && words(it.kind), it.version?.slice(0, 12), ...it.problems, ...it.notes].filter(Boolean).join(" · "))], "lead grow"],
  ["Size", (it) => size(it.bytes), "number"], ["Last used", (it) => moment(it.used_unix_ms), "nowrap"], ["Needed by", (it) => it.used_by.join(", ") || "–", "nowrap"],
  ["", (it) => ["model", "folder"].includes(it.kind) && button("plain", "Delete", () => remove(it, node), { "aria-label": `Delete ${it.name} on ${node}` }), "actions"],
], items, (it) => it.name);

export function modelsView(scope) {
  const state = {};
  const nodeCard = ({ name, items, failure }) => card(name, items.length > 0 && h("span.faint", size(sum(items.map((it) => it.bytes)))),
    failure && failureNote(failure),
    items.length === 0 ? !failure && empty("No models.") : shortened(state, `node ${name}`, [...items].sort((a, b) => b.bytes - a.bytes), 15, itemTable(name)));
  return () => [heading("Models on disk"),
    loaded(scope.report("models", ["model", "list"]), ({ nodes }) => shortened(state, "nodes", nodes, 8, (rows) => h("div.view", rows.map(nodeCard))), "Asking the nodes"),
    commandBox(["model", "list"])];
}
