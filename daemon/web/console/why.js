// Why a deployment failed: the first cause, and each rank's log with its deciding line marked.
import { h } from "./dom.js";
import { moment, plain } from "./format.js";
import { block, card, commandBox, empty, facts, failureNote, loaded, note, sentence, shortened, spinner, table } from "./parts.js";

// A long line is quoted only in part, with an ellipsis where it was cut.
function decidingIndex(lines, deciding) {
  const quoted = deciding && plain(deciding.text).replaceAll(/^…|…$/g, "").trim();
  return quoted ? lines.findLastIndex((line) => line.text.includes(quoted)) : -1;
}

function scrollToMark(marker) {
  const box = marker.parentElement;
  const mark = box.querySelector(".deciding");
  if (marker.placed === box.childElementCount) return;
  marker.placed = box.childElementCount;
  box.scrollTop = mark ? mark.offsetTop - box.clientHeight / 2 : box.scrollHeight;
}

function rankLog({ rank, node }, lines, failure) {
  const at = decidingIndex(lines, failure.deciding_lines.find((it) => it.rank === rank));
  const isFirst = failure.place?.startsWith(`rank ${rank} `);
  return card(`Rank ${rank} on ${node}`, h("span", { class: isFirst ? "bad" : "faint" }, isFirst ? "The first cause" : at < 0 && "No error of its own"),
    lines.length === 0 ? h("p.faint", "It logged nothing.") : h("div.log.wrapped", { key: failure.attempt, tabindex: 0, role: "region", "aria-label": `The log of rank ${rank}` },
      h("span", { draw: scrollToMark }),
      lines.map((line, index) => (index === at ? h("p.deciding", h("mark", line.text)) : h("p", line.text)))));
}

function rankLogs(scope, { name, ranks: present }, failure) {
  const convert = (line) => ({ ...line, text: plain(line.text) });
  const feed = scope.follow("kept", ["logs", name, "--failed"], { version: [failure.attempt, failure.cause], limit: 100000, convert });
  if (!feed.ended) return spinner("Reading the ranks' logs");
  const ranks = [...new Map([...present, ...feed.items].map((it) => [it.rank, it])).values()].sort((a, b) => a.rank - b.rank);
  return h("div.view", ranks.map((rank) => rankLog(rank, feed.items.filter((it) => it.rank === rank.rank), failure)),
    feed.failure && note("warn", h("p", sentence(feed.failure.cause))));
}

export function whyTab(scope) {
  const state = {};
  return (it) => loaded(scope.report("why", ["why", it.name], [it.attempt, it.phase, it.reason]), ({ failures: [last, ...earlier] }) => {
    if (!last) return card(null, null, it.reason && note("warn", h("p", sentence(it.reason))), empty("It has not failed."), commandBox(["why", it.name]));
    const stacks = last.stacks.map((stack) => [`rank ${stack.rank}, ${stack.process}, ${stack.thread}`, ...stack.frames].join("\n  "));
    return [
      card(`Revision ${last.revision} failed`, h("span.faint", moment(last.unix_ms)),
        failureNote({ cause: "its cause is not known yet", ...last, ...(last.deciding_lines.length > 0 && { last_lines: [] }) }),
        facts(["What sparkd did", last.response]), commandBox(["why", it.name])),
      rankLogs(scope, it, last),
      stacks.length > 0 && card("Where it stood", null, block(stacks.join("\n\n"), "Stacks")),
      earlier.length > 0 && card("Before that", null, shortened(state, "earlier", earlier, 5, (rows) =>
        table([["When", (row) => moment(row.unix_ms), "lead nowrap"], ["Cause", (row) => row.cause, "grow wide"],
          ["What sparkd did", (row) => row.response, "grow wide"]], rows))),
    ];
  });
}
