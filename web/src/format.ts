// Values as people read them.

import { MEASUREMENTS } from "./api.gen";

const whole = new Intl.NumberFormat("en");
const fourDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const NONE = "–";

export function number(value: number | null): string {
  if (value === null) return NONE;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return value.toExponential(2).replace(/\.?0*e\+?/, "e");
  return size >= 1e4 ? whole.format(Math.round(value)) : fourDigits.format(value);
}

export const roughly = (value: number) => compact.format(value);
export const money = (value: number) => dollars.format(value);
export const date = (ms: number) => clock.format(ms);
export const count = (n: number, noun: string) => `${whole.format(n)} ${noun}${n === 1 ? "" : "s"}`;
export const px = (value: number) => `${value}px`;

export function percent(fraction: number): string {
  const size = Math.abs(fraction * 100);
  return `${size.toFixed(size >= 99.95 || size === 0 ? 0 : size >= 0.1 ? 1 : 2)}%`;
}

export function change(fraction: number): string {
  return `${fraction < 0 ? "−" : fraction > 0 ? "+" : ""}${percent(fraction)}`;
}

export function duration(secs: number): string {
  if (secs <= 0) return "0 s";
  if (secs < 0.9995) return `${Math.max(Math.round(secs * 1000), 1)} ms`;
  if (secs < 9.95) return `${Number(secs.toFixed(1))} s`;
  const total = Math.round(secs);
  if (total < 60) return `${total} s`;
  const [large, small, units] =
    total < 3600 ? [total / 60, total % 60, ["min", "s"]] : [total / 3600, (total / 60) % 60, ["h", "min"]];
  return `${number(Math.floor(large))} ${units[0]}${small >= 1 ? ` ${Math.floor(small)} ${units[1]}` : ""}`;
}

export function ago(secs: number): string {
  if (secs < 60) return "just now";
  if (secs < 3600) return `${Math.floor(secs / 60)} min ago`;
  return secs < 86_400 ? `${Math.floor(secs / 3600)} h ago` : `${count(Math.floor(secs / 86_400), "day")} ago`;
}

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 3);
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

export const shortDigest = (digest: string) => digest.replace("sha256:", "").slice(0, 12);
export const runName = (run: string) => (run === MEASUREMENTS ? "Measurements" : run);
export const candidateName = (run: string, name: string) => (run === MEASUREMENTS ? name.slice(0, 8) : `#${name}`);

/** One word of a shell command, whatever it holds. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Indents JSON without parsing it, so that `NaN`, large integers and the order of keys stay as they were written. */
export function indentJson(text: string): string {
  if (!text.trimStart().startsWith("{") || text.trim().includes("\n")) return text.trim();
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), 20))}`;
  // Strings, and lists of plain values, are matched whole and left as they are.
  return text.trim().replace(/"(?:[^"\\]|\\.)*"?|\[[^[\]{}"]*\]|\{\s*\}|[{[,:]\s*|\s*[}\]]/g, (found) => {
    const mark = found.trim();
    if (mark.length > 1 || mark === '"') return found;
    if (mark === "{" || mark === "[") depth++;
    if (mark === "}" || mark === "]") depth--;
    return mark === ":" ? ": " : "}]".includes(mark) ? line() + mark : mark + line();
  });
}

/** What a terminal would leave on the screen: no colour codes, and only the last state of a progress bar. */
export function plainText(log: string): string {
  return (
    log
      // eslint-disable-next-line no-control-regex -- escape sequences are what is being removed
      .replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "")
      .split("\n")
      .map((line) => line.split("\r").findLast(Boolean) ?? "")
      .join("\n")
  );
}
