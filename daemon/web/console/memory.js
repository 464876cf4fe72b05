// A node's memory, by deployment.
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { size, sum } from "./format.js";
import { bar, colourOf } from "./parts.js";

export const usedMemory = (node) => (node.memory_available_bytes == null ? null : node.memory_total_bytes - node.memory_available_bytes);

// Each part is {name, bytes, colour}, and the last is whatever else is in use.
export function memoryParts(node) {
  const used = usedMemory(node) ?? 0;
  const parts = cluster.status.deployments.flatMap((it) => it.ranks
    .filter((rank) => rank.node === node.name && rank.memory_bytes)
    .map((rank) => ({ name: it.name, bytes: rank.memory_bytes, colour: colourOf(it.name) })));
  // Pages that processes share are counted for each, and a GPU may have memory of its own.
  const held = sum(parts.map((it) => it.bytes));
  const scale = Math.min(1, used / (held || 1));
  return [...parts, { name: "other", bytes: Math.max(0, used - held), colour: "other" }]
    .map((it) => ({ ...it, share: (it.bytes * scale) / (node.memory_total_bytes || 1) }));
}

const summary = (node) => `${size(usedMemory(node))} of ${size(node.memory_total_bytes)}`;

export const memoryBar = (node) => bar(`${summary(node)} in use`,
  ...memoryParts(node).map((it) => [it.share, it.colour, `${it.name}: ${size(it.bytes)}`]));

export function memoryKey(node, most = 3) {
  const parts = memoryParts(node).slice(0, -1).sort((a, b) => b.bytes - a.bytes);
  return h("small.key", h("span", summary(node)),
    parts.slice(0, most).map((it) => h("span", h("i.swatch", { class: it.colour }), `${it.name} ${size(it.bytes)}`)),
    parts.length > most && h("span", `and ${parts.length - most} more`));
}
