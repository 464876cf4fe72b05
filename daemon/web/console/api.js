// Talks to the controller: the credentials, the readings, and the commands that it runs for a session.
import { withOptions } from "./format.js";

// Unlike a cookie, storage is closed to the other ports of this host, and no other site can have it sent.
const kept = {};
function keep(name, value) {
  kept[name] = value;
  try {
    localStorage.setItem(name, value);
  } catch { /* A browser may refuse storage, and then it lasts as long as the page. */ }
}
function recall(name) {
  try {
    return localStorage.getItem(name) ?? kept[name] ?? "";
  } catch {
    return kept[name] ?? "";
  }
}

export const keepToken = (token) => keep("token", token);
export const hasToken = () => recall("token") !== "";
export const hasSession = () => recall("session") !== "";
export const forgetSession = () => keep("session", "");

export class Failure extends Error {
  // `notes` is what a command said before its error.
  constructor({ cause, place = "", remedy = "", notes = "", status = 0 }) {
    super(cause);
    Object.assign(this, { cause, place, remedy, notes, status });
  }
}

async function request(path, { secret = recall("session") || recall("token"), ...options }) {
  const headers = secret ? { Authorization: `Bearer ${encodeURIComponent(secret)}` } : {};
  const reply = await fetch(path, { headers, ...options });
  if (reply.ok) return reply;
  const text = await reply.text();
  const isJson = reply.headers.get("Content-Type") === "application/json";
  throw new Failure({ ...(isJson ? JSON.parse(text) : { cause: text.slice(0, 200) }), status: reply.status });
}

export const asFailure = (error) => (error instanceof Failure
  ? error : new Failure({ cause: "the controller does not answer", remedy: "check that it runs, and try again" }));

export const read = async (path) => (await request(path, { signal: AbortSignal.timeout(10000) })).json();

// Takes a link's or a token's secret from after the # of the address, which is sent to no server.
export async function takeSecretFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("link") && !given.has("token")) return;
  history.replaceState(null, "", location.pathname);
  if (given.has("token")) return keepToken(given.get("token"));
  if (!isSecureContext) {
    throw new Failure({ cause: "the link was not sent, since this connection is not encrypted",
      remedy: "use an SSH tunnel, or run `sudo sparkd init --https 0.0.0.0:9443` on the head" });
  }
  keep("session", (await (await request("sign-in", { method: "POST", secret: given.get("link") })).json()).secret);
}

function failureIn(errors, status) {
  const start = `\n${errors}`.lastIndexOf("\nerror: ");
  if (start < 0) return new Failure({ cause: errors.trim() || `the command ended with status ${status}` });
  const [, cause, place, remedy] =
    errors.slice(start).trim().match(/^error: (.*?)(?:\n {2}where: {2}([^\n]*))?(?:\n {2}remedy: (.*))?$/s);
  return new Failure({ cause, place, remedy, notes: errors.slice(0, start).trim() });
}

// Runs `sparkd COMMAND --json`, and gives `onText` its output as it comes. Returns what else it has said.
async function relay(command, onText, { input, signal }) {
  const body = JSON.stringify({ words: withOptions(command, "--json"), input });
  const reader = (await request("command", { method: "POST", body, signal })).body
    .pipeThrough(new TextDecoderStream()).getReader();
  let end = null;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    if (end !== null) {
      end += piece.value;
      continue;
    }
    const [output, rest = null] = piece.value.split("\x1e");
    onText(output);
    end = rest;
  }
  const { status, errors } = JSON.parse(end);
  return { notes: errors.trim(), failure: status === 0 ? null : failureIn(errors, status) };
}

// Returns the command's report as `data`. A command that fails may have one too, as `doctor` does.
export async function run(command, options = {}) {
  let output = "";
  try {
    const outcome = await relay(command, (text) => (output += text), options);
    if (/^[^{]/.test(output)) throw new Failure({ cause: "the command has given no report", notes: output });
    return { ...outcome, data: output ? JSON.parse(output) : null };
  } catch (error) {
    return { notes: "", failure: asFailure(error), data: null };
  }
}

// For a command that prints an object on each line. `onObjects` gets them in batches.
export async function stream(command, onObjects, options = {}) {
  let unfinished = "";
  const take = (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop();
    if (lines.length > 0) onObjects(lines.map((line) => JSON.parse(line)));
  };
  try {
    return await relay(command, take, options);
  } catch (error) {
    return { notes: "", failure: options.signal?.aborted ? null : asFailure(error) };
  }
}
