// Saves what runs under a name, and switches between such profiles.
import { act } from "./actions.js";
import { cluster, refresh } from "./cluster.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, button, card, commandBox, empty, facts, field, form, go, heading, loaded, table } from "./parts.js";

async function use({ name, deployments }) {
  await refresh();
  const members = deployments.map((it) => it.name);
  const others = cluster.status.deployments.filter((it) => it.phase !== "stopped" && !members.includes(it.name)).map((it) => it.name);
  act({ title: `Switch to ${name}?`, verb: "Switch", danger: others.length > 0, command: ["profile", "use", name, "-d"],
    asks: facts(["Runs", members.join(", ") || "nothing"], ["Stops", others.join(", ") || "nothing"]),
    done: `Switching to ${name}`, then: () => void go("") });
}

const remove = ({ name }) => act({ title: `Remove the profile ${name}?`, asks: "Its deployments stay as they are.", verb: "Remove",
  danger: true, command: ["profile", "rm", name], done: `${name} is removed` });

export function profilesView(scope) {
  const typed = { name: "" };
  return () => {
    const listed = scope.report("profiles", ["profile", "list"], cluster.status.deployments.map((it) => [it.name, it.phase]));
    const name = typed.name.trim();
    const command = ["profile", "save", name || "NAME"];
    const save = () => act({ title: `Save ${name}`, command, done: `${name} is saved`, verb: "Replace it", danger: true,
      asks: listed.data?.profiles.some((it) => it.name === name) && "There is a profile of that name.", then: () => void (typed.name = "") });
    return [
      heading("Profiles", "A profile is a set of deployments to return to, such as day and night"),
      card(null, null, loaded(listed, ({ profiles }) => (profiles.length === 0 ? empty("No profile is saved.") : table([
        ["Profile", (it) => [h("b", it.name), " ", it.in_use && badge("in use", "ok")], "lead"],
        ["Deployments", (it) => it.deployments.map((member) => member.name).join(", ") || "none", "grow wide"],
        ["Saved", (it) => moment(it.saved_unix_ms), "nowrap"],
        ["", (it) => h("div.buttons", button("plain", "Use", () => use(it)), button("plain", "Remove", () => remove(it))), "actions"],
      ], profiles, (it) => it.name)))),
      card("Save what runs now", null, form(save, h("div.fields", field("Name", typed, "name", { required: true })),
        commandBox(command), h("div", h("button.primary", "Save")))),
    ];
  };
}
