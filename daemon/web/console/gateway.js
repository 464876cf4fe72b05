// The gateway's keys and aliases.
import { act } from "./actions.js";
import { h } from "./dom.js";
import { number, option, splitWords } from "./format.js";
import { badge, button, card, choice, commandBox, copyable, empty, field, form, heading, loaded, note, sentence, table } from "./parts.js";

const each = (name, values) => values.flatMap((value) => [name, value]);
const focusOn = (name) => document.querySelector(`[name=${name}]`).focus();
const pairs = (object) => Object.entries(object ?? {}).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
const typedPairs = (object) => pairs(object).map((it) => (/^[\w.=-]+$/.test(it) ? it : `'${it.replaceAll("'", "'\\''")}'`)).join(" ");

function keyForm(state, keys) {
  const typed = state.key;
  const name = (typed.keyName ?? "").trim();
  const exists = keys.some((it) => it.name === name);
  const models = (typed.models ?? "").split(/[\s,]+/).filter(Boolean);
  // Only a form that was filled from the key holds all of its settings.
  const edits = exists && typed.editing === name;
  const command = ["key", edits ? "set" : "create", name || "NAME",
    ...option("--priority", edits || typed.priority !== "normal" ? typed.priority : ""),
    ...option("--max-concurrent", typed.limit || (edits ? "0" : "")), ...each("--model", edits && models.length === 0 ? ["*"] : models)];
  const submit = () => act({ title: `${edits ? "Change" : "Create"} the key ${name}`, command, verb: "Create it",
    asks: keys.length === 0 && "This is the gateway's first key. From then on, programs on the head need a key too.",
    done: `The key ${name} is ${edits ? "changed" : "created"}`,
    then: (data) => {
      state.key = { priority: "normal" };
      return !edits && h("div.stack", h("p", "Copy it now. sparkd stores only its hash, and cannot show it again."), copyable(data.key));
    } });
  return form(submit, h("h3", edits ? `Change ${name}` : "New key"),
    h("div.fields", field("Name", typed, "keyName", { required: true, readonly: edits }), choice("Priority", typed, "priority", ["high", "normal", "low"]),
      field("Requests at once", typed, "limit", { placeholder: "no limit", inputmode: "numeric" }), field("Models", typed, "models", { placeholder: "all" })),
    commandBox(command), h("div.buttons", h("button.primary", edits ? "Change the key" : "Create the key"),
      edits && button("plain", "Cancel", () => (state.key = { priority: "normal" }))));
}

function keyCard(state, keys) {
  const edit = (it) => {
    state.key = { editing: it.name, keyName: it.name, priority: it.priority, limit: `${it.max_concurrent || ""}`, models: it.models.join(", ") };
    focusOn("priority");
  };
  const revoke = ({ name }) => act({ title: `Revoke the key ${name}?`, asks: "Clients that use it are refused from now on.", verb: "Revoke",
    danger: true, command: ["key", "revoke", name], done: `The key ${name} is revoked` });
  return card("Keys", null, keys.length === 0 ? empty("There is no key, so only programs on the head can use the gateway.") : table([
    ["Key", (it) => [h("b", it.name), h("small", `ends with ${it.ends_with}`)], "lead"], ["Priority", (it) => it.priority],
    ["Models", (it) => it.models.join(", ") || "all"], ["At once", (it) => it.max_concurrent || "no limit", "number"],
    ["Requests", (it) => number(it.requests), "number"],
    ["", (it) => h("div.buttons", button("plain", "Edit", () => edit(it)), button("plain", "Revoke", () => revoke(it))), "actions"],
  ], keys, (it) => it.name), keyForm(state, keys));
}

function aliasForm(state, aliases, models) {
  const typed = state.alias;
  const name = (typed.aliasName ?? "").trim();
  const command = ["alias", "set", name || "NAME", (typed.model ?? "").trim() || "MODEL", ...each("--default", splitWords(typed.defaults ?? "")),
    ...each("--forced", splitWords(typed.forced ?? "")), ...option("--url", typed.url), ...option("--api-key-secret", typed.secret)];
  const submit = () => act({ title: `Set the alias ${name}`, command, done: `The alias ${name} is set`, verb: "Replace it", danger: true,
    asks: typed.editing !== name && aliases.some((it) => it.name === name) && "There is an alias of that name.", then: () => void (state.alias = {}) });
  return form(submit, h("h3", typed.editing ? `Change ${typed.editing}` : "New alias"),
    h("div.fields", field("Name", typed, "aliasName", { required: true, readonly: Boolean(typed.editing), placeholder: "coding, or claude-*" }),
      field("Model", typed, "model", { required: true, list: "served" }),
      field("Defaults", typed, "defaults", { placeholder: `top_p=0.9 'stop=["END"]'` }), field("Forced", typed, "forced", { placeholder: "KEY=VALUE" }),
      field("Outside server", typed, "url", { placeholder: "none" }), field("Secret with its key", typed, "secret", { placeholder: "none" })),
    h("datalist", { id: "served" }, models.filter((it) => it.kind !== "alias").map((it) => h("option", { value: it.name }))),
    commandBox(command), h("div.buttons", h("button.primary", "Set the alias"), typed.editing && button("plain", "Cancel", () => (state.alias = {}))));
}

function aliasCard(state, aliases, models) {
  const isDown = (alias) => models.some((it) => it.name === alias.name && it.state === "down");
  const edit = (it) => {
    state.alias = { editing: it.name, aliasName: it.name, model: it.model, url: it.url, secret: it.api_key_secret, defaults: typedPairs(it.defaults), forced: typedPairs(it.force) };
    focusOn("model");
  };
  const remove = ({ name }) => act({ title: `Remove the alias ${name}?`, asks: "Clients that ask for it no longer reach its model.", verb: "Remove",
    danger: true, command: ["alias", "rm", name], done: `The alias ${name} is removed` });
  return card("Aliases", null, aliases.length === 0 ? empty("An alias is a lasting name for a model, with default parameters.") : table([
    ["Alias", (it) => h("b", it.name), "lead"], ["Model", (it) => [it.model, " ", isDown(it) && badge("down"), h("small", it.url)]],
    ["Parameters", (it) => [...pairs(it.defaults), ...pairs(it.force).map((pair) => `${pair} (forced)`)].join(", ") || "–", "wide"],
    ["", (it) => h("div.buttons", button("plain", "Edit", () => edit(it)), button("plain", "Remove", () => remove(it))), "actions"],
  ], aliases, (it) => it.name), aliasForm(state, aliases, models));
}

export function gatewayView(scope) {
  const state = { key: { priority: "normal" }, alias: {} };
  return () => [heading("Keys and aliases"), loaded(scope.report("gateway", ["gateway"]), ({ urls, trouble, keys, aliases, models }) => [
    trouble ? note("bad", h("p", sentence(trouble))) : card("Every model is at", null, h("div.stack", urls.map(copyable))),
    keyCard(state, keys), aliasCard(state, aliases, models)])];
}
