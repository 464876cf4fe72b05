// The cluster as last seen. It is read every two seconds, while the page is visible.
import { asFailure, forgetSession, hasSession, hasToken, read } from "./api.js";
import { redraw } from "./dom.js";

export const STEP_MS = 2000;
export const RECENT_MS = 600000;
const FABRIC_MS = 30000;
const NAMES = new Intl.Collator("en", { numeric: true });

export const cluster = {
  status: null,
  fabric: null,
  rates: new Map(), // For each deployment: [time, generated tokens a second, prompt tokens a second].
  connection: "connecting", // Or live, locked or lost.
  notice: null, // Why the browser is not signed in.
};

export const deploymentNamed = (name) => cluster.status.deployments.find((it) => it.name === name);
export const isSignedIn = () => cluster.status?.session != null;

let since = 0;
let fabricSeen = "";

function addRates(history) {
  const newest = cluster.status.unix_ms;
  cluster.rates = new Map(Object.entries(history).map(([name, points]) => {
    const earlier = (cluster.rates.get(name) ?? []).filter(([time]) => time > newest - RECENT_MS && time <= since);
    return [name, [...earlier, ...points]];
  }));
  since = Math.min(newest, Math.max(since, ...Object.values(history).map((points) => points.at(-1)?.[0] ?? 0)));
}

async function readCluster() {
  const signedIn = hasSession();
  try {
    cluster.status = await read(`status.json?since=${since}`);
  } catch (error) {
    if (error.status !== 401 || !signedIn) throw error;
    cluster.status &&= { ...cluster.status, session: null };
    return endSession();
  }
  if (signedIn && !isSignedIn()) return endSession();
  for (const list of [cluster.status.nodes, cluster.status.deployments]) list.sort((a, b) => NAMES.compare(a.name, b.name));
  addRates(cluster.status.history);
  const wiring = cluster.status.nodes.map((node) => [node.name, node.state, node.links.map((it) => it.up)]);
  const now = JSON.stringify([wiring, Math.floor(Date.now() / FABRIC_MS)]);
  if (now !== fabricSeen) cluster.fabric = await read("fabric.json");
  fabricSeen = now;
}

function endSession() {
  forgetSession();
  cluster.notice = { cause: "this browser's session has ended" };
  return readCluster();
}

async function readOnce() {
  try {
    await readCluster();
    cluster.connection = "live";
  } catch (error) {
    const isRefused = error.status === 401 || error.status === 403;
    cluster.connection = isRefused ? "locked" : "lost";
    if (isRefused) cluster.status = null;
    if (error.status === 403) cluster.notice = asFailure(error);
    else if (isRefused && hasToken()) cluster.notice ??= { cause: "the token is wrong" };
  }
  redraw();
}

// Readings take turns, so that an older one never replaces a newer one.
let turn = Promise.resolve();
export const refresh = () => (turn = turn.then(readOnce));

export async function watchCluster() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (;;) {
    if (!document.hidden && cluster.connection !== "locked") await refresh();
    await new Promise((wake) => setTimeout(wake, STEP_MS));
  }
}
