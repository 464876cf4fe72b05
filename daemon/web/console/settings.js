// Changes a deployment's settings, once the difference has been shown.
import { act } from "./actions.js";
import { run } from "./api.js";
import { h, redraw } from "./dom.js";
import { withOptions } from "./format.js";
import { changeList, optionFields, optionWords } from "./options.js";
import { block, card, commandBox, failureNote, form, go, loaded, note, warnings } from "./parts.js";

function effectOn({ endpoint, on_demand: onDemand, phase }) {
  if (endpoint) return "If the engine must restart for this, the present one serves until the new one is prepared.";
  return onDemand && phase === "stopped" ? "It is stopped, and a request loads it with these settings." : "It is not serving now, and this starts it.";
}

export function settingsTab(scope) {
  const typed = {};
  let review = {};
  async function showDifference(name, command, effect) {
    review = { loading: true };
    review = await run(withOptions(command, "--dry-run"), { signal: scope.signal });
    if (review.data && review.data.action !== "none") {
      act({ title: `Change ${name}?`, verb: "Apply", said: review.data.warnings, command: withOptions(command, "-d"), done: `${name} is being changed`,
        asks: [review.data.changes.length > 0 ? changeList(review.data.changes) : h("p", "Nothing differs, and it is started as it is."),
          h("p", effect), warnings(review.data.warnings)],
        then: () => void go("deployment", name) });
    }
    redraw();
  }
  return (it) => {
    const name = it.replica_of ?? it.name;
    const command = ["set", name, ...optionWords(typed)];
    return [
      card("Change a setting", null, form(() => showDifference(name, command, effectOn(it)),
        h("div.fields", optionFields(typed, "as it is")),
        review.failure && failureNote(review.failure),
        review.data?.action === "none" && note("warn", h("p", "That would change nothing.")),
        commandBox(command),
        h("div", h("button.primary", { disabled: command.length === 2 }, review.loading && h("span.spinner"), "Show the difference")))),
      card(`As it runs now: revision ${it.revision}`, null,
        loaded(scope.report("export", ["export", name], it.revision), ({ recipe }) => block(recipe, "The recipe")), commandBox(["export", name])),
    ];
  };
}
