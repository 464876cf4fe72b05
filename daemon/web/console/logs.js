// The ranks' logs, followed live. Only the lines in sight are in the page.
import { cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { count, number, plain, seconds } from "./format.js";
import { button, card, choice, commandBox, empty, failureNote, field, note, spinner } from "./parts.js";

const LIMIT = 100000;
const LINE_HEIGHT = 20;
const SPARE_LINES = 20;

const convert = (line) => ({ ms: line.unix_ms, rank: line.rank, text: plain(line.text) });

function marked(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((piece, index) => (index % 2 === 1 ? h("mark", piece) : piece));
}

// Looks only at the lines that are new since the last call.
function matcher(search, rank) {
  const pattern = search && new RegExp(`(${search.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const result = { pattern, lines: [], longest: 0 };
  let next = 0;
  return (items) => {
    for (; next < items.length; ++next) {
      const line = items[next];
      if ((rank !== "" && `${line.rank}` !== rank) || (pattern && !pattern.test(line.text))) continue;
      result.lines.push(line);
      result.longest = Math.max(result.longest, line.text.length);
    }
    return result;
  };
}

function drawLines(box, { lines, pattern, longest }, state, choose) {
  const size = { height: `${lines.length * LINE_HEIGHT}px`, width: `${longest + 16}ch` };
  const show = (first, rows) => patch(box, [h("div", { style: size }, h("div", { style: { transform: `translateY(${first * LINE_HEIGHT}px)` } }, rows))]);
  if (!box.firstChild) show(0, []);
  Object.assign(box.firstChild.style, size);
  const chosenAt = state.jumps ? lines.indexOf(state.chosen) : -1;
  if (chosenAt >= 0) box.scrollTop = chosenAt * LINE_HEIGHT - box.clientHeight / 2;
  else if (state.follows) box.scrollTop = box.scrollHeight;
  state.jumps = false;
  state.scrolledTo = box.scrollTop;
  // The window moves in steps, so that a selection outlasts a little scrolling and a few new lines.
  const first = Math.max(0, (Math.floor(box.scrollTop / LINE_HEIGHT / SPARE_LINES) - 1) * SPARE_LINES);
  show(first, lines.slice(first, first + Math.ceil(box.clientHeight / LINE_HEIGHT) + 3 * SPARE_LINES).map((line) =>
    h("p", { class: line === state.chosen && "deciding" },
      pattern ? button("link", seconds(line.ms), () => choose(line), { title: "Show it among its neighbours" }) : h("time", seconds(line.ms)),
      h("b", { class: `c${line.rank % 8}` }, line.rank), h("span", marked(line.text, pattern)))));
}

export function logsTab(scope) {
  const state = { search: "", rank: "", follows: true };
  const choose = (line) => Object.assign(state, { search: "", chosen: line, jumps: true, follows: false });
  const onscroll = ({ target: box }) => {
    if (box.scrollTop !== state.scrolledTo) state.follows = box.scrollTop + box.clientHeight > box.scrollHeight - LINE_HEIGHT;
  };
  return (it) => {
    const command = ["logs", it.name, "--follow", "--tail", `${Math.ceil(LIMIT / Math.max(1, it.ranks.length))}`];
    // A rank has no log before its container is there.
    const version = [it.attempt, it.phase === "preparing", cluster.connection];
    const feed = scope.follow("logs", command, { version, limit: LIMIT, convert });
    feed.id ??= Math.random();
    const found = scope.keep("found", [feed.id, feed.dropped, state.search, state.rank], () => matcher(state.search, state.rank))(feed.items);
    const isFiltered = state.search !== "" || state.rank !== "";
    const nothing = feed.items.length > 0 ? empty("No line matches.") : feed.ended ? empty("Nothing is logged.") : spinner("Waiting for the first line");
    return card(null, null,
      h("div.fields", field("Search", state, "search", { type: "search" }),
        it.ranks.length > 1 && choice("Rank", state, "rank", [["", "All ranks"], ...it.ranks.map((rank) => [`${rank.rank}`, `${rank.rank} on ${rank.node}`])])),
      feed.failure && failureNote(feed.failure),
      feed.notes && note("warn", h("p", feed.notes)),
      found.lines.length === 0 ? nothing
        : h("div.log", { key: "log", tabindex: 0, role: "region", "aria-label": "Log", onscroll, draw: (box) => drawLines(box, found, state, choose) }),
      h("div.between", h("p.faint.tally", isFiltered && `${number(found.lines.length)} of `, count(feed.items.length, "line"),
        feed.ended ? " · the log has ended" : state.follows && " · following"),
      !state.follows && button("plain", "Follow", () => (state.follows = true))),
      commandBox(command));
  };
}
