/** Numbers, times and names as people read them. */

const NONE = "–";
const digits = (maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }).format;
const [whole, tenths] = [digits(0), digits(1)];

const known = (format) => (value) => (value === null || value === undefined ? NONE : format(value));

export const number = known(tenths);
export const percent = known((share) => `${tenths(share * 100)}%`);
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

/** An unknown price is never shown as zero. */
export function money(dollars) {
  if (dollars === null || dollars === undefined) return "unknown";
  if (dollars > 0 && dollars < 0.0001) return "<$0.0001";
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 4 : 2)}`;
}

export function duration(ms) {
  if (ms < 1000) return `${whole(ms)} ms`;
  if (ms < 60_000) return `${tenths(ms / 1000)} s`;
  return span(ms);
}

/** In its largest whole unit. */
export function span(ms) {
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
  ];
  const [unit, size] = units.find(([, size]) => ms >= size) ?? units.at(-1);
  return `${Math.floor(ms / size)} ${unit}`;
}

export const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }).format;

/** "low_confidence" becomes "Low confidence". */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[_.]/g, " ");

export const asText = (value, indent) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");

/** For one line of a list, which need not hold a text of any length. */
export const brief = (value, most = 240) => {
  const text = asText(value);
  return text.length > most ? `${text.slice(0, most)}…` : text;
};

export const spell = (values) =>
  Object.entries(values ?? {})
    .map(([name, value]) => `${name}: ${brief(value, 80)}`)
    .join(", ");

export const spellCall = (call) => `${call.tool}(${spell(call.arguments)})`;
