// The ranks' logs, followed live. Only the lines in sight are in the page.
import { cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { count, number, plain, seconds } from "./format.js";
import { button, card, choice, commandBox, empty, failureNote, field, note, spinner } from "./parts.js";

const LIMIT = 100000;
const LINE_HEIGHT = 20;
const SPARE_LINES = 20;
const PADDING = 20;
const NARROW = 500;

const convert = (line) => ({ ms: line.unix_ms, rank: line.rank, text: plain(line.text).replaceAll(/[\t\r]/g, " ") });

function marked(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((piece, index) => (index % 2 === 1 ? h("mark", piece) : piece));
}

// Looks only at the lines that are new since the last call.
function matcher(search, rank) {
  const pattern = search && new RegExp(`(${search.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const result = { pattern, lines: [] };
  let next = 0;
  return (items) => {
    for (; next < items.length; ++next) {
      const line = items[next];
      if ((rank !== "" && `${line.rank}` !== rank) || (pattern && !pattern.test(line.text))) continue;
      result.lines.push(line);
    }
    return result;
  };
}

let letterWidth = null;

// Returns where each line begins, and last where they end. All letters are equally wide, so none needs to be laid out.
function topsOf(box, found) {
  letterWidth ??= Object.assign(document.createElement("canvas").getContext("2d"), { font: getComputedStyle(box).font }).measureText("0").width;
  const showsTime = found.pattern || box.clientWidth > NARROW;
  const columns = Math.max(10, Math.floor((box.clientWidth - PADDING) / letterWidth) - (showsTime ? 11 : 2));
  if (found.columns !== columns) Object.assign(found, { columns, showsTime, tops: [0] });
  const { lines, tops } = found;
  while (tops.length <= lines.length) tops.push(tops.at(-1) + LINE_HEIGHT * (Math.ceil(lines[tops.length - 1].text.length / columns) || 1));
  return tops;
}

function indexAt(tops, y) {
  let [low, high] = [0, tops.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (tops[middle] <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}

function drawLines(box, found, state, choose) {
  const { lines, pattern } = found;
  const tops = topsOf(box, found);
  const chosenAt = state.jumps ? lines.indexOf(state.chosen) : -1;
  const top = chosenAt >= 0 ? tops[chosenAt] - box.clientHeight / 2 : state.follows ? tops.at(-1) - box.clientHeight : box.scrollTop;
  // The window moves in steps, so that a selection outlasts a little scrolling and a few new lines.
  const first = Math.max(0, (Math.floor(indexAt(tops, top) / SPARE_LINES) - 1) * SPARE_LINES);
  const rows = lines.slice(first, indexAt(tops, top + box.clientHeight) + SPARE_LINES).map((line) =>
    h("p", { class: line === state.chosen && "deciding" },
      pattern ? button("link", seconds(line.ms), () => choose(line), { title: "Show it among its neighbours" }) : found.showsTime && h("time", seconds(line.ms)),
      h("b", { class: `c${line.rank % 8}` }, line.rank), h("span", marked(line.text, pattern))));
  patch(box, [h("div", { style: { minHeight: `${tops.at(-1)}px`, paddingTop: `${tops[first]}px` } }, rows)]);
  if (chosenAt >= 0 || state.follows) box.scrollTop = chosenAt >= 0 ? top : box.scrollHeight;
  Object.assign(state, { jumps: false, scrolledTo: box.scrollTop });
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
