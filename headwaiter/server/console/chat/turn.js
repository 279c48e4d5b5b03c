/** One run in a conversation: the goal, the team at work, what it asks, and its answer. */

import { ACTIONS } from "../inbox/kinds.js";
import { isAtLeast, team } from "../session.js";
import { Story } from "../story.js";
import { button } from "../ui/controls.js";
import { fill, h, keyed, throttled } from "../ui/dom.js";
import { brief, duration } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { follow, link } from "../ui/page.js";
import { prose } from "../ui/parts.js";
import { confirmation } from "./confirmation.js";
import { taskCard, taskFacts } from "./tasks.js";
import { thumbs } from "./thumbs.js";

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
      ending ? h("span", ending) : [thumbs(story.finished), h("span", duration(story.worked))],
      timeline,
    );
  }
}

const said = (text) => h("div.said", prose(text));

function waitingFor(item) {
  const { closed } = item;
  if (item.approver === "user")
    return h("div.between", confirmation(item), closed?.text && said(closed.text));
  const outcome = closed?.action ? `${ACTIONS[closed.action].done} by ${closed.by}` : "No longer needed";
  return h(
    `p.referral.${closed ? "soft" : "open"}`,
    icon("person"),
    h("span.clip", h("strong", closed ? outcome : "Waiting for a reviewer"), " · ", brief(item.summary)),
    !closed && h("a", { href: link("inbox", item.id) }, "Decide"),
  );
}

customElements.define("hw-turn", Turn);
