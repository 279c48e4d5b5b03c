/** The user's verdict on an answer. */

import { team } from "../session.js";
import { field, form, iconButton } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";

export function thumbs(runId) {
  async function judge(good, text) {
    await team.feedback(runId, good, text);
    [up.ariaPressed, down.ariaPressed] = [good, !good];
    toast(good ? "Thank you." : "Thank you. A reviewer will look at it.");
  }
  const askWhy = () =>
    dialog("What was wrong?", (close) => {
      const why = h("textarea", { rows: 3, dir: "auto" });
      const send = () => judge(false, why.value.trim() || undefined).then(close);
      return form(
        send,
        field("Tell the reviewers, if you like", why),
        h("div.actions", h("button.primary", "Send feedback")),
      );
    });
  const up = iconButton("good", "Good answer", () => judge(true));
  const down = iconButton("bad", "Bad answer", askWhy);
  return h("span.thumbs", up, down);
}
