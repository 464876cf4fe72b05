// One node: its memory, GPU, links and disks, now and in the past.
import { act } from "./actions.js";
import { cluster, isSignedIn } from "./cluster.js";
import { h } from "./dom.js";
import { bitRate, percent, size, withUnit, words } from "./format.js";
import { rangePicker, storedPlot } from "./history.js";
import { memoryBar, memoryKey } from "./memory.js";
import { badge, button, card, empty, facts, figures, heading, note, sentence, table } from "./parts.js";

export function troubleOf(node) {
  if (node.trouble) return `${node.trouble.cause}; ${node.trouble.remedy}`;
  if (node.state !== "online") return "it is offline";
  const heldBack = node.gpu_samples.flatMap((gpu) => gpu.throttled_by);
  return node.gpu_trouble || (heldBack.length > 0 ? `its GPU is held back by ${words(heldBack.join(", "))}` : "");
}

function drainButton({ name, drained }) {
  return button("plain", drained ? "Take ranks again" : "Drain", () => act(drained
    ? { title: `Let ${name} take ranks`, command: ["node", "drain", name, "--undo"], done: `${name} takes ranks again` }
    : { title: `Drain ${name}?`, asks: "Its deployments move to other nodes, and it gets no new ones.", verb: "Drain",
      danger: true, command: ["node", "drain", name], done: `${name} is drained` }));
}

function plots(scope, node, hours) {
  const plot = (label, format, lines, more) => card(label, null,
    storedPlot(scope, `node=${encodeURIComponent(node.name)}`, hours, { label, format, lines, ...more }));
  const hasGpu = node.gpus > 0;
  return h("div.columns",
    plot("Memory in use", size, [["Memory", "memory_used_bytes"]], { max: node.memory_total_bytes ?? undefined, binary: true }),
    plot("Load", percent, [["CPU", "cpu_busy_ratio"], ...(hasGpu ? [["GPU", "gpu_utilization_ratio"]] : [])], { max: 1 }),
    plot("Sent on its links", bitRate, [["Sent", "sent_bytes_per_second"]]),
    hasGpu && plot("GPU power", withUnit("W"), [["Power", "power_watts"]]),
    node.temperature_celsius != null && plot("Hottest sensor", withUnit("°C"), [["Temperature", "temperature_celsius"]]));
}

export function nodeView(scope, name) {
  const state = { hours: 1 };
  return () => {
    const node = cluster.status.nodes.find((it) => it.name === name);
    if (!node) return [heading(name), card(null, null, empty("There is no such node."))];
    return [
      heading([name, badge(node.state), node.drained && badge("drained")], node.address, isSignedIn() && drainButton(node)),
      troubleOf(node) && note(node.state === "online" ? "warn" : "bad", h("p", sentence(troubleOf(node)))),
      node.state === "online" && card("Now", null, h("div", memoryBar(node), memoryKey(node, Infinity)),
        figures(["CPU", percent(node.cpu_busy_ratio)],
          ...node.gpu_samples.flatMap((gpu) => [[gpu.name || "GPU", percent(gpu.utilization_ratio)],
            ["Clock", withUnit("MHz")(gpu.clock_hertz && gpu.clock_hertz / 1e6)], ["Power", withUnit("W")(gpu.power_watts)]]),
          node.temperature_celsius != null && ["Hottest", withUnit("°C")(node.temperature_celsius)]),
        facts(["sparkd", node.version], ["Docker", node.docker_version],
          ...node.filesystems.map((it) => ["Disk", `${size(it.available_bytes)} of ${size(it.size_bytes)} free at ${it.mount_point}`]))),
      node.links.length > 0 && card("Links", null, table([
        ["Interface", (it) => [h("b", it.interface), h("small", it.rdma_device)], "lead"],
        ["Speed", (it) => (it.up ? bitRate(it.speed_bytes_per_second) : badge("down"))],
        ["In", (it) => bitRate(it.received_bytes_per_second), "number"],
        ["Out", (it) => bitRate(it.sent_bytes_per_second), "number"]], node.links)),
      h("header.heading", h("h2", "History"), rangePicker(state, false)),
      plots(scope, node, state.hours),
    ];
  };
}
