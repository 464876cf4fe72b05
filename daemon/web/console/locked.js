// What a browser sees before it has a session or the token.
import { keepToken } from "./api.js";
import { cluster, refresh } from "./cluster.js";
import { h } from "./dom.js";
import { card, commandBox, field, form, heading, prose } from "./parts.js";

export function lockedView() {
  const typed = {};
  const submit = () => {
    keepToken(typed.token.trim());
    cluster.notice = null;
    refresh();
  };
  return () => [
    heading("This cluster is locked"),
    card("Sign in", null, h("p", "Run this on the head, and open the link that it prints."), commandBox(["page"])),
    card("Only look", null, form(submit,
      h("p", prose("`sparkd page --read-only` prints an address that holds the token.")),
      h("div.fields", field("Token", typed, "token", { type: "password", required: true })),
      h("div", h("button.plain", "Show the cluster")))),
  ];
}
