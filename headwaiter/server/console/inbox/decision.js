/** The bar of an item's actions. A shortcut only chooses one: it takes Enter to carry it out. */

import { askToCancel } from "../runs/cancel.js";
import { button, field, form, select } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { ACTIONS, kindOf } from "./kinds.js";

export function decision(item, editor, decide) {
  const verb = (action) => kindOf(item).verbs?.[action] ?? ACTIONS[action].verb;
  const bar = h("footer.decision");

  function showButtons(focused) {
    fill(bar, h("div.actions", [...buttons.values()]));
    buttons.get(focused)?.focus();
  }

  function showForm(action) {
    const { details } = item;
    const control =
      action === "reassign"
        ? select(
            ACTIONS.reassign.asks,
            details.owners.map((owner) => [owner, owner]),
            details.owners.find((owner) => owner !== details.owner),
          )
        : h(
            "textarea",
            { rows: 3, dir: "auto", required: action === "answer" },
            action === "answer" && details.answer,
          );
    const send = () =>
      decide(action, { [action === "reassign" ? "owner" : "text"]: control.value.trim() || undefined });
    const actions = h(
      "div.actions",
      h("button.primary", action === "answer" ? "Send" : verb(action)),
      button("Go back", () => showButtons(action)),
      h("span.soft.small.wide-only", h("kbd", "Ctrl"), " ", h("kbd", "Enter")),
    );
    fill(bar, form(send, field(ACTIONS[action].asks, control), actions));
    control.focus();
  }

  async function perform(action) {
    if (ACTIONS[action].asks) return showForm(action);
    if (action === "cancel" && item.kind !== "audit") return askToCancel(() => decide(action));
    if (action !== "approve" || !editor) return decide(action);
    if (editor.isValid()) return decide(action, { arguments: editor.edits() });
  }

  function actionButton(action, index) {
    const { key, asks } = ACTIONS[action];
    const kind = action === "cancel" ? "quiet" : index === 0 ? "primary" : "plain";
    const made = button(
      [h("span", verb(action)), h("kbd", { "aria-hidden": "true" }, key)],
      () => perform(action),
      kind,
    );
    made.dataset.action = action;
    made.addEventListener("shortcut", () => (asks ? made.click() : made.focus({ focusVisible: true })));
    return [action, made];
  }

  const buttons = new Map(item.actions.filter((action) => action in ACTIONS).map(actionButton));
  editor?.element.addEventListener("input", () =>
    fill(buttons.get("approve").firstChild, editor.edits() ? "Approve with edits" : verb("approve")),
  );
  showButtons();
  return bar;
}
