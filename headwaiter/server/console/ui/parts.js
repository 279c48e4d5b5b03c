/** The pieces that every page is made of. */

import { fill, h } from "./dom.js";
import { asText, percent, words } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 5000;
const TONES = { running: "live", waiting: "warn", needs_input: "warn", done: "good", failed: "bad" };

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const status = (name) => h(`span.status.${TONES[name] ?? "plain"}`, words(name));

/** Somebody's own words, in their own direction and with their own line breaks. */
export const prose = (text) => h("p.prose", { dir: "auto" }, asText(text));
export const code = (value) => h("pre.code", { tabindex: 0 }, asText(value, 2));
export const section = (title, ...children) => h("section.part", h("h3", title), children);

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

// What is shown in place of content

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

/** The server's refusals are for the user. Anything else is a bug, and is reported as one too. */
function refusal(error) {
  if (error.name !== "HeadwaiterError") reportError(error);
  return error;
}

// Controls

/** Runs `work` unless `element` is still busy with the last. Disabling it would lose the focus. */
async function once(element, work, failed) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    failed(refusal(error).message);
  } finally {
    element.ariaBusy = null;
  }
}

export function button(content, work, kind = "plain") {
  // The second half of a double click would land on whatever has taken this button's place.
  const onclick = (event) => event.detail < 2 && once(made, work, (text) => toast(text, "bad"));
  const made = h(`button.${kind}`, { type: "button", onclick }, content);
  return made;
}

export const iconButton = (name, label, work) =>
  Object.assign(button(icon(name), work, "bare"), { title: label, ariaLabel: label });

/** A refusal is shown in the form, and what was typed stays. */
export function form(work, ...children) {
  const refused = h("p.note.bad", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(refused);
    once(made, work, (text) => fill(refused, text).scrollIntoView({ block: "nearest" }));
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    made.requestSubmit();
  };
  const made = h("form", { onsubmit, onkeydown }, children, refused);
  return made;
}

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("span.hint", hint));

/** `options` are pairs of a value and its words. */
export function select(label, options, value, chosen) {
  const choices = options.map(([one, text]) => h("option", { value: one, selected: one === value }, text));
  return h(
    "select",
    { "aria-label": label, onchange: chosen && (({ target }) => chosen(target.value)) },
    choices,
  );
}

/** A few choices side by side, of which one is pressed. */
export function segments(label, options, value, chosen) {
  const choose = (one) => {
    buttons.forEach((made, index) => (made.ariaPressed = options[index][0] === one));
    chosen(one);
  };
  const buttons = options.map(([one, text]) =>
    h("button", { type: "button", "aria-pressed": `${one === value}`, onclick: () => choose(one) }, text),
  );
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

export function searchBox(label, value, changed) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value,
    maxlength: 256,
    oninput: () => changed(input.value.trim()),
  });
  return h("div.search", icon("search"), input);
}

// Above the page

export function toast(text, tone = "plain") {
  const shown = h(`p.toast.${tone}`, text);
  fill(document.getElementById("toasts"), shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** `content(close)` gives what goes under the title. */
export function dialog(title, content) {
  const close = () => made.close();
  const made = h("dialog", { "aria-label": title, onclose: () => made.remove() });
  fill(made, h("h2", title), content(close), iconButton("close", "Close", close));
  document.body.append(made);
  made.showModal();
  addEventListener("hashchange", close, { once: true });
}

/** Asks before something that cannot be taken back. */
export function askFirst(title, content, verb, work, kind = "primary") {
  dialog(title, (close) =>
    form(
      () => work().then(close),
      content,
      h("div.actions", button("Go back", close), h(`button.${kind}`, verb)),
    ),
  );
}
