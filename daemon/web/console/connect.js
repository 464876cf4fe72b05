// The settings with which a coding agent or a chat page uses a model.
import { act } from "./actions.js";
import { h } from "./dom.js";
import { commandLine, option } from "./format.js";
import { block, card, choice, commandBox, copyButton, empty, facts, field, form, heading, loaded, prose, warnings } from "./parts.js";

const CLIENTS = [["claude-code", "Claude Code"], ["codex", "Codex"], ["opencode", "opencode"], ["open-webui", "Open WebUI"], ["aider", "Aider"]];

function settings({ url, model, key_name: key, env, files }, notes) {
  const advice = notes.split("\n").filter((it) => it && !/^(Made the key|\S+ uses )/.test(it));
  const quoted = (value) => commandLine([value]).slice("sparkd ".length);
  const variables = Object.entries(env).map(([name, value]) => `export ${name}=${quoted(value)}`).join("\n");
  // The command's home folder is the session's, and the reader's own is meant.
  const texts = variables ? [["In the client's shell", variables]] : files.map((it) => [`In ${it.path.replace(/^.*\/sessions\/\w+\/home/, "~")}`, it.text]);
  return h("div.stack", facts(["Gateway", url], ["Model", model], ["Key", key ?? "none is needed"]),
    advice.map((it) => (it.startsWith("warning: ") ? warnings([it.slice("warning: ".length)]) : h("p.faint", prose(it)))),
    texts.map(([place, text]) => [h("div.between", h("h3", place), copyButton(text)), block(text, place)]));
}

export function connectView(scope) {
  const typed = { client: CLIENTS[0][0] };
  return () => [heading("Connect a client", "Settings for a coding agent or a chat page"), loaded(scope.report("gateway", ["gateway"]), ({ urls, models }) => {
    const names = models.map((it) => it.name).filter((it) => !it.includes("*"));
    if (names.length === 0) return card(null, null, empty("There is no model to connect to yet."));
    typed.model ??= names[0];
    typed.url ??= urls.find((it) => new URL(it).hostname === location.hostname) ?? urls.at(-1);
    const command = ["connect", typed.client, typed.model, ...option("--url", typed.url), ...option("--key", typed.key)];
    const submit = () => act({ title: `Connect ${typed.client}`, command, done: `The settings for ${typed.client}`, then: settings });
    return card(null, null, form(submit,
      h("div.fields", choice("Client", typed, "client", CLIENTS), choice("Model", typed, "model", names),
        field("The gateway, as the client sees it", typed, "url"), field("Name of its key", typed, "key", { placeholder: "automatic" })),
      commandBox(command),
      h("p.faint", prose("On the client's own machine, the same command with `--write` puts the settings into its file.")),
      h("div", h("button.primary", "Show the settings"))));
  })];
}
