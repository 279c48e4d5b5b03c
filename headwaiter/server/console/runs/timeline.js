/** A run's events as a list. Only a stretch of it is drawn, so that a long run opens as fast as a short one. */

import { isAtLeast, post } from "../session.js";
import { button, searchBox, segments } from "../ui/controls.js";
import { askFirst } from "../ui/dialog.js";
import { fill, h, keyed, throttled } from "../ui/dom.js";
import { brief, count, duration, moment, number, spellCall } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { link } from "../ui/page.js";
import { code, prose } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { describe } from "./steps.js";

const STRETCH = 200;
const VIEWS = {
  Steps: (step) => !step.minor,
  Problems: (step) => step.tone === "warn" || step.tone === "bad",
  "All events": () => true,
};

export class Timeline extends HTMLElement {
  #run;
  #story;
  #steps = [];
  #view;
  #search;
  #from;
  #to;
  #filters = h("div.filters");
  #total = h("span.soft.small", { role: "status" });
  #before = button("Show earlier", () => this.#stretch(this.#from - STRETCH, this.#to), "quiet");
  #after = button("Show more", () => this.#stretch(this.#from, this.#to + STRETCH), "quiet");
  #none = empty("search", "Nothing here", "No event of this run matches.");
  #list = h("ol.steps");
  #show = keyed(
    this.#list,
    (step) => this.#row(step),
    (step) => step.event.seq,
  );

  constructor(run, story) {
    super();
    [this.#run, this.#story] = [run, story];
    fill(
      this,
      h("div.line", h("h2", "Timeline"), this.#total),
      this.#filters,
      h("div.card.flush", this.#before, this.#list, this.#none, this.#after),
    );
    this.#reset(isAtLeast("reviewer") ? "Steps" : "All events");
  }

  /** Takes in the events that the story has gained. */
  update() {
    for (const event of this.#story.events.slice(this.#steps.length)) {
      this.#steps.push({ event, ...event.seen, ...describe(event, this.#story) });
    }
    const matching = this.#matching();
    this.#show(matching.slice(this.#from, this.#to));
    this.#before.hidden = this.#from === 0;
    this.#after.hidden = this.#to >= matching.length;
    this.#none.hidden = matching.length > 0;
    fill(this.#total, `${number(matching.length)} of ${count(this.#steps.length, "event")}`);
  }

  reveal(seq) {
    const place = () => this.#matching().findIndex((step) => step.event.seq === seq);
    if (place() < 0) this.#reset("All events");
    const at = place();
    if (at < this.#from || at >= this.#to) this.#stretch(at - STRETCH / 2, at + STRETCH / 2);
    else this.update();
    const row = this.#list.children[at - this.#from].firstChild;
    row.open = true;
    row.firstChild.focus({ preventScroll: true });
    row.scrollIntoView({ block: "center" });
  }

  #reset(view) {
    [this.#view, this.#search, this.#from, this.#to] = [view, "", 0, STRETCH];
    const refilter = throttled(() => this.#stretch(0, STRETCH), 100);
    const views = Object.keys(VIEWS).map((name) => [name, name]);
    fill(
      this.#filters,
      searchBox("Search this run", "", (text) => refilter((this.#search = text.toLowerCase()))),
      segments("Show", views, view, (name) => refilter((this.#view = name))),
    );
  }

  #stretch(from, to) {
    [this.#from, this.#to] = [Math.max(0, from), to];
    this.update();
  }

  #matching() {
    const has = (step) =>
      (step.words ??= `${step.owner} ${step.title} ${JSON.stringify(step.event)}`.toLowerCase()).includes(
        this.#search,
      );
    return this.#steps.filter((step) => VIEWS[this.#view](step) && (!this.#search || has(step)));
  }

  #row(step) {
    const { event, owner, picture, title, text, aside, tone } = step;
    const summary = h(
      "summary",
      h("span.clock", duration(event.seen.clock)),
      h(`span.mark.${tone ?? "plain"}`, icon(picture)),
      h("span.owner.clip", owner),
      h("span.what.clip", h("strong", title), " ", h("span.soft", brief(text ?? ""))),
      h("span.aside", aside),
    );
    const details = h("details", summary);
    details.addEventListener("toggle", () => details.append(this.#body(step)), { once: true });
    return h("li", details);
  }

  #body({ event: { seen, ...event }, text }) {
    const end = this.#story.events.find(({ type }) => type === "run.stopped" || type === "run.finished");
    const canFork = isAtLeast("admin") && this.#run.kind === "goal" && event.seq < (end?.seq ?? Infinity);
    return h(
      "div.stack",
      typeof text === "string" && text && prose(text),
      code(event),
      h(
        "div.line",
        h("span.soft.small", `Event ${event.seq} · ${moment(new Date(event.at))}`),
        canFork && button([icon("fork"), "Fork from here"], () => this.#fork(event.seq)),
      ),
    );
  }

  #fork(at) {
    const written = [...this.#story.calls.values()].filter(({ started }) => started.write);
    const write = ({ started, finished }) =>
      h("li", h("code", spellCall(started)), ` · ${finished?.outcome ?? "under way"}`);
    const content = [
      h(
        "p",
        "A new run goes on from this event, under today's team. Its tools really run, and this run stays as it is.",
      ),
      written.length > 0 &&
        h(
          "div.note.warn",
          h("p", `This run has made ${count(written.length, "write")}. Repeating one needs approval.`),
          h("ul", written.map(write)),
        ),
    ];
    askFirst(`Fork from event ${at}?`, content, "Fork", async () => {
      location.hash = link("runs", (await post(`v1/runs/${this.#run.id}/fork`, { at })).id);
    });
  }
}

customElements.define("hw-timeline", Timeline);
