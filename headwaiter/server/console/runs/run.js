/** One run, at `#/runs/ID`: what it was asked, where its time went, and every step. */

import { kindOf } from "../inbox/kinds.js";
import { get, isAtLeast, team } from "../session.js";
import { Story } from "../story.js";
import { fill, h, keyed, throttled } from "../ui/dom.js";
import { brief, duration, money, number, percent } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { bindKeys, walking } from "../ui/keys.js";
import { backTo, follow, heading, link, Page } from "../ui/page.js";
import { askFirst, button, code, facts, load, prose, section, status, toast } from "../ui/parts.js";
import { ago } from "../ui/time.js";
import { caseButton } from "./case.js";
import { Timeline } from "./timeline.js";
import { waterfall } from "./waterfall.js";

export class RunPage extends Page {
  open({ id }) {
    const body = h("div.stack.roomy");
    fill(this, h("div.sheet", backTo(link("runs"), "Runs"), body));
    load(body, () => this.#read(id));
    bindKeys(
      [
        ["/", "Search the steps", () => this.querySelector("input")?.focus()],
        ...walking(this, ".steps summary", "step"),
      ],
      this.signal,
    );
  }

  async #read(id) {
    const [run, tracing, story] = await Promise.all([
      get(`v1/runs/${id}`),
      isAtLeast("reviewer") && get("v1/tracing"),
      storyOf(id),
    ]);
    const [top, chart, timeline] = [h("div"), h("div"), new Timeline(run, story)];
    const showTop = keyed(top, (run) => overview(run, tracing.url, story));
    const draw = () => {
      fill(
        chart,
        waterfall(story, (seq) => timeline.reveal(seq)),
      );
      timeline.update();
    };
    const failed = (error) => this.signal.aborted || toast(error.message, "bad");
    const [redraw, reread] = [
      throttled(draw, 250),
      throttled(() => team.get(run.id).then((run) => showTop([run]), failed), 1000),
    ];
    showTop([run]);
    draw();
    if (!run.finished_at && !this.signal.aborted) {
      if (story.ended) reread();
      follow(team.subscribe(run.id, story.events.at(-1).seq), this.signal, (event) => {
        if (!event.seq) return;
        story.add(event);
        redraw();
        reread();
      }).catch(failed);
    }
    return [top, chart, timeline];
  }
}

async function storyOf(id) {
  const story = new Story();
  for (let after = 0; after !== null;) {
    const page = await get(`v1/runs/${id}/events`, { after });
    for (const event of page.data) story.add(event);
    after = page.next;
  }
  return story;
}

function overview(run, traceUrl, story) {
  const { usage } = run;
  const trace = traceUrl?.replace("{trace_id}", run.trace_id);
  const cancel = () =>
    askFirst(
      "Cancel this run?",
      h("p", "All of its tasks stop, and writes that were already made stay."),
      "Cancel the run",
      () => team.cancel(run.id),
      "danger",
    );
  return h(
    "div.stack.roomy",
    heading(
      brief(run.goal),
      trace && h("a.button", { href: trace, target: "_blank" }, icon("outside"), "Trace"),
      run.kind === "job"
        ? h("a.button", { href: link("jobs", run.id) }, "Open the job")
        : isAtLeast("reviewer") && caseButton(run.id),
      !run.finished_at && button("Cancel", cancel),
    ),
    h(
      "div.card.flush.overview",
      facts([
        ["Status", status(run.status)],
        ["Started", ago(run.started_at)],
        ["Worked for", duration((story.finished ?? story.events.at(-1)).seen.clock)],
        ["Waited for", story.idle > 0 && duration(story.idle)],
        ["Model calls", number(usage.model_calls)],
        ["Tokens", number(usage.input_tokens + usage.output_tokens)],
        ["Cost", `${usage.estimated && usage.cost_usd ? "about " : ""}${money(usage.cost_usd)}`],
        ["Confidence", run.confidence !== null && percent(run.confidence)],
      ]),
      facts([
        ["User", run.user && h("a", { href: link("runs", null, { user: run.user }) }, run.user)],
        [
          "Thread",
          run.thread &&
            h("a", { href: link("runs", null, { thread: run.thread, user: run.user }) }, run.thread),
        ],
        ["Forked from", run.parent && h("a", { href: link("runs", run.parent) }, run.parent)],
        ["Run", h("code", run.id)],
        ["Trace", !trace && h("code", run.trace_id)],
        ["Version", h("code", run.version)],
      ]),
    ),
    run.error && h("p.note.bad", run.error),
    run.inbox.map(waitingOn),
    run.finished_at && run.answer && section("Answer", h("div.card", prose(run.answer))),
    run.kind === "goal" && run.output !== null && section("Output", code(run.output)),
  );
}

function waitingOn(item) {
  const forUser = item.approver === "user";
  return h(
    "p.note.warn.line",
    h(
      "span",
      h("strong", forUser ? "The user is to confirm" : kindOf(item).title),
      ": ",
      brief(item.summary),
    ),
    !forUser && h("a.button", { href: link("inbox", item.id) }, "Decide"),
  );
}

customElements.define("hw-run", RunPage);
