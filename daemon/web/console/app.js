// The frame around the views: the navigation, the connection's state, and which view the address names.
import { actionLayer, dismissQuestion } from "./actions.js";
import { asFailure, takeSecretFromAddress } from "./api.js";
import { benchmarksView } from "./benchmarks.js";
import { chatView } from "./chat.js";
import { cluster, isSignedIn, refresh, watchCluster } from "./cluster.js";
import { connectView } from "./connect.js";
import { deploymentView } from "./deployment.js";
import { doctorView } from "./doctor.js";
import { h, mount, redraw } from "./dom.js";
import { eventsView } from "./events.js";
import { gatewayView } from "./gateway.js";
import { lockedView } from "./locked.js";
import { modelsView } from "./models.js";
import { nodeView } from "./node.js";
import { overviewView } from "./overview.js";
import { address, badge, button, card, empty, failureNote, heading, note, prose, signInHint, spinner } from "./parts.js";
import { profilesView } from "./profiles.js";
import { Scope } from "./scope.js";
import { sessionsView } from "./sessions.js";
import { startView } from "./start.js";
import { usageView } from "./usage.js";

// A view is called with its Scope and the rest of the address, and returns the function that describes it.
const VIEWS = new Map([
  ["", { title: "Overview", group: "Cluster", view: overviewView, forReaders: true }],
  ["start", { title: "Start a model", group: "Cluster", view: startView }],
  ["chat", { title: "Chat", group: "Cluster", view: chatView }],
  ["profiles", { title: "Profiles", group: "Cluster", view: profilesView }],
  ["models", { title: "Models on disk", group: "Cluster", view: modelsView }],
  ["gateway", { title: "Keys and aliases", group: "Clients", view: gatewayView }],
  ["connect", { title: "Connect a client", group: "Clients", view: connectView }],
  ["usage", { title: "Usage", group: "Clients", view: usageView }],
  ["benchmarks", { title: "Benchmarks", group: "Health", view: benchmarksView }],
  ["doctor", { title: "Doctor", group: "Health", view: doctorView }],
  ["events", { title: "Events", group: "Health", view: eventsView, forReaders: true }],
  ["sessions", { title: "Sessions", group: "Health", view: sessionsView }],
  ["deployment", { view: deploymentView, forReaders: true }],
  ["node", { view: nodeView, forReaders: true }],
]);

const root = new Scope();
let isMenuOpen = false;

function route() {
  try {
    return location.hash.replace(/^#\/?/, "").split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}

function openView(scope, name, rest) {
  if (cluster.connection === "locked") return lockedView();
  if (!cluster.status) return () => spinner("Waiting for the controller");
  const { title, view, forReaders } = VIEWS.get(name) ?? {};
  if (!view) return () => [heading("Not found"), card(null, null, empty("The console has no such page."))];
  if (!forReaders && !isSignedIn()) return () => [heading(title), card(null, null, signInHint())];
  return view(scope, ...rest);
}

function navigation(current) {
  const listed = [...VIEWS].filter(([, it]) => it.group);
  return h("nav", { id: "menu", "aria-label": "Views", class: isMenuOpen && "open", onclick: () => (isMenuOpen = false) },
    listed.map(([name, { title, group }], index) => [
      group !== listed[index - 1]?.[1].group && h("p", group),
      h("a", { href: address(name), "aria-current": name === current && "page" }, title)]));
}

function sidebar(current) {
  const { connection, status } = cluster;
  return h("aside",
    h("a.brand", { href: address("") }, h("img", { src: "icon.svg", alt: "" }), "sparkd"),
    h("span", { id: "connection", role: "status" }, badge(connection === "lost" ? "no answer" : connection, connection)),
    status && button("plain.menu", "Menu", () => (isMenuOpen = !isMenuOpen), { "aria-expanded": `${isMenuOpen}`, "aria-controls": "menu" }),
    status && navigation(current),
    status && h("p.who", status.session ? `Signed in as ${status.session.user}` : "Read-only", h("br"), `Version ${status.version}`));
}

function page() {
  const [name, ...rest] = route();
  const version = [name, rest, cluster.connection === "locked", cluster.status != null, isSignedIn()];
  const describe = root.keep("view", version, (scope) => openView(scope, name, rest));
  document.title = name ? `${VIEWS.get(name)?.title ?? rest[0] ?? name} · sparkd` : "sparkd";
  if (!isSignedIn()) dismissQuestion();
  const isLost = cluster.connection === "lost";
  return [
    button("skip", "Skip to the content", () => document.querySelector("h1")?.focus()),
    sidebar(name),
    h("main",
      isLost && note("bad", h("p.cause", "The controller does not answer."),
        h("p", prose("Engines go on running without it. What is shown is the last that was known."))),
      cluster.notice && !isSignedIn() && failureNote(cluster.notice),
      h("div.view", { key: JSON.stringify(version), class: isLost && "stale" }, describe())),
    ...actionLayer(),
  ];
}

async function takeSecret() {
  try {
    await takeSecretFromAddress();
  } catch (error) {
    cluster.notice = asFailure(error);
  }
}

addEventListener("hashchange", async () => {
  if (!location.hash.startsWith("#/")) await takeSecret().then(refresh);
  dismissQuestion();
  const wasOnTab = document.activeElement.closest(".tabs") != null;
  redraw();
  requestAnimationFrame(() => {
    scrollTo(0, 0);
    document.querySelector(wasOnTab ? ".tabs [aria-current]" : "h1")?.focus({ preventScroll: true });
  });
});
addEventListener("changed", () => root.reload());
addEventListener("resize", redraw);
addEventListener("keydown", (event) => event.key === "Escape" && isMenuOpen && ((isMenuOpen = false), redraw()));
await takeSecret();
mount(document.getElementById("app"), page);
watchCluster();
