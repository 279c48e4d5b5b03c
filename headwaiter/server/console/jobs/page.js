/** Jobs: label a table, and see the jobs so far. */

import { get } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { money, number } from "../ui/format.js";
import { bindKeys, walking } from "../ui/keys.js";
import { Listing, listView, tableRow } from "../ui/listing.js";
import { heading, link, Page } from "../ui/page.js";
import { empty } from "../ui/states.js";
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
  const figures = [
    [number(job.rows), "rows"],
    [number(job.needs_review), "doubtful"],
    [money(job.usage.cost_usd)],
  ];
  return tableRow(link("jobs", job.id), job.name, job.model ?? "No language model", job, figures);
}

customElements.define("hw-jobs", JobsPage);
