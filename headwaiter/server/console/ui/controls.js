/** Buttons, forms and choices. Each shows that it is busy, and shows the server's refusal. */

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** The server's refusals are for the user. Anything else is a bug, and is reported as one too. */
export function refusal(error) {
  if (error.name !== "HeadwaiterError") reportError(error);
  return error;
}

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
