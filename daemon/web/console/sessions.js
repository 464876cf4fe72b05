// The browsers that are signed in.
import { act } from "./actions.js";
import { run } from "./api.js";
import { cluster, refresh } from "./cluster.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, button, card, commandBox, heading, loaded, table } from "./parts.js";

const revoke = (it) => act({ title: `Revoke ${it.user}'s session ${it.id}?`, asks: "It ends at once, with whatever it is following.", verb: "Revoke",
  danger: true, command: ["session", "revoke", it.id], done: `${it.id} is revoked` });

// The command ends with the session that runs it, so only the next reading tells the outcome.
const signOut = (it) => run(["session", "revoke", it.id]).then(refresh);

export function sessionsView(scope) {
  return () => {
    const isOwn = (it) => it.id === cluster.status.session.id;
    const version = cluster.status.events.findLast((it) => it.type === "session")?.id;
    return [
      heading("Sessions", "Each of these can run code as root on every node"),
      card(null, null, loaded(scope.report("sessions", ["session", "list"], version), ({ sessions }) => table([
        ["Session", (it) => [h("b", `${it.user} · ${it.id}`), " ", isOwn(it) && badge("this browser", "ok"), h("small", it.browser)], "lead"],
        ["From", (it) => it.address ?? "an unopened link", "nowrap"], ["Expires", (it) => moment(it.expires_unix_ms), "nowrap"],
        ["", (it) => (isOwn(it) ? button("plain", "Sign out", () => signOut(it)) : button("plain", "Revoke", () => revoke(it))), "actions"],
      ], sessions, (it) => it.id)), commandBox(["session", "list"])),
    ];
  };
}
