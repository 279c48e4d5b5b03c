/** Turns a run into a case for `headwaiter eval`. */

import { get } from "../session.js";
import { button } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { h, save } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { code } from "../ui/parts.js";
import { toast } from "../ui/toast.js";

export const caseButton = (runId) => button([icon("flask"), "Make an eval case"], () => offer(runId));

async function offer(runId) {
  const { yaml } = await get(`v1/runs/${runId}/case`);
  const copy = () => navigator.clipboard.writeText(yaml).then(() => toast("Copied."));
  dialog("Eval case", () => [
    h(
      "p",
      "Check what it expects, add it to your ",
      h("code", "cases.yaml"),
      ", and run ",
      h("code", "headwaiter eval"),
      ".",
    ),
    code(yaml),
    h(
      "div.actions",
      button([icon("download"), "Download"], () => save(`${runId}.yaml`, new Blob([yaml]))),
      // There is no clipboard on a page served over plain HTTP from another machine.
      navigator.clipboard && button([icon("copy"), "Copy"], copy, "primary"),
    ),
  ]);
}
