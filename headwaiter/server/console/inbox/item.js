/** One item in full: why it is here, the evidence, and what can be done about it. */

import { caseButton } from "../runs/case.js";
import { h } from "../ui/dom.js";
import { link } from "../ui/page.js";
import { badge, section } from "../ui/parts.js";
import { load } from "../ui/states.js";
import { ago, countdown } from "../ui/time.js";
import { argumentsEditor } from "./arguments.js";
import { decision } from "./decision.js";
import { detailSections, otherDetails, request, toolResults } from "./evidence.js";
import { kindOf } from "./kinds.js";

const LONG_SUMMARY = 160;

export function itemView(item, decide, signal) {
  const { details } = item;
  const editor = details.arguments && argumentsEditor(item);
  const call = editor && h("div.card.arguments", h("code.tool", details.tool), editor.element);
  const [asked, results] = [h("div"), h("div")];
  load(asked, () => request(item, signal));
  load(results, () => toolResults(item));
  const column = h(
    "div.column",
    header(item),
    asked,
    call && section(details.write ? "The write" : "The call", call),
    detailSections(details),
    results,
    otherDetails(details),
    h("div.actions", links(item)),
  );
  return [h("article.scroll", { tabindex: 0 }, column), decision(item, editor, decide)];
}

function header(item) {
  const { title, tone, why } = kindOf(item);
  const times = [
    h("span", "Opened ", ago(item.opened_at)),
    item.retry_at && h("span", "Tries again in ", countdown(item.retry_at)),
    item.expires_at && h("span.warn", "The run fails in ", countdown(item.expires_at)),
  ];
  return h(
    "header",
    h("div.meta", badge(title, tone), times),
    h(item.summary.length > LONG_SUMMARY ? "h2.long" : "h2", { dir: "auto" }, item.summary),
    h("p.soft", why),
  );
}

function links({ run_id, task_id, details }) {
  const isJob = details.reason === "job" || task_id?.startsWith("@job");
  if (isJob) return h("a.button", { href: link("jobs", run_id) }, "Open the job");
  return [h("a.button", { href: link("runs", run_id) }, "Open the run"), caseButton(run_id)];
}
