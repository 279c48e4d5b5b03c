/** How each type of event reads in a timeline. */

import { ACTIONS, kindOf } from "../inbox/kinds.js";
import { count, duration, money, percent, spell, spellCall, words } from "../ui/format.js";

const MESSAGES = {
  dispatch: ({ receiver, intent, payload }) => ({
    title: `${intent === "resume" ? "Resumed" : "Sent to"} ${receiver}`,
    text: payload.instruction,
  }),
  result: ({ payload }) => ({
    title: payload.status === "done" ? "Result" : words(payload.status),
    text: payload.answer,
    aside: `${percent(payload.confidence)} confident`,
  }),
  status: () => ({ title: "Waits for a person", minor: true }),
  error: ({ payload }) => ({ title: "Escalated", text: payload.summary, tone: "warn" }),
};

const asked = ({ text, calls }) => calls.map((call) => call.name).join(", ") || text;
const took = (event, started) =>
  started && started !== event && duration(event.seen.clock - started.seen.clock);

/**
 * Each gives a `title`, and perhaps `picture`, `text`, `aside` and a `tone` of "warn" or "bad" that makes it
 * a problem. A `minor` one is listed only among all events. `started` is the event that began this one's call.
 */
const STEPS = {
  "run.started": ({ goal }) => ({ picture: "chat", title: "Goal", text: goal }),
  "run.claimed": ({ version }) => ({
    title: "Taken up by a process",
    text: `Version ${version}`,
    minor: true,
  }),
  "run.forked": ({ writes }) => ({
    picture: "fork",
    title: "Forked here",
    text: `The parent made ${count(writes.length, "write")}. ${writes.map(spellCall).join(", ")}`,
    tone: writes.length ? "warn" : null,
  }),
  "run.waiting": ({ answer }) => ({ picture: "clock", title: "Waiting for a person", text: answer }),
  "run.stopped": ({ by, reason }) => ({
    picture: "close",
    title: by ? `Stopped by ${by}` : "Stopped",
    text: reason,
    tone: "warn",
  }),
  "run.finished": ({ status, answer, error }) => ({
    picture: status === "done" ? "check" : "close",
    title: words(status),
    text: error ?? answer,
    tone: { done: "good", failed: "bad" }[status],
  }),
  "user.sent": ({ text }) => ({ picture: "chat", title: "The user added", text }),
  feedback: ({ good, text }) => ({
    picture: good ? "good" : "bad",
    title: good ? "Thumbs-up" : "Thumbs-down",
    text,
    tone: good ? "good" : "warn",
  }),
  "memory.recalled": ({ memories }) => ({
    title: `Recalled ${count(memories.length, "earlier run")}`,
    minor: !memories.length,
  }),
  "stage.started": ({ stage }) => ({ title: `Began the ${stage.replace("_", "-")} stage`, minor: true }),
  "plan.made": ({ route, tasks, reply }) => ({
    picture: "runs",
    title: tasks.length ? `Planned ${count(tasks.length, "task")}` : "Replied",
    text: reply ?? tasks.map((task) => task.owner).join(", "),
    aside: `route: ${route}`,
  }),
  message: ({ message }) => ({ picture: "message", ...MESSAGES[message.type](message) }),
  "task.accepted": () => ({ picture: "check", title: "Result accepted", minor: true }),
  "task.moved": ({ owner }) => ({
    picture: "message",
    title: `Handed to ${owner ?? "the planner"}`,
    tone: "warn",
  }),
  "model.started": ({ model }) => ({ picture: "model", title: `Asked ${model}`, minor: true }),
  "model.finished": (event, started) => ({
    picture: "model",
    title: `${started?.model ?? "The model"} ${event.reply.calls.length ? "chose" : "wrote"}`,
    text: asked(event.reply),
    aside: [
      count(event.charge.input_tokens + event.charge.output_tokens, "token"),
      event.charge.cost_usd !== null && money(event.charge.cost_usd),
      took(event, started),
    ]
      .filter(Boolean)
      .join(" · "),
  }),
  "model.failed": (event, started) => ({
    picture: "warning",
    title: `${started?.model ?? "The model"} failed`,
    text: event.detail,
    aside: took(event, started),
    tone: "bad",
  }),
  "local.decided": ({ reply }) => ({
    picture: "model",
    title: "The local classifier chose",
    text: asked(reply),
  }),
  "tool.started": ({ tool, write, arguments: given }) => ({
    picture: write ? "write" : "tool",
    title: `Called ${tool}`,
    text: spell(given),
    aside: write && "write",
  }),
  "tool.finished": (event, started) => ({
    picture: started?.write ? "write" : "tool",
    title: event.outcome === "ok" ? `${event.tool} returned` : `${event.tool}: ${event.outcome}`,
    text: event.result,
    aside: took(event, started),
    tone: { error: "bad", unknown: "bad", rejected: "warn" }[event.outcome],
  }),
  "brake.fired": ({ brake, why }) => ({
    picture: "warning",
    title: `Brake: ${brake.replaceAll("_", " ")}`,
    text: why,
    tone: "warn",
  }),
  "budget.warning": ({ why }) => ({ picture: "warning", title: "Budget warning", text: why, tone: "warn" }),
  "context.folded": ({ why }) => ({ title: "Context folded", text: why }),
  "answer.drafted": ({ text }) => ({ picture: "write", title: "Answer drafted", text, minor: true }),
  "answer.reviewed": ({ problems }) => ({
    picture: "check",
    title: problems.length ? "The review objected" : "The review passed",
    text: problems.join(" "),
    tone: problems.length ? "warn" : null,
  }),
  "inbox.opened": ({ item }) => ({
    picture: "inbox",
    title: kindOf(item).title,
    text: item.summary,
    tone: item.kind === "audit" ? null : "warn",
  }),
  "inbox.resolved": ({ action, by, text, owner, arguments: edited }) => ({
    picture: "person",
    title: `${ACTIONS[action].done} by ${by}`,
    text: text ?? owner ?? (edited && `With edits: ${spell(edited)}`),
  }),
  "job.progressed": ({ progress }) => ({ picture: "jobs", title: "Progress", text: spell(progress) }),
};

export function describe(event, story) {
  const started = story.starts.get(event);
  return {
    picture: "dot",
    ...(STEPS[event.type]?.(event, started) ?? { title: words(event.type), minor: true }),
  };
}
