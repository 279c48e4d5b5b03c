/** Jobs: label a table, and see the jobs so far. */

import { get } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { money, number } from "../ui/format.js";
import { bindKeys, walking } from "../ui/keys.js";
import { Listing, listView } from "../ui/listing.js";
import { heading, link, Page } from "../ui/page.js";
import { status } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { ago } from "../ui/time.js";
import { uploadForm } from "./upload.js";

const REFRESH_MS = 4000;
const COLUMNS = ["File", "Status", "Rows", "Doubtful", "Cost", "Started"];

export class JobsPage extends Page {
  open() {
    const listing = new Listing((page) => get("v1/jobs", page));
    const none = empty(
      "jobs",
      "No jobs yet",
      "A job gives each row of a table a label, and writes a report on what it found.",
    );

    fill(
      this,
      h(
        "div.sheet",
        heading("Jobs"),
        uploadForm(),
        h("div.card.flush.table", listView(listing, { row, none, columns: COLUMNS })),
      ),
    );
    this.every(REFRESH_MS, () => listing.refresh());
    bindKeys(walking(this, ".rows a", "job"), this.signal);
  }
}

function row(job) {
  return h(
    "li",
    h(
      "a",
      { href: link("jobs", job.id) },
      h("div.first", h("span.clip", job.name), h("span.soft.small.clip", job.model ?? "No language model")),
      status(job.status),
      h("span.figure", number(job.rows), h("span.unseen", " rows")),
      h("span.figure", number(job.needs_review), h("span.unseen", " doubtful")),
      h("span.figure", money(job.usage.cost_usd)),
      h("span.when", ago(job.started_at)),
    ),
  );
}

customElements.define("hw-jobs", JobsPage);
