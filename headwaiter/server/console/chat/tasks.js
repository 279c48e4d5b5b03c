/** The card of one task: who has it, its tools, and its deadline or its confidence. */

import { h } from "../ui/dom.js";
import { brief, spell } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { confidence, status } from "../ui/parts.js";
import { countdown } from "../ui/time.js";

const LATEST_CALLS = 5;
const OUTCOMES = { ok: ["check", "good"], empty: ["check", "soft"], running: ["clock", "live"] };

/** All that a card shows, so that it is drawn again only when that changes. */
export function taskFacts(story, task) {
  const calls = task.calls.filter(({ started }) => started.tool);
  return {
    id: task.id,
    owner: task.owner,
    instruction: brief(task.instruction ?? ""),
    state: story.statusOf(task),
    after: task.after.map((id) => story.tasks.get(id)?.owner).filter(Boolean),
    deadline: task.deadline,
    sure: task.result?.status === "done" ? task.result.confidence : null,
    earlier: calls.length - LATEST_CALLS,
    calls: calls
      .slice(-LATEST_CALLS)
      .map(({ started, finished }) => ({
        tool: started.tool,
        given: spell(started.arguments),
        outcome: finished?.outcome ?? (story.ended ? "stopped" : "running"),
      })),
  };
}

export function taskCard({ owner, instruction, state, after, deadline, sure, earlier, calls }) {
  return h(
    "li.card.task",
    h("div.line", h("strong.clip", owner), status(state)),
    instruction && h("p.instruction", { dir: "auto" }, instruction),
    h("ul.calls", earlier > 0 && h("li.soft", `${earlier} earlier`), calls.map(call)),
    h(
      "div.line.soft",
      state === "pending" && after.length > 0 && `After ${after.join(", ")}`,
      state === "running" && deadline && h("span", countdown(deadline), " left"),
      state !== "running" && sure !== null && confidence(sure),
    ),
  );
}

function call({ tool, given, outcome }) {
  const [picture, tone] = OUTCOMES[outcome] ?? ["warning", "warn"];
  return h(
    `li.${tone}`,
    { title: given },
    icon(picture),
    h("code.clip", tool),
    h(outcome === "ok" ? "span.unseen" : "span", outcome),
  );
}
