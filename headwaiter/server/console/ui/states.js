/** What is shown in place of content: that it is loading, that there is none, or why it failed. */

import { button, refusal } from "./controls.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";

export const loading = () =>
  h("div.loading", { role: "status" }, h("span.unseen", "Loading"), h("i"), h("i"), h("i"));

export const empty = (picture, title, ...more) =>
  h(
    "div.empty",
    h("span.picture", icon(picture)),
    h("h2", title),
    more.map((part) => (typeof part === "string" ? h("p", part) : part)),
  );

export function problem(error, again) {
  const gone = error.status === 404;
  const shown = empty(
    "warning",
    gone ? "Not found" : "This could not be loaded",
    error.message,
    !gone && button("Try again", again),
  );
  shown.role = "alert";
  return shown;
}

/** Fills `element` with what `make` resolves to, showing meanwhile that it loads, or else why it failed. */
export async function load(element, make) {
  const waiting = loading();
  fill(element, waiting);
  // If the placeholder has gone, a later load has taken over.
  const show = (content) => waiting.parentNode === element && fill(element, content);
  try {
    show(await make());
  } catch (error) {
    show(problem(refusal(error), () => load(element, make)));
  }
}
