// Draws /status.json every two seconds. Text from the cluster only ever becomes text nodes.
const REFRESH_MS = 2000;
const GIB = 2 ** 30;
const TONES = {
  ready: "good", online: "good", failed: "bad", offline: "bad", error: "bad",
  preparing: "busy", prepared: "busy", pending: "busy", starting: "busy", restarting: "busy",
  stopping: "warn", removing: "warn", orphaned: "warn", unknown: "warn", warning: "warn",
};
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");

// Makes an element, such as "div.card", with its children. Children that are false, null or empty are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  element.append(...children.flat().filter(Boolean));
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Changes only what differs, so that selections and scroll positions last.
function patch(parent, wanted) {
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (!old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
    else patch(old, [...fresh.childNodes]);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
const percent = (ratio) => `${Math.round(100 * ratio)}%`;
const gib = (bytes) => `${number(bytes / GIB)} GiB`;
const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;
const badge = (text, state = text) => make(`span.badge.${TONES[state] ?? ""}`, text);
const row = (left, right) => make("div.row", make("span", left), make("span", right));
const note = (tone, ...children) => make(`div.note.${tone}`, ...children);

// Our own messages put commands in backquotes. An engine's lines may hold colour codes.
const prose = (text) => text.split("`").map((piece, index) => (index % 2 === 1 ? make("code", piece) : piece));
const plain = (text) => text.replaceAll(/\x1b\[[\d;]*[A-Za-z]/g, "");

function duration(seconds) {
  if (seconds < 60) return `${number(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${number(seconds / 3600)} h`;
}

function bitRate(bytes) {
  const [scale, unit] = [[1e9, "Gb/s"], [1e6, "Mb/s"]].find(([least]) => 8 * bytes >= least) ?? [1e3, "kb/s"];
  return `${number((8 * bytes) / scale)} ${unit}`;
}

function figure(label, value, format, alarming = false) {
  return value != null && make("div", make("dt", label), make(alarming ? "dd.warn" : "dd", format(value)));
}

function bar(tone, ...shares) {
  return make(`div.bar.${tone}`, shares.map((share) => {
    const part = make("i");
    part.style.width = `${(100 * Math.max(share, 0)).toFixed(1)}%`;
    return part;
  }));
}

// Points are [time, value]. A missing value or a gap in time breaks the line.
function chart(label, tone, points, current, now) {
  const minutes = Math.min(10, Math.max(1, Math.ceil((now - (points[0]?.[0] ?? now)) / 60000)));
  const shown = points.filter(([time, value]) => value != null && time >= now - minutes * 60000);
  const peak = Math.max(0, ...shown.map(([, value]) => value));
  const runs = [];
  shown.forEach(([time, value], index) => {
    if (index === 0 || time - shown[index - 1][0] > 1.75 * REFRESH_MS) runs.push([]);
    runs.at(-1).push([100 - (now - time) / (minutes * 600), 100 - (92 * value) / (peak || 1)]);
  });
  const line = (run) => run.map((point) => point.map((it) => it.toFixed(2))).join("L");
  const area = (run) => `M${run[0][0].toFixed(2)},100L${line(run)}V100Z`;
  return make(`figure.${tone}`,
    row([make("b", current == null ? "–" : number(current)), label], `peak ${number(peak)}`),
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      shape("path", { class: "grid", d: "M0,8H100M0,54H100M0,100H100" }),
      shape("path", { class: "area", d: runs.map(area).join("") }),
      shape("path", { class: "trace", d: runs.map((run) => `M${line(run)}h0`).join("") })),
    row(`${minutes} min ago`, "now"));
}

function phaseName(name) {
  return name.replace("_", " ");
}

function steps(times) {
  const reached = Object.keys(times).length;
  return make("div.steps", ["preparing", "starting", "ready"].map((phase, index) => make("div",
    row(phase, phase in times && duration(times[phase])),
    index < reached - 1 ? bar("good", 1) : bar("busy", index === reached - 1 ? 1 : 0))));
}

function rankLine(rank) {
  const doing = rank.trouble?.cause ?? rank.activity;
  const memory = rank.gpu_memory_bytes != null && gib(rank.gpu_memory_bytes);
  return make("span", `rank ${rank.rank} on ${rank.node}`, badge(rank.phase), make("span.faint", doing || memory));
}

function deploymentCard(it, history, now) {
  const traffic = it.traffic ?? {};
  const series = (column) => history.map((point) => [point[0], point[column]]);
  const lines = it.failure?.last_lines ?? [];
  const figures = [
    figure("Running", traffic.requests_running, number),
    figure("Waiting", traffic.requests_waiting, number),
    figure("KV cache", traffic.kv_cache_usage_ratio, percent, traffic.kv_cache_usage_ratio > 0.95),
    it.phase === "ready" && figure("Started in", it.last_start_seconds, duration),
    it.phase === "ready" && figure("Slowest phase", it.last_start?.slowest_phase, phaseName),
    figure("Now", it.start?.phase, phaseName),
    figure("Time left", it.start?.seconds_left, duration),
    TONES[it.phase] === "busy" && figure("Last start", it.last_start_seconds, duration),
    (it.endpoint || it.restarts > 0) && figure("Restarts", it.restarts, number),
  ];
  return make("article.card",
    make("div.head", make("h3", it.name), badge(it.phase),
      make("span.faint", [it.model, it.engine].filter(Boolean).join(" · ")),
      it.endpoint && make("code.aside", it.endpoint)),
    TONES[it.phase] === "busy" && steps(it.start?.stage_seconds ?? {}),
    it.endpoint && history.some((point) => point[1] != null) && make("div.charts",
      chart("generated tokens/s", "good", series(1), traffic.generation_tokens_per_second, now),
      chart("prompt tokens/s", "busy", series(2), traffic.prompt_tokens_per_second, now)),
    figures.some(Boolean) && make("dl", figures),
    it.reason && note(it.failure ? "bad" : "warn", make("p.reason", it.reason),
      lines.length > 0 && make("div.log", make("pre", plain(lines.join("\n")))),
      it.failure?.remedy && make("p.faint", prose(it.failure.remedy))),
    traffic.trouble && note("warn", traffic.trouble),
    it.choices.length > 0 && make("div.rows", it.choices.map((choice) =>
      row(choice.subject, make(choice.fallback ? "span.warn" : "span", choice.value)))),
    make("div.ranks", it.ranks.map(rankLine)));
}

function memoryBar(node) {
  const { memory_total_bytes: total, memory_available_bytes: available, memory_free_bytes: free } = node;
  if (!total || available == null) return null;
  const view = make("div", row("Memory", `${gib(available)} of ${gib(total)} available`),
    bar(available < 0.05 * total ? "bad" : available < 0.1 * total ? "warn" : "good",
      1 - available / total, (available - (free ?? available)) / total));
  view.title = "In use; the paler part is cache that can be given up";
  return view;
}

function linkRow(link) {
  const name = [link.interface, " ", link.speed_bytes_per_second && make("span.faint", bitRate(link.speed_bytes_per_second))];
  if (!link.up) return row(name, make("span.faint", "down"));
  const { received_bytes_per_second: received, sent_bytes_per_second: sent } = link;
  return row(name, sent != null && `↓ ${bitRate(received)} ↑ ${bitRate(sent)}`);
}

function nodeCard(node) {
  const head = make("div.head", make("h3", node.name), badge(node.state), make("code.faint", node.address));
  if (node.state !== "online") {
    const age = node.heartbeat_age_seconds;
    if (node.trouble) return make("article.card", head, note("bad", `${node.trouble.cause}; ${node.trouble.remedy}`));
    return make("article.card", head, note("bad", age == null ? "No report yet." : `No report for ${duration(Math.round(age))}.`));
  }
  return make("article.card", head, memoryBar(node),
    make("dl", figure("CPU", node.cpu_busy_ratio, percent),
      node.gpu_samples.flatMap((gpu) => [
        figure(node.gpu_samples.length > 1 ? `GPU ${gpu.index}` : "GPU", gpu.utilization_ratio, percent),
        figure("Clock", gpu.clock_hertz, (hertz) => `${(hertz / 1e9).toFixed(2)} GHz`, gpu.throttled_by.length > 0),
        figure("Power", gpu.power_watts, (watts) => `${Math.round(watts)} W`)]),
      figure("Hottest", node.temperature_celsius, (celsius) => `${Math.round(celsius)} °C`, node.temperature_celsius >= 90)),
    node.gpu_trouble && note("bad", node.gpu_trouble),
    node.gpu_samples.map((gpu) => gpu.throttled_by.length > 0 &&
      note("warn", `GPU ${gpu.index} is held back by: ${gpu.throttled_by.join(", ").replaceAll("_", " ")}`)),
    make("div.rows", node.links.map(linkRow), node.filesystems.map((it) => row(`Disk ${it.mount_point}`,
      make(it.available_bytes < 0.05 * it.size_bytes ? "span.bad" : "span", `${gib(it.available_bytes)} free`)))));
}

function eventLine(event) {
  const format = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return make("li", make("time", new Date(event.unix_ms).toLocaleString("en", format)),
    badge(event.type, event.severity), make("span", make("b", event.deployment || event.node), event.message));
}

function draw(data) {
  const list = (id, items, otherwise) => patch(byId(id), items.length > 0 ? items : [otherwise]);
  const hint = (text) => make("div.card", make("p.faint", prose(text)));
  const online = data.nodes.filter((it) => it.state === "online").length;
  const serving = data.deployments.filter((it) => it.endpoint).length;
  const history = new Map(Object.entries(data.history));
  patch(byId("summary"), [make("span", `${online} of ${count(data.nodes.length, "node")} online · `,
    `${serving} of ${count(data.deployments.length, "deployment")} serving · version ${data.version}`)]);
  const held = note("warn", prose("Restored from a backup. Nothing starts or stops until `sparkd restore` has confirmed it."));
  const cards = data.deployments.map((it) => deploymentCard(it, history.get(it.name) ?? [], data.unix_ms));
  list("deployments", data.held ? [held, ...cards] : cards,
    hint("None yet. Start one with `sparkd run RECIPE`."));
  list("nodes", data.nodes.map(nodeCard), hint("None has joined. `sparkd token` prints a join token."));
  list("events", data.events.map(eventLine).reverse(), make("p.faint", "None yet."));
}

let token = "";

// A browser may refuse storage, and then the token lasts as long as the page.
function keepToken(given) {
  token = given ?? token;
  try {
    if (given) localStorage.setItem("token", given);
    token ||= localStorage.getItem("token") ?? "";
  } catch { /* See above. */ }
}

// The token comes after the # of the address, which is sent to no server.
function takeTokenFromAddress() {
  keepToken(new URLSearchParams(location.hash.slice(1)).get("token"));
  history.replaceState(null, "", location.pathname);
}

function showConnection(text, tone) {
  Object.assign(byId("connection"), { textContent: text, className: `badge ${tone}` });
  main.classList.toggle("stale", tone !== "good");
}

async function refresh() {
  let data;
  try {
    const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
    const reply = await fetch("status.json", { headers, signal: AbortSignal.timeout(5000) });
    main.hidden = reply.status === 401;
    byId("login").hidden = !main.hidden;
    if (main.hidden) return showConnection(token ? "wrong token" : "locked", "warn");
    data = await reply.json();
  } catch {
    return showConnection("the controller does not answer", "bad");
  }
  draw(data);
  showConnection("live", "good");
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  refresh();
});
addEventListener("hashchange", takeTokenFromAddress);
takeTokenFromAddress();
await refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);
