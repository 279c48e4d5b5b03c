/** One job, at `#/jobs/ID`: its progress, and then its results. */

import { ask, get, isAtLeast, searchOf, team } from "../session.js";
import { button } from "../ui/controls.js";
import { askFirst } from "../ui/dialog.js";
import { fill, h, keyed, save, throttled } from "../ui/dom.js";
import { count, money, number } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { backTo, follow, heading, link, Page } from "../ui/page.js";
import { facts, status } from "../ui/parts.js";
import { load } from "../ui/states.js";
import { ago } from "../ui/time.js";
import { rowsView } from "./rows.js";

const STAGES = {
  reading: "Reading the table",
  proposing: "Proposing labels",
  learning: "Learning from the model",
  labelling: "Labelling",
  advising: "Writing advice",
  saving: "Saving",
};

export class JobPage extends Page {
  open({ id }) {
    const body = h("div.stack.roomy");
    fill(this, h("div.sheet", backTo(link("jobs"), "Jobs"), body));
    load(body, () => this.#read(id));
  }

  async #read(id) {
    const [top, results] = [h("div"), h("div")];
    const showTop = keyed(top, overview);
    const reread = throttled(() => read().catch(this.failed), 500);
    async function read() {
      const job = await get(`v1/jobs/${id}`);
      showTop([job]);
      if (job.status === "done" && !results.firstChild) fill(results, rowsView(job, reread));
      return job;
    }
    const job = await read();
    if (!job.finished_at && !this.signal.aborted)
      follow(team.subscribe(job.id), this.signal, reread).catch(this.failed);
    return [top, results];
  }
}

function overview(job) {
  const cancel = () =>
    askFirst(
      "Cancel this job?",
      h("p", "It stops where it is, and gives no results."),
      "Cancel the job",
      () => team.cancel(job.id),
      "danger",
    );
  return h(
    "div.stack.roomy",
    heading(job.name, job.status === "done" && downloads(job), !job.finished_at && button("Cancel", cancel)),
    h(
      "div.card.flush.overview",
      facts([
        ["Status", status(job.status)],
        ["Started", ago(job.started_at)],
        ["Rows", number(job.rows)],
        ["Doubtful", number(job.needs_review)],
        ["Model calls", number(job.usage.model_calls)],
        ["Cost", money(job.usage.cost_usd)],
        ["Estimate", !job.finished_at && job.model && money(job.estimate.cost_usd)],
        ["Budget", job.budget_usd > 0 && money(job.budget_usd)],
      ]),
      facts([
        ["Model", job.model ?? "None: a small local classifier"],
        ["Text column", job.text_column],
        ["Run", h("a", { href: link("runs", job.id) }, "Timeline")],
      ]),
    ),
    job.error && h("p.note.bad", job.error),
    job.status === "waiting" && paused(job),
    !job.finished_at && progress(job),
  );
}

function paused({ inbox: [item] }) {
  const decide = item && isAtLeast("reviewer") && h("a.button", { href: link("inbox", item.id) }, "Decide");
  return h(
    "p.note.warn.line",
    h("span", item?.summary ?? "The job is paused until a reviewer has looked at it."),
    decide,
  );
}

function progress({ stage, done, rows }) {
  const doing = STAGES[stage] ?? "Starting";
  return h(
    "div.card.stack",
    h("div.line", h("strong", doing), h("span.soft", `${number(done)} of ${count(rows, "row")}`)),
    h("progress", { max: rows, value: done, "aria-label": doing }),
  );
}

function downloads({ id, name }) {
  const stem = name.replace(/\.[^.]*$/, "");
  const download = (label, path, query, file) =>
    button([icon("download"), label], async () =>
      save(`${stem}.${file}`, await (await ask(`v1/jobs/${id}/${path}`, query)).blob()),
    );
  return [
    download("CSV", "output", { format: "csv" }, "labelled.csv"),
    download("XLSX", "output", { format: "xlsx" }, "labelled.xlsx"),
    download("Report", "report", {}, "report.html"),
    // With an opener, the new tab starts with a copy of this one's key.
    h(
      "a.button.primary",
      { href: `console/report.html?${searchOf({ job: id })}`, target: "_blank", rel: "opener" },
      icon("outside"),
      "Open the report",
    ),
  ];
}

customElements.define("hw-job", JobPage);
