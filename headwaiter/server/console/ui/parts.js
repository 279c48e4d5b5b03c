/** The small pieces that only show something. */

import { h } from "./dom.js";
import { asText, percent, words } from "./format.js";

const TONES = { running: "live", waiting: "warn", needs_input: "warn", done: "good", failed: "bad" };

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const status = (name) => h(`span.status.${TONES[name] ?? "plain"}`, words(name));

/** Somebody's own words, in their own direction and with their own line breaks. */
export const prose = (text) => h("p.prose", { dir: "auto" }, asText(text));
export const code = (value) => h("pre.code", { tabindex: 0 }, asText(value, 2));
export const section = (title, ...children) => h("section.part", h("h2", title), children);

/** Pairs of a name and a value. A pair with no value is left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function confidence(share) {
  const bar = h("span.meter", h("span", { style: { width: `${share * 100}%` } }));
  return h("span", bar, percent(share), " confident");
}
