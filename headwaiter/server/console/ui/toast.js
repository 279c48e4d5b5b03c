/** A passing message, which screen readers announce too. */

import { fill, h } from "./dom.js";

const TOAST_MS = 5000;

export function toast(text, tone = "plain") {
  const shown = h(`p.toast.${tone}`, text);
  fill(document.getElementById("toasts"), shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}
