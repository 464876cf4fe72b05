// A small chat, to try a model and see its speed. The conversation is kept only while the page is open.
import { stream } from "./api.js";
import { cluster } from "./cluster.js";
import { h, redraw } from "./dom.js";
import { count, duration, number } from "./format.js";
import { address, button, card, choice, commandBox, empty, failureNote, form, heading, loaded } from "./parts.js";

const state = { model: "", text: "", turns: [] };

async function ask(scope, turn) {
  const earlier = state.turns.filter((it) => it !== turn && it.content && !it.failure)
    .flatMap((it) => [{ role: "user", content: it.question }, { role: "assistant", content: it.content }]);
  const input = JSON.stringify([...earlier, { role: "user", content: turn.question }]);
  const take = (objects) => {
    for (const it of objects) {
      if ("piece" in it) turn[it.of] += it.piece;
      else turn.figures = it;
    }
    redraw();
  };
  scope.signal.addEventListener("abort", () => turn.stop.abort());
  const { failure } = await stream(["chat", "--messages", "--pieces", turn.model], take, { input, signal: turn.stop.signal });
  Object.assign(turn, { failure, ended: true });
  redraw();
}

function speed({ tokens, tokens_per_second: rate, first_token_seconds: first, finish_reason: reason }) {
  return [rate != null && `${number(rate)} tokens a second`, count(tokens, "token"), `the first after ${duration(first)}`,
    reason === "length" && "cut off at its length"].filter(Boolean).join(" · ");
}

const turnOf = (it) => [
  h("li.question", it.question),
  h("li.answer",
    it.reasoning && h("details", { open: !it.content }, h("summary", "Reasoning"), h("p.faint", it.reasoning)),
    h("p.content", it.content, !it.ended && h("span.spinner"),
      !it.ended && !it.content && !it.reasoning && it.loads && h("span.faint", "Waiting for the model to load")),
    it.failure && failureNote(it.failure),
    it.ended && !it.failure && h("small", `${it.model} · `, it.figures ? speed(it.figures) : "stopped")),
];

// Keeps the end in sight, unless the reader has scrolled up.
function keepAtEnd(marker) {
  const box = marker.parentElement;
  if (box.scrollTop + box.clientHeight >= (box.heightBefore ?? 0) - 40) box.scrollTop = box.scrollHeight;
  box.heightBefore = box.scrollHeight;
}

function conversation(scope, models) {
  if (!models.some((it) => it.name === state.model)) state.model = (models.find((it) => it.state === "ready") ?? models[0]).name;
  const running = state.turns.find((it) => !it.ended);
  const send = () => {
    if (running || state.text.trim() === "") return;
    state.turns.push({ question: state.text, model: state.model, content: "", reasoning: "", stop: new AbortController(),
      loads: models.find((it) => it.name === state.model).state !== "ready" });
    state.text = "";
    ask(scope, state.turns.at(-1));
  };
  const onkeydown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && (event.preventDefault(), send());
  return card(null, null,
    h("div.between", choice("Model", state, "model", models.map((it) => [it.name, it.state === "ready" ? it.name : `${it.name} (${it.state})`])),
      button("plain", "Clear", () => (running?.stop.abort(), (state.turns = [])), { disabled: state.turns.length === 0 })),
    h("div.chat", { tabindex: 0, role: "log", "aria-label": "Conversation", "aria-busy": `${Boolean(running)}` }, h("span", { draw: keepAtEnd }),
      state.turns.length === 0 ? empty("Ask something. The reply streams through the gateway, with its speed.") : h("ol", state.turns.map(turnOf))),
    form(send, h("div.composer",
      h("textarea", { name: "text", rows: 2, "data-focus": true, "aria-label": "Message", placeholder: "Message", value: state.text, onkeydown, oninput: (event) => (state.text = event.target.value) }),
      running ? button("plain", "Stop", () => running.stop.abort(), { key: "stop" }) : h("button.primary", "Send"))),
    commandBox(["chat", state.model]));
}

export function chatView(scope, model) {
  state.model = model ?? state.model;
  return () => [heading("Chat"),
    loaded(scope.report("gateway", ["gateway"], cluster.status.deployments.map((it) => [it.name, it.phase])), ({ models }) => {
      const named = models.filter((it) => !it.name.includes("*") && !it.name.startsWith("-"));
      return named.length > 0 ? conversation(scope, named)
        : card(null, null, empty("There is no model to talk to yet.", h("a.button.primary", { href: address("start") }, "Start a model")));
    })];
}
