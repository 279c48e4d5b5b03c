/** A finished job's rows, the doubtful ones first of all, each with a label to confirm or change. */

import { get, post } from "../session.js";
import { button, segments, select } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { brief } from "../ui/format.js";
import { Listing, listView } from "../ui/listing.js";
import { badge, confidence, prose } from "../ui/parts.js";
import { empty } from "../ui/states.js";

const LONGEST_TEXT = 2000;

/** `corrected()` is called after each correction. */
export function rowsView(job, corrected) {
  const path = `v1/jobs/${job.id}/rows`;
  const labels = job.labels.map((label) => [label, label]);
  const filters = { needs_review: job.needs_review ? "true" : "", label: "" };
  const list = h("div.card.flush");

  function show(change) {
    const query = { ...Object.assign(filters, change) };
    const none = empty("check", query.needs_review ? "Nothing left to review" : "No row has this label");
    fill(list, listView(new Listing((page) => get(path, { ...query, ...page })), { row, none }));
  }

  /** A corrected row stays where it is, so that a slip can be put right. */
  function row(first) {
    const about = h("div.meta");
    const label = select(`Label of row ${first.row}`, labels, first.label);
    const describe = (now) =>
      fill(
        about,
        h("span", `Row ${now.row}`),
        now.source === "person" ? badge("Checked by a person", "good") : confidence(now.confidence),
        now.needs_review && badge("Doubtful", "warn"),
        now.severity && h("span", `Severity: ${now.severity}`),
      );
    const confirm = button("Confirm", async () => {
      const { data } = await post(path, { rows: [{ row: first.row, label: label.value }] });
      describe(data[0]);
      corrected();
      made.nextSibling?.querySelector("select").focus();
    });
    const made = h(
      "li.labelled",
      h("div", prose(brief(first[job.text_column] ?? "", LONGEST_TEXT)), describe(first)),
      h("div.actions", label, confirm),
    );
    return made;
  }

  show();
  return h(
    "section.stack",
    h("h2", "Rows"),
    h(
      "div.filters",
      segments(
        "Show",
        [
          ["true", "Doubtful"],
          ["", "All rows"],
        ],
        filters.needs_review,
        (needs_review) => show({ needs_review }),
      ),
      select("Label", [["", "Any label"], ...labels], "", (label) => show({ label })),
      h("span.soft.small", "Corrections change the downloads and the report, and teach later jobs."),
    ),
    list,
  );
}
