/** The top of a run's page: its goal, its figures, what it waits for and its answer. */

import { kindOf } from "../inbox/kinds.js";
import { isAtLeast, team } from "../session.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { brief, duration, money, number, percent } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { heading, link } from "../ui/page.js";
import { code, facts, prose, section, status } from "../ui/parts.js";
import { ago } from "../ui/time.js";
import { askToCancel } from "./cancel.js";
import { caseButton } from "./case.js";

export function overview(run, traceUrl, story) {
  const trace = traceUrl?.replace("{trace_id}", run.trace_id);
  return h(
    "div.stack.roomy",
    heading(brief(run.goal), actions(run, trace)),
    h("div.card.flush.overview", figures(run, story), names(run, trace)),
    run.error && h("p.note.bad", run.error),
    run.inbox.map(waitingOn),
    run.finished_at && run.answer && section("Answer", h("div.card", prose(run.answer))),
    run.kind === "goal" && run.output !== null && section("Output", code(run.output)),
  );
}

const actions = ({ id, kind, finished_at }, trace) => [
  trace && h("a.button", { href: trace, target: "_blank" }, icon("outside"), "Trace"),
  kind === "job" && h("a.button", { href: link("jobs", id) }, "Open the job"),
  kind === "goal" && isAtLeast("reviewer") && caseButton(id),
  !finished_at && button("Cancel", () => askToCancel(() => team.cancel(id))),
];

function figures(run, story) {
  const { usage } = run;
  return facts([
    ["Status", status(run.status)],
    ["Started", ago(run.started_at)],
    ["Worked for", duration(story.worked)],
    ["Waited for", story.idle > 0 && duration(story.idle)],
    ["Model calls", number(usage.model_calls)],
    ["Tokens", number(usage.input_tokens + usage.output_tokens)],
    ["Cost", `${usage.estimated && usage.cost_usd ? "about " : ""}${money(usage.cost_usd)}`],
    ["Confidence", run.confidence !== null && percent(run.confidence)],
  ]);
}

function names({ id, user, thread, parent, trace_id, version }, trace) {
  return facts([
    ["User", user && h("a", { href: link("runs", null, { user }) }, user)],
    ["Thread", thread && h("a", { href: link("runs", null, { thread, user }) }, thread)],
    ["Forked from", parent && h("a", { href: link("runs", parent) }, parent)],
    ["Run", h("code", id)],
    ["Trace", !trace && h("code", trace_id)],
    ["Version", h("code", version)],
  ]);
}

function waitingOn(item) {
  const forUser = item.approver === "user";
  const title = h("strong", forUser ? "The user is to confirm" : kindOf(item).title);
  const decide = !forUser && h("a.button", { href: link("inbox", item.id) }, "Decide");
  return h("p.note.warn.line", h("span", title, ": ", brief(item.summary)), decide);
}
