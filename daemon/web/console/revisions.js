// A deployment's revisions, and the way back to one.
import { act } from "./actions.js";
import { h } from "./dom.js";
import { duration, moment } from "./format.js";
import { changeList } from "./options.js";
import { badge, button, card, commandBox, go, loaded, note, shortened } from "./parts.js";

function rollBack(name, target, all) {
  const current = all.find((it) => it.current)?.revision ?? Infinity;
  const [low, high] = [Math.min(target.revision, current), Math.max(target.revision, current)];
  const between = all.filter((it) => it.revision > low && it.revision <= high).flatMap((it) => it.changes);
  act({ title: `Return ${name} to revision ${target.revision}?`, verb: "Roll back", danger: true,
    asks: [target.failure && note("warn", h("p", `That revision has failed: ${target.failure}`)),
      h("p", `It runs with the image, the model and the mods that it had. This ${target.revision < current ? "undoes" : "makes"} these changes:`), changeList(between)],
    command: ["rollback", name, `${target.revision}`, "-d"], done: `${name} is rolling back`, then: () => void go("deployment", name) });
}

function entry(name, it, all) {
  const outcome = it.failure ? `failed: ${it.failure}` : it.start_seconds ? `started in ${duration(it.start_seconds)}` : "never ready";
  return h("li", { key: it.revision },
    h("div.between", h("h3", `Revision ${it.revision} `, (it.serving || it.current) && badge(it.serving ? "serving" : "current")),
      !it.current && button("plain", "Roll back", () => rollBack(name, it, all), { "aria-label": `Roll back to revision ${it.revision}` })),
    h("p.faint", `${moment(it.created_unix_ms)} · ${outcome}`),
    it.changes.length > 0 && changeList(it.changes));
}

export function revisionsTab(scope) {
  const state = {};
  return (it) => {
    const name = it.replica_of ?? it.name;
    return card(null, null, loaded(scope.report("history", ["history", name], [it.revision, it.phase]), ({ revisions }) =>
      shortened(state, "all", [...revisions].reverse(), 20, (rows) => h("ol.entries", rows.map((row) => entry(name, row, revisions))))),
    commandBox(["history", name]));
  };
}
