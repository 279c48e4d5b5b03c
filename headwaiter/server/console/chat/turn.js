/** One run in a conversation: the goal, the team at work, what it asks, and its answer. */

import { ACTIONS, kindOf } from "../inbox/kinds.js";
import { isAtLeast, me, team } from "../session.js";
import { Story } from "../story.js";
import { button, field, form, iconButton } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { fill, h, keyed, throttled } from "../ui/dom.js";
import { asText, duration, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { follow, link } from "../ui/page.js";
import { facts, prose } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { taskCard, taskFacts } from "./tasks.js";

const STAGES = { guard: "Checking", plan: "Planning", write_up: "Writing the answer", review: "Reviewing" };

export class Turn extends HTMLElement {
  #story = new Story();
  #goal = h("div");
  #tasks = h("ul.tasks", { "aria-label": "Tasks" });
  #between = h("div.between");
  #answer = h("p.prose.answer", { dir: "auto", "aria-live": "polite" });
  #foot = h("div");
  #showGoal = keyed(this.#goal, said, String);
  #showTasks = keyed(this.#tasks, taskCard);
  #showBetween = keyed(this.#between, (part) => (part.kind ? waitingFor(part) : said(part.text)));
  #showFoot = keyed(this.#foot, (state) => this.#footer(state));

  constructor(stream, signal) {
    super();
    this.runId = stream.id;
    fill(this, this.#goal, this.#tasks, this.#between, this.#answer, this.#foot);
    const render = throttled(() => this.#render(stream.text), 50);
    follow(stream, signal, (event) => {
      if (event.seq) this.#story.add(event);
      render();
    }).catch((error) => this.append(h("p.note.bad", { role: "alert" }, error.message)));
  }

  #render(written) {
    const story = this.#story;
    const text = written || (story.status === "waiting" && !this.#confirmation ? story.meanwhile : "");
    const stage = [...story.tasks.values()].find((task) => task.stage && task.status === "running")?.stage;
    this.#showGoal(story.events.slice(0, 1).map((started) => started.goal));
    this.#showTasks(story.work.map((task) => taskFacts(story, task)));
    this.#showBetween(this.#exchanges());
    this.#showFoot([{ status: story.status, stage }]);
    // A screen reader waits for the whole answer.
    this.#answer.ariaBusy = story.busy;
    if (text !== this.#answer.textContent) fill(this.#answer, text);
  }

  /** Whether the user's next words belong to this run. */
  get listens() {
    return this.#story.busy || Boolean(this.#confirmation);
  }

  get #confirmation() {
    return this.#story.open.find((item) => item.approver === "user");
  }

  /** What passed between the goal and the answer, in order. */
  #exchanges() {
    return this.#story.events.flatMap((event) => {
      if (event.type === "user.sent") return [{ seq: event.seq, text: event.text }];
      return event.type === "inbox.opened" && event.item.kind !== "audit"
        ? [this.#story.items.get(event.item.id)]
        : [];
    });
  }

  #footer({ status, stage }) {
    const story = this.#story;
    const timeline = isAtLeast("client") && h("a", { href: link("runs", this.runId) }, "Timeline");
    const stop = button("Stop", () => team.cancel(this.runId), "quiet");
    if (story.busy)
      return h(
        "footer",
        h("span.status.live", STAGES[stage] ?? (status === "queued" ? "Starting" : "Working")),
        stop,
      );
    if (!story.ended) return h("footer", stop, timeline);
    const ending = { cancelled: "Stopped", failed: `Failed: ${story.finished.error ?? "an internal error"}` }[
      status
    ];
    return h(
      "footer",
      ending ? h("span", ending) : [thumbs(this.runId), h("span", duration(story.worked))],
      timeline,
    );
  }
}

const said = (text) => h("div.said", prose(text));

function waitingFor(item) {
  if (item.approver === "user") return confirmation(item);
  const { closed } = item;
  const outcome = closed?.action
    ? `${ACTIONS[closed.action].done.toLowerCase()} by ${closed.by}`
    : "no longer needed";
  return h(
    `p.referral.${closed ? "soft" : "open"}`,
    icon("person"),
    h("span", `${kindOf(item).title}: `, closed ? outcome : "waiting for a reviewer"),
    !closed && h("a", { href: link("inbox", item.id) }, "Decide"),
  );
}

function confirmation(item) {
  const { closed, details } = item;
  // A reviewer's key may not decide a confirmation, but in its own conversation it can reply to one.
  const decide = (action, reply) => () =>
    me.role === "reviewer" ? team.send(item.run_id, reply) : team.resolve(item.id, action);
  const outcome =
    { approve: "You confirmed this.", reject: "You declined this." }[closed?.action] ??
    "This was not needed.";
  return h(
    "div.between",
    h(
      `section.card.confirmation.${closed ? "closed" : "open"}`,
      { "aria-label": "Confirmation" },
      h("strong", closed ? outcome : "Please confirm"),
      prose(item.summary),
      !closed &&
        facts(Object.entries(details.arguments ?? {}).map(([name, value]) => [words(name), asText(value)])),
      !closed &&
        h(
          "div.actions",
          button("Confirm", decide("approve", "yes"), "primary"),
          button("Decline", decide("reject", "no")),
        ),
    ),
    closed?.text && said(closed.text),
  );
}

function thumbs(runId) {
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

customElements.define("hw-turn", Turn);
