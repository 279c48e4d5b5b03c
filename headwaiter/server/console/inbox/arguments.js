/** A call's arguments, as fields where the reviewer may edit them. The server validates them again. */

import { parse } from "../json.js";
import { field, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { asText, words } from "../ui/format.js";
import { facts } from "../ui/parts.js";

const SHORT = /^.{0,24}$/;

/** A long text gets a whole row and several lines: nobody should approve what they were not shown. */
const textBox = (name, text) =>
  h(name, { rows: SHORT.test(text) ? 1 : 6, dir: "auto", spellcheck: "false" }, text);

/** Each makes a control for a value, and a function that reads it back, or throws a SyntaxError. */
const CONTROLS = {
  choice(value, name, choices) {
    const control = select(
      name,
      choices.map((choice) => [JSON.stringify(choice), asText(choice)]),
      JSON.stringify(value),
    );
    return [control, () => parse(control.value)];
  },
  number(value) {
    const control = h("input", { type: "number", step: "any", required: true, value });
    return [
      control,
      () =>
        Math.abs(control.valueAsNumber) <= Number.MAX_SAFE_INTEGER
          ? control.valueAsNumber
          : parse(control.value),
    ];
  },
  string(value) {
    const control = textBox("textarea", value);
    return [control, () => control.value];
  },
  json(value) {
    const control = textBox("textarea.mono", JSON.stringify(value, null, 2));
    return [control, () => parse(control.value)];
  },
};

export const argumentFacts = (given) =>
  facts(Object.entries(given).map(([name, value]) => [words(name), asText(value)]));

/** `edits()` gives all the arguments if any was changed. `isValid()` also shows which is not. */
export function argumentsEditor({ details, approver }) {
  if (!details.schema || details.then_ask_user || approver !== "reviewer") {
    return { element: argumentFacts(details.arguments), isValid: () => true, edits: () => undefined };
  }
  const fields = Object.entries(details.arguments).map(([name, value]) =>
    editable(name, value, details.schema),
  );
  return {
    element: h(
      "div.fields",
      fields.map(({ element }) => element),
    ),
    isValid: () => fields.every(({ control }) => control.reportValidity()),
    edits: () =>
      fields.some(({ edited }) => edited)
        ? Object.fromEntries(fields.map(({ name, value }) => [name, value]))
        : undefined,
  };
}

function editable(name, value, schema) {
  const own = schema.properties?.[name] ?? {};
  const choices =
    typeof value === "boolean"
      ? [true, false]
      : (own.enum ?? schema.$defs?.[own.$ref?.split("/").pop()]?.enum);
  const kind = choices ? "choice" : (typeof value) in CONTROLS ? typeof value : "json";
  const [control, read] = CONTROLS[kind](value, words(name), choices);
  const state = {
    name,
    value,
    control,
    edited: false,
    element: field(words(name), control, own.description),
  };
  control.addEventListener("input", () => {
    try {
      state.value = read();
      control.setCustomValidity("");
    } catch {
      control.setCustomValidity(
        kind === "number" ? "Enter a number." : 'This must be JSON, such as "text" or ["a", "b"].',
      );
    }
    state.edited = JSON.stringify(state.value) !== JSON.stringify(value);
    state.element.classList.toggle("edited", state.edited);
  });
  return state;
}
