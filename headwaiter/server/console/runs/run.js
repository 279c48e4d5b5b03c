/** One run, at `#/runs/ID`: what it was asked, where its time went, and every step. */

import { get, isAtLeast, team } from "../session.js";
import { Story } from "../story.js";
import { fill, h, keyed, throttled } from "../ui/dom.js";
import { bindKeys, walking } from "../ui/keys.js";
import { backTo, follow, link, Page } from "../ui/page.js";
import { load } from "../ui/states.js";
import { overview } from "./overview.js";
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
    const [story, tracing] = await Promise.all([storyOf(id), isAtLeast("reviewer") && get("v1/tracing")]);
    // After the story: only later events bring the run up to date, so it must not be the older of the two.
    const run = await get(`v1/runs/${id}`);
    const [top, chart, timeline] = [h("div"), h("div"), new Timeline(run, story)];
    const showTop = keyed(top, (run) => overview(run, tracing.url, story));
    const reveal = (seq) => timeline.reveal(seq);
    const draw = () => {
      fill(chart, waterfall(story, reveal));
      timeline.update();
    };
    const redraw = throttled(draw, 250);
    const reread = throttled(() => team.get(run.id).then((run) => showTop([run]), this.failed), 1000);
    showTop([run]);
    draw();
    if (!story.ended && !this.signal.aborted) {
      follow(team.subscribe(run.id, story.events.at(-1).seq), this.signal, (event) => {
        if (!event.seq) return;
        story.add(event);
        redraw();
        reread();
      }).catch(this.failed);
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

customElements.define("hw-run", RunPage);
