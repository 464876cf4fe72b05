// What has happened, and who asked for it.
import { cluster, isSignedIn } from "./cluster.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, card, commandBox, empty, failureNote, field, heading, prose, shortened, spinner } from "./parts.js";

const LIMIT = 1000;

// Takes the events oldest first, and shows the newest first.
export const eventList = (events) => (events.length === 0 ? empty("No events.") : h("ol.events",
  [...events].reverse().map((it) => h("li", { key: it.id }, h("time", moment(it.unix_ms)), h("span", badge(it.type, it.severity)),
    h("p", h("b", it.deployment || it.node), " ", prose(it.message), it.by && h("span.faint", ` · by ${it.by}`))))));

export function eventsView(scope) {
  const state = { search: "" };
  return () => {
    const command = ["events", "--follow", "--tail", `${LIMIT}`];
    const feed = isSignedIn() ? scope.follow("events", command, { limit: LIMIT, version: cluster.connection }) : { items: cluster.status.events };
    const search = state.search.toLowerCase();
    const found = feed.items.filter((it) => [it.type, it.deployment, it.node, it.message, it.by].join(" ").toLowerCase().includes(search));
    const isWaiting = feed.items.length === 0 && feed.ended === false;
    return [
      heading("Events", "What has happened, and who asked for it"),
      card(null, null, h("div.fields", field("Search", state, "search", { type: "search" })), feed.failure && failureNote(feed.failure),
        isWaiting ? spinner() : shortened(state, "all", found.reverse(), 100, (shown) => eventList(shown.reverse())), commandBox(command)),
    ];
  };
}
