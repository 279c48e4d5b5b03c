/** One item in full: why it is here, the evidence, and what can be done about it. */

import { caseButton } from "../runs/case.js";
import { get } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { brief, percent, spell, words } from "../ui/format.js";
import { link } from "../ui/page.js";
import { badge, code, confidence, facts, load, prose, section } from "../ui/parts.js";
import { ago, countdown } from "../ui/time.js";
import { argumentsEditor } from "./arguments.js";
import { decision } from "./decision.js";
import { kindOf } from "./kinds.js";
import { onNews } from "./queue.js";

const LATEST_RESULTS = 6;
const LONG_SUMMARY = 160;
const quotes = (texts) => texts.map((text) => h("blockquote", prose(text)));

/** The details that get a section, in order. The others that are not for machines are listed as facts. */
const SECTIONS = {
  answer: [
    "The team's answer",
    (answer, { confidence: sure, threshold }) => [
      h("div.card", prose(answer)),
      sure !== undefined &&
        h("p.soft", confidence(sure), threshold <= 1 && `, where ${percent(threshold)} is needed`),
    ],
  ],
  text: ["Text", (text) => quotes([text])],
  evidence: ["Evidence that it quoted", quotes],
  problems: ["Objections", quotes],
  reasons: [
    "Why it was handed back",
    (reasons) => quotes(reasons.map((reason) => Object.values(reason).join(": "))),
  ],
  earlier: [
    "An earlier write like it",
    ({ tool, arguments: given, outcome, run_id }) =>
      h(
        "p.note.warn",
        h("code", `${tool}(${spell(given)})`),
        ` Outcome: ${outcome}. `,
        h("a", { href: link("runs", run_id) }, "See its run"),
      ),
  ],
};
const SHOWN_ELSEWHERE = [
  "goal",
  "messages",
  "tool",
  "arguments",
  "schema",
  "write",
  "then_ask_user",
  "owners",
  "confidence",
  "threshold",
];

export function itemView(item, decide, signal) {
  const { details } = item;
  const { title, tone, why } = kindOf(item);
  const isJob = details.reason === "job";
  const editor = details.arguments && argumentsEditor(item);
  const given = (name) => details[name]?.length !== 0 && (details[name] ?? null) !== null;
  const rest = Object.keys(details).filter(
    (name) => given(name) && !(name in SECTIONS) && !SHOWN_ELSEWHERE.includes(name),
  );
  const [asked, seen] = [h("div"), h("div")];
  load(asked, () => request(item, signal));
  if (!isJob) load(seen, () => results(item));
  return [
    h(
      "article.scroll",
      { tabindex: 0 },
      h(
        "div.column",
        h(
          "header",
          h(
            "div.meta",
            badge(title, tone),
            h("span", "Opened ", ago(item.opened_at)),
            item.retry_at && h("span", "Tries again in ", countdown(item.retry_at)),
            item.expires_at && h("span.warn", "The run fails in ", countdown(item.expires_at)),
          ),
          h(item.summary.length > LONG_SUMMARY ? "h2.long" : "h2", { dir: "auto" }, item.summary),
          h("p.soft", why),
        ),
        asked,
        editor &&
          section(
            details.write ? "The write" : "The call",
            h("div.card.arguments", h("code.tool", details.tool), editor.element),
          ),
        Object.entries(SECTIONS).map(
          ([name, [heading, show]]) => given(name) && section(heading, show(details[name], details)),
        ),
        seen,
        facts(rest.map((name) => [words(name), brief(details[name])])),
        h(
          "div.actions",
          isJob
            ? h("a.button", { href: link("jobs", item.run_id) }, "Review the rows")
            : [h("a.button", { href: link("runs", item.run_id) }, "Open the run"), caseButton(item.run_id)],
        ),
      ),
    ),
    decision(item, editor, decide),
  ];
}

/** What the user asked, and whatever they add while the item waits. */
async function request(item, signal) {
  const run = await get(`v1/runs/${item.run_id}`);
  if (run.kind === "job") return null;
  const added = h("div.stack", quotes(item.details.messages ?? []));
  onNews(
    (event) => event.item?.id === item.id && fill(added, quotes(event.item.details.messages ?? [])),
    signal,
  );
  return section(run.user ? `${run.user} asked` : "The user asked", quotes([run.goal]), added);
}

/** What the run's tools returned: what the team itself had to go on. */
async function results(item) {
  const { data, next } = await get(`v1/runs/${item.run_id}/events`);
  const given = new Map(
    data.filter(({ type }) => type === "tool.started").map((event) => [event.call_id, event.arguments]),
  );
  const calls = data.filter(({ type }) => type === "tool.finished");
  const call = ({ tool, call_id, outcome, result }) =>
    h(
      "details.result",
      h(
        "summary",
        h("code", tool),
        h("span.soft.clip", spell(given.get(call_id))),
        outcome !== "ok" && badge(outcome, "warn"),
      ),
      code(result),
    );
  const partial =
    (next || calls.length > LATEST_RESULTS) && h("p.soft.small", "The run's timeline has the rest.");
  return (
    calls.length > 0 &&
    section("What the tools returned", h("div.card.flush", calls.slice(-LATEST_RESULTS).map(call)), partial)
  );
}
