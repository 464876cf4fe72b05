// Draws the nodes in a row, with their cables and traffic below them. A large cluster is a grid of tiles.
import { cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { bitRate, percent, sum } from "./format.js";
import { memoryParts, usedMemory } from "./memory.js";
import { address } from "./parts.js";

const MOST_DRAWN = 8;
const BOX_HEIGHT = 64;
const LANE = 30;
const BUSY_BYTES_PER_SECOND = 12500;

function trafficOf(port) {
  const { links = [] } = cluster.status.nodes.find((it) => it.name === port.node) ?? {};
  return sum(links.filter((link) => port.interfaces.some((it) => it.name === link.interface)).map((it) => it.sent_bytes_per_second));
}

function box(node, left, width) {
  const isOnline = node.state === "online";
  const inner = width - 20;
  const letters = Math.floor((inner + 6) / 7);
  let at = 10;
  const parts = isOnline ? memoryParts(node) : [];
  return h("a.spark", { href: address("node", node.name), class: !isOnline && "off", "aria-label": `${node.name}, ${node.state}` },
    h("g", { transform: `translate(${left} 1)` },
      h("rect.case", { width, height: BOX_HEIGHT, rx: 9 }),
      h("text.label", { x: 10, y: 22 }, node.name.length > letters ? `…${node.name.slice(1 - letters)}` : node.name),
      h("circle.lamp", { cx: width - 13, cy: 50, r: 3.5 }),
      h("rect.track", { x: 10, y: 32, width: inner, height: 7, rx: 1 }),
      h("g", parts.map((it) => h("rect.part", { class: it.colour, x: (at += it.share * inner) - it.share * inner, y: 32, width: it.share * inner, height: 7 }))),
      h("text", { x: 10, y: 54 }, isOnline ? `${percent(usedMemory(node) / (node.memory_total_bytes || 1))}${width > 130 ? " of memory" : ""}` : "offline")));
}

// A cable drops from each port to its own lane. Where it joins more than two, the lane is a switch.
function cable(it, xs, y) {
  const [left, right] = [Math.min(...xs), Math.max(...xs)];
  const bytes = sum(it.ports.map(trafficOf));
  const speed = it.ports[0].interfaces[0].speed_bits_per_second;
  const top = BOX_HEIGHT + 1;
  const d = `M${left},${top}V${y - 10}q0,10 10,10H${right - 10}q10,0 10,-10V${top}`
    + xs.filter((x) => x > left && x < right).map((x) => `M${x},${top}V${y}`).join("");
  const kind = [speed && bitRate(speed / 8), it.switch ? "switch" : "cable"].filter(Boolean).join(" ");
  return h("g.cable", { class: bytes > BUSY_BYTES_PER_SECOND && "active" },
    h("path.wire", { d }), h("path.flow", { d }),
    xs.map((x) => h("rect.plug", { x: x - 5, y: top - 1, width: 10, height: 8, rx: 1.5 })),
    h("text", { x: (left + right) / 2, y: y + 17 }, h("tspan.label", bitRate(bytes)), right - left > 185 ? ` on a ${kind}` : speed && right - left > 125 && ` of ${bitRate(speed / 8)}`));
}

function drawing(nodes, cables, room) {
  const slot = Math.min(Math.max(room / nodes.length, 75), 230);
  const width = Math.min(slot - 8, 160);
  const indexOf = (port) => nodes.findIndex((it) => it.name === port.node);
  const reach = (it) => Math.max(...it.ports.map(indexOf)) - Math.min(...it.ports.map(indexOf));
  const sorted = cables.filter((it) => it.ports.every((port) => indexOf(port) >= 0)).sort((a, b) => reach(a) - reach(b));
  // A node's ports are ordered so that the shorter cables lie inside the longer ones.
  const side = (it, port) => Math.sign(sum(it.ports.map((other) => indexOf(other) - indexOf(port)))) || 1;
  const xOf = (it, port) => {
    const own = sorted.filter((other) => other.ports.some((end) => end.node === port.node))
      .map((other) => [other, side(other, port) * (sorted.length - sorted.indexOf(other))]).sort((a, b) => a[1] - b[1]);
    return (indexOf(port) + 0.5) * slot + (own.findIndex(([other]) => other === it) - (own.length - 1) / 2) * 18;
  };
  const lanes = [];
  const wires = sorted.map((it) => {
    const xs = it.ports.map((port) => xOf(it, port));
    const span = [Math.min(...xs), Math.max(...xs)];
    const lane = lanes.findLastIndex((spans) => spans.some(([left, right]) => left < span[1] && right > span[0])) + 1;
    (lanes[lane] ??= []).push(span);
    return cable(it, xs, BOX_HEIGHT + 42 + lane * LANE);
  });
  return h("svg", { width: slot * nodes.length, height: BOX_HEIGHT + 4 + (lanes.length > 0 ? 30 + lanes.length * LANE : 0) },
    h("g", wires), nodes.map((node, index) => box(node, (index + 0.5) * slot - width / 2, width)));
}

const tiles = (nodes) => h("div.tiles", nodes.map((node) => {
  const share = usedMemory(node) / (node.memory_total_bytes || 1);
  const title = `${node.name}: ${node.state === "online" ? `${percent(share)} of memory in use` : node.state}`;
  return h("a", { href: address("node", node.name), title, "aria-label": title, tabindex: -1, class: node.state !== "online" && "off" },
    h("i", { style: { height: percent(share) } }));
}));

export function fabricDrawing() {
  const { nodes } = cluster.status;
  const { cables = [], nodes: order = [] } = cluster.fabric ?? {};
  if (nodes.length > MOST_DRAWN) return h("div.fabric", tiles(nodes), h("p.faint", "Each tile is a node, filled as its memory is."));
  const inOrder = [...order.flatMap((name) => nodes.filter((it) => it.name === name)), ...nodes.filter((it) => !order.includes(it.name))];
  return h("div.fabric",
    h("div.drawing", { draw: (element) => patch(element, [drawing(inOrder, cables, element.clientWidth)]) }),
    nodes.length > 1 && cables.length === 0 && h("p.faint", "No fabric cable joins the nodes that are online."));
}
