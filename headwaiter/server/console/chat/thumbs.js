/** The user's verdict on an answer. */

import { get, team } from "../session.js";
import { field, form, iconButton } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";

export function thumbs({ run_id: runId, seq: finishedAt }) {
  const press = (good) => ([up.ariaPressed, down.ariaPressed] = [good, !good]);
  async function judge(good, text) {
    await team.feedback(runId, good, text);
    press(good);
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
  // A run's stream ends when the run does, so it never brings a verdict that was given earlier.
  get(`v1/runs/${runId}/events`, { after: finishedAt }).then(({ data }) => {
    const given = data.findLast((event) => event.type === "feedback");
    if (given && up.ariaPressed === null) press(given.good);
  }, console.warn);
  return h("span.thumbs", up, down);
}
