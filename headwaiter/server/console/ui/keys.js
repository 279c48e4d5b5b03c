/** Keyboard shortcuts, and the list of those that apply just now. */

import { dialog } from "./dialog.js";
import { h } from "./dom.js";

const bound = new Set();
let previous = "";

/** A binding is [keys, what it does, function]. "g i" is one key after the other. */
export function bindKeys(bindings, signal) {
  if (signal?.aborted) return;
  bound.add(bindings);
  signal?.addEventListener("abort", () => bound.delete(bindings));
}

export function showKeys() {
  const row = ([keys, does]) =>
    h(
      "div",
      h("dt", does),
      h(
        "dd",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
    );
  dialog("Keyboard shortcuts", () => [...bound].reverse().map((group) => h("dl.keys", group.map(row))));
}

/** The bindings that move the focus through the elements in `parent` that match `selector`. */
export function walking(parent, selector, noun) {
  const step = (by) => () => {
    const all = [...parent.querySelectorAll(selector)];
    all[Math.max(0, all.indexOf(document.activeElement) + by)]?.focus();
  };
  return [
    ["j", `Next ${noun}`, step(1)],
    ["k", `Previous ${noun}`, step(-1)],
  ];
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) return event.key === "Escape" && event.target.blur();
  const find = (keys) => [...bound].flat().find((binding) => binding[0] === keys);
  const binding = find(`${previous} ${event.key}`) ?? find(event.key);
  previous = binding ? "" : event.key;
  if (!binding) return;
  event.preventDefault();
  binding[2]();
});
