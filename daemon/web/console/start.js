// Starts a model: find a recipe or name a model, adjust it, read the plan, and run it.
import { act } from "./actions.js";
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { moment, option, size, withOptions } from "./format.js";
import { optionFields, optionWords } from "./options.js";
import { badge, bar, block, button, card, commandBox, empty, facts, failureNote, field, form, go, heading, loaded, prose, shortened, tick, warnings } from "./parts.js";

const state = {};
const VERDICTS = { fits: "It fits", doubtful: "It may not fit", refused: "It does not fit", unknown: "Not known yet whether it fits" };

// The owner's own recipes come first, and those that ship with sparkd last.
const nearness = ({ name }) => name.startsWith("@") + name.startsWith("@sparkd/");

const ageOfCopies = () => `Recipes and mods from your own folders are as \`sparkd page\` found them on ${moment(cluster.status.session.created_unix_ms)}.`;

function search(scope, choose) {
  const typed = (state.search ?? "").trim();
  const terms = typed.toLowerCase().split(/\s+/);
  const matches = (it) => terms.every((term) => [it.name, it.model, it.runtime, it.description].join("\n").toLowerCase().includes(term));
  const pick = (name, ...about) => h("li", { key: name }, button("pick", [h("b", name), about.filter(Boolean).map((text) => h("small", text))], () => choose(name)));
  const listed = scope.report("recipes", ["recipe", "list"]);
  const found = (listed.data?.recipes.filter(matches) ?? []).sort((a, b) => nearness(a) - nearness(b));
  const isReference = /^[^\s-]\S*\/\S+$/.test(typed) && !found.some((it) => it.name === typed);
  return card(null, null,
    form(() => (isReference || found.length > 0) && choose(isReference ? typed : found[0].name),
      field("Search the recipes, or type a Hub id or a URL", state, "search", { type: "search", placeholder: "qwen, or Qwen/Qwen3-8B" })),
    isReference && h("ul.picks", pick(typed, "Plan this as it is typed. For a Hub id, sparkd writes the recipe.")),
    loaded(listed, () => (found.length === 0 ? !isReference && empty("No recipe matches. A Hub id looks like ORG/MODEL.")
      : shortened(state, "all", found, 30, (rows) => h("ul.picks", rows.map((it) => pick(it.name, it.model, it.description)))))),
    h("p.faint", prose(ageOfCopies())),
    commandBox(typed && !isReference ? ["recipe", "search", ...terms] : ["recipe", "list"]));
}

function room({ name, need_bytes: need, available_bytes: available, total_bytes: total }) {
  const text = `${need ? `needs ${size(need)}, and ` : ""}${size(available)} of ${size(total)} is available`;
  return h("div.transfer", h("p", h("b", name), h("span.faint", text)),
    bar(text, [1 - available / total, "other", "In use"], [Math.min(need ?? 0, available) / total, need > available ? "bad" : "good", "This model"]));
}

function planDetails(plan) {
  const { verdict, refusal, nodes } = plan.fit ?? { verdict: "unknown", nodes: [] };
  const isSaid = (warning) => (refusal && warning.includes(refusal.cause)) || (verdict !== "unknown" && warning.includes("size is not known"));
  const variables = (rank) => Object.entries(rank.env).map(([name, value]) => `${name}=${value}`).join("\n");
  return h("div.stack",
    h("h3.fit", badge(VERDICTS[verdict], verdict === "unknown" ? "" : verdict), ` on ${plan.ranks.map((it) => it.node).join(", ")}`),
    h("div.stack", nodes.map(room)),
    refusal && failureNote(refusal),
    warnings(plan.warnings.filter((it) => !isSaid(it))),
    facts(["Name", plan.name], ["Recipe", plan.origin], ["Model", plan.model], ["Engine", plan.engine], ["Image", plan.image],
      ["Mods", plan.mods.join(", ")], ["Network", plan.ranks.length > 1 && plan.network], ...plan.reasons.map((it) => [it.key.replaceAll("_", " "), prose(it.reason)])),
    h("div.stack", plan.ranks.map((rank) => h("details", { open: rank.rank === 0 }, h("summary", `What rank ${rank.rank} runs on ${rank.node}`),
      block(rank.command, "Its command"), h("details", h("summary", "Its variables"), block(variables(rank), "Its variables"))))));
}

function setUp(scope) {
  const { recipe, typed } = state;
  const words = [recipe, ...option("--name", typed.name), ...(typed.onDemand ? ["--on-demand"] : []), ...optionWords(typed)];
  state.planned ??= words;
  const plan = scope.report("plan", ["plan", ...state.planned]);
  // Only what has been planned can be started.
  const isCurrent = JSON.stringify(words) === JSON.stringify(state.planned);
  const command = withOptions(["run", ...words], "-d");
  const replaces = plan.data?.warnings.find((it) => it.includes("`run` replaces it"));
  const age = recipe.startsWith("recipes/") && ageOfCopies();
  const start = () => act({ title: `Start ${plan.data.name}`, command, said: plan.data.warnings, asks: replaces && [replaces, age].filter(Boolean).join(". "), verb: "Replace it", danger: true,
    done: `${plan.data.name} is starting`, then: (data) => void go("deployment", data.name) });
  return [
    card(recipe, button("plain", "Choose another", () => go("start")), form(() => (isCurrent ? plan.reload() : (state.planned = words)),
      h("div.fields", field("Name", typed, "name", { placeholder: "automatic" }), optionFields(typed, "automatic")),
      tick("Load it on demand, and let other models take its place while it is idle", typed, "onDemand"),
      age && h("p.faint", prose(age)),
      commandBox(command),
      h("div.buttons", h("button", { class: isCurrent ? "plain" : "primary" }, "Update the plan"),
        button("primary", "Start", start, { disabled: !isCurrent || !plan.data })))),
    h("div", { class: !isCurrent && "stale" }, card("The plan", null, loaded(plan, planDetails, "Planning"), commandBox(plan.command))),
  ];
}

// The address says only which step this is. A recipe in it would let any link have the head fetch one.
export function startView(scope, step) {
  const choose = (recipe) => {
    Object.assign(state, { recipe, typed: {}, planned: null });
    go("start", "plan");
  };
  return () => [heading("Start a model"), step === "plan" && state.recipe ? setUp(scope) : search(scope, choose)];
}
