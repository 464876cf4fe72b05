// Figures and commands as text.
const known = (format) => (value) => (value == null ? "–" : format(value));
const [WHOLE, TENTHS] = [0, 1].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));

export const number = known((value) => (Math.abs(value) < 100 ? TENTHS : WHOLE).format(value));
export const compact = known(new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format);
export const percent = known((ratio) => `${Math.round(100 * ratio)}%`);
export const withUnit = (unit) => known((value) => `${WHOLE.format(value)} ${unit}`);
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll(/[_-]/g, " ");
export const sum = (values) => values.reduce((total, it) => total + (it ?? 0), 0);

function scaled(value, base, units) {
  const power = Math.max(0, units.findLastIndex((_, index) => value >= base ** index));
  return `${number(value / base ** power)} ${units[power]}`;
}
export const size = known((bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]));
export const bitRate = known((bytes) => scaled(8 * bytes, 1000, ["b/s", "kb/s", "Mb/s", "Gb/s"]));

export const duration = known((seconds) => {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 60) return `${number(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${number(seconds / 3600)} h`;
});

const timeFormat = (parts) => known(new Intl.DateTimeFormat("en", { hourCycle: "h23", ...parts }).format);
export const day = timeFormat({ month: "short", day: "numeric" });
export const clock = timeFormat({ hour: "2-digit", minute: "2-digit" });
export const seconds = timeFormat({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const moment = (ms) => (ms ? `${day(ms)}, ${seconds(ms)}` : "–");

// An engine's lines may hold colour codes.
export const plain = (text) => text.replaceAll(/\x1b\[[\d;]*[A-Za-z]/g, "");

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
export const commandLine = (command) => ["sparkd", ...command].map(quoted).join(" ");

// Splits typed options at blanks, but not within quotes. No shell sees them, so nothing is expanded.
export function splitWords(line) {
  const unquote = (_, single, double, escaped) => single ?? double?.replaceAll(/\\(["\\])/g, "$1") ?? escaped;
  return (line.match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+/g) ?? [])
    .map((word) => word.replaceAll(/'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/g, unquote));
}

// Puts options before a `--`, after which the words are the engine's.
export function withOptions(command, ...options) {
  const end = command.includes("--") ? command.indexOf("--") : command.length;
  return [...command.slice(0, end), ...options, ...command.slice(end)];
}

// Returns the option only if it has a value.
export const option = (name, value) => (`${value ?? ""}`.trim() === "" ? [] : [name, `${value}`.trim()]);
