// The settings that starting a model and changing a deployment have in common.
import { h } from "./dom.js";
import { option, splitWords } from "./format.js";
import { field } from "./parts.js";

export const optionFields = (typed, placeholder) => [
  field("Nodes", typed, "nodes", { placeholder, title: "How many, or which: NAME,NAME" }),
  field("Context length", typed, "context", { placeholder, pattern: " *(\\d+[kKmM]?|auto) *", title: "A number of tokens, such as 32768" }),
  field("Memory share, 0 to 1", typed, "share", { placeholder, inputmode: "decimal", pattern: " *(0?[.,]\\d+|1([.,]0*)?) *", title: "A fraction, such as 0.8" }),
  h("div.whole", field("More options, as on the command line", typed, "more", { placeholder: "-o max_num_seqs=8 -e NAME=VALUE -- --enforce-eager" })),
];

const override = (key, value = "") => (value.trim() ? ["-o", `${key}=${value.trim()}`] : []);

export const optionWords = (typed) => [
  ...option("--nodes", typed.nodes), ...override("max_model_len", typed.context),
  ...override("gpu_memory_utilization", typed.share?.replace(",", ".")), ...splitWords(typed.more ?? "")];

export const changeList = (changes) => h("ul.changes", changes.map((it) => h("li", it)));
