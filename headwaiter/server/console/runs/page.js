/** Runs: every run, newest first, with search, filters and the audit log. */

import { ask, get, isAtLeast } from "../session.js";
import { button, searchBox, select } from "../ui/controls.js";
import { fill, h, save, throttled } from "../ui/dom.js";
import { brief, duration, money, number, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { bindKeys, walking } from "../ui/keys.js";
import { Listing, listView, tableRow } from "../ui/listing.js";
import { heading, link, Page, remember } from "../ui/page.js";
import { empty } from "../ui/states.js";

const REFRESH_MS = 4000;
const STATUSES = ["queued", "running", "waiting", "done", "failed", "cancelled"];
const COLUMNS = ["Goal", "Status", "Calls", "Cost", "Took", "Started"];

export class RunsPage extends Page {
  #results = h("div.card.flush.table");
  #listing;

  open({ query: { search, status, kind, user, thread } }) {
    const filters = { search, status, kind, user, thread };
    const apply = throttled(() => this.signal.aborted || this.#show({ ...filters }), 250);
    const set = (name) => (value) => {
      filters[name] = value;
      apply();
    };
    const chip = (name) => {
      const clear = () => (location.hash = link("runs", null, { ...filters, [name]: null }));
      return filters[name] && button([`${words(name)}: ${brief(filters[name], 40)}`, icon("close")], clear);
    };
    fill(
      this,
      h(
        "div.sheet",
        heading(
          "Runs",
          isAtLeast("reviewer") && button([icon("download"), "Export the audit log"], exportAudit),
        ),
        h(
          "div.filters",
          searchBox("Search goals, or paste an id", search, set("search")),
          select(
            "Status",
            [["", "Any status"], ...STATUSES.map((name) => [name, words(name)])],
            status,
            set("status"),
          ),
          select(
            "Kind",
            [
              ["", "Goals and jobs"],
              ["goal", "Goals"],
              ["job", "Jobs"],
            ],
            kind,
            set("kind"),
          ),
          chip("user"),
          chip("thread"),
        ),
        this.#results,
      ),
    );
    this.#show({ ...filters });
    this.every(REFRESH_MS, () => this.#listing.refresh());
    bindKeys(
      [["/", "Search", () => this.querySelector("input").focus()], ...walking(this, ".rows a", "run")],
      this.signal,
    );
  }

  #show(filters) {
    remember(link("runs", null, filters));
    const none = Object.values(filters).some(Boolean)
      ? empty("search", "No run matches", "Try fewer words, or another filter.")
      : empty(
          "runs",
          "No runs yet",
          "Each goal that the team is given shows up here.",
          h("a.button", { href: link("chat") }, "Start a chat"),
        );
    this.#listing = new Listing((page) => get("v1/runs", { ...filters, ...page }));

    fill(this.#results, listView(this.#listing, { row, none, columns: COLUMNS }));
  }
}

function row(run) {
  const owners = [...new Set(run.tasks.map((task) => task.owner))].join(", ");
  const about = [run.kind === "job" && "Job", run.parent && "Fork", run.user, owners]
    .filter(Boolean)
    .join(" · ");
  const took = run.finished_at ? duration(Date.parse(run.finished_at) - Date.parse(run.started_at)) : "–";
  const figures = [[number(run.usage.model_calls), "model calls"], [money(run.usage.cost_usd)], [took]];
  return tableRow(link("runs", run.id), brief(run.goal), about, run, figures);
}

const exportAudit = async () => save("audit.csv", await (await ask("v1/audit.csv")).blob());

customElements.define("hw-runs", RunsPage);
