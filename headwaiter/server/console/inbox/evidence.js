/** What a reviewer has to go on: the user's words, an item's details, and what the run's tools returned. */

import { get } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { brief, percent, spell, spellCall, words } from "../ui/format.js";
import { link } from "../ui/page.js";
import { badge, code, confidence, facts, prose, section } from "../ui/parts.js";
import { onNews } from "./queue.js";

const LATEST_RESULTS = 6;
/** The details that get a section, in order. */
const SECTIONS = {
  answer: ["The team's answer", teamsAnswer],
  output: ["Its output", code],
  text: ["Text", (text) => quotes([text])],
  evidence: ["Evidence that it quoted", quotes],
  problems: ["Objections", quotes],
  reasons: ["Why it was handed back", (all) => quotes(all.map((one) => `${one.owner}: ${one.reason}`))],
  earlier: ["An earlier write like it", earlierWrite],
};
const SHOWN_ELSEWHERE = [
  ...["goal", "messages", "confidence", "threshold", "owners"],
  ...["tool", "arguments", "schema", "write", "then_ask_user"],
  ...Object.keys(SECTIONS),
];

const isGiven = (value) => (value ?? null) !== null && value.length !== 0;

function quotes(texts = []) {
  return texts.map((text) => h("blockquote", prose(text)));
}

/** The goal, and whatever the user adds while the item waits. */
export async function request(item, signal) {
  const { kind, goal, thread, user } = await get(`v1/runs/${item.run_id}`);
  if (kind === "job") return null;
  const added = h("div.stack", quotes(item.details.messages));
  // Only an item that is read afresh has the later goals of its thread.
  const readAgain = () =>
    get(`v1/inbox/${item.id}`).then(({ details }) => fill(added, quotes(details.messages)), console.warn);
  onNews((news) => (news.type === "inbox.listed" || news.item?.id === item.id) && readAgain(), signal);
  if (thread) await readAgain();
  const rest = h("a.small", { href: link("runs", null, { thread, user }) }, "The rest of this conversation");
  return section(`${user ?? "The user"} asked`, quotes([goal]), added, thread && rest);
}

export function detailSections(details) {
  const given = Object.entries(SECTIONS).filter(([name]) => isGiven(details[name]));
  return given.map(([name, [title, show]]) => section(title, show(details[name], details)));
}

/** Whatever else an item carries, so that a new detail is never hidden. */
export function otherDetails(details) {
  const others = Object.keys(details).filter((name) => !SHOWN_ELSEWHERE.includes(name));
  return facts(others.map((name) => [words(name), isGiven(details[name]) && brief(details[name])]));
}

function teamsAnswer(answer, { confidence: sure, threshold }) {
  const needed = threshold <= 1 && `, where ${percent(threshold)} is needed`;
  return [h("div.card", prose(answer)), isGiven(sure) && h("p.soft", confidence(sure), needed)];
}

function earlierWrite(write) {
  const run = h("a", { href: link("runs", write.run_id) }, "See its run");
  return h("p.note.warn", h("code", spellCall(write)), ` Outcome: ${write.outcome}. `, run);
}

export async function toolResults(item) {
  const { data, next } = await get(`v1/runs/${item.run_id}/events`);
  const ended = data.filter(({ type }) => type === "tool.finished");
  if (!ended.length) return null;
  const start = (end) => data.find(({ type, call_id }) => type === "tool.started" && call_id === end.call_id);
  const latest = ended.slice(-LATEST_RESULTS).map((end) => toolResult(end, start(end)?.arguments));
  const more =
    (next || ended.length > latest.length) && h("p.soft.small", "The run's timeline has the rest.");
  return section("What the tools returned", h("div.card.flush", latest), more);
}

function toolResult({ tool, outcome, result }, given) {
  const trouble = outcome !== "ok" && badge(outcome, "warn");
  const summary = h("summary", h("code", tool), h("span.soft.clip", spell(given)), trouble);
  return h("details.result", summary, code(result));
}
