/** The form that starts a job. Its fields are named as `POST /v1/jobs` names them. */

import { post } from "../session.js";
import { field, form } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { link } from "../ui/page.js";

const OPTIONS = [
  ["Text column", { name: "column", placeholder: "Found for you" }],
  ["Sheet", { name: "sheet", placeholder: "Found for you" }],
  ["Model", { name: "model", placeholder: "The team's, or none" }],
  [
    "Agreement with the model",
    { name: "agreement", type: "number", min: 0.5, max: 1, step: "any", placeholder: "0.98" },
  ],
  [
    "Most to spend, in dollars",
    { name: "max_cost", type: "number", min: 0, step: "any", placeholder: "Twice the estimate" },
  ],
];

export function uploadForm() {
  const start = async () => {
    const job = await post("v1/jobs", new FormData(made));
    if (made.isConnected) location.hash = link("jobs", job.id);
  };
  const made = form(
    start,
    h(
      "div.drops",
      drop(
        "file",
        "Table to label",
        "CSV, TSV, XLSX, JSON or plain lines. Drop it here, or choose it.",
        true,
      ),
      drop("labels", "Labels", "Optional. One a line, or YAML."),
      drop("examples", "Examples", "Optional. Texts with their labels."),
    ),
    h(
      "div.line",
      h(
        "details",
        h("summary", "More options"),
        h(
          "div.fields",
          OPTIONS.map(([label, input]) => field(label, h("input", input))),
        ),
      ),
      h("button.primary", "Start the job"),
    ),
  );
  return h("section.card.upload", { "aria-label": "New job" }, made);
}

/** The input covers the whole area, so the browser takes care of both dropping and choosing. */
function drop(name, title, hint, required = false) {
  const chosen = h("span.soft.small", hint);
  const onchange = ({ target: { files } }) => {
    fill(chosen, files[0]?.name ?? hint);
    area.classList.toggle("filled", files.length > 0);
  };
  const area = h(
    "label.drop",
    icon("upload"),
    h("strong", title),
    chosen,
    h("input", { type: "file", name, required, "aria-label": title, onchange }),
  );
  return area;
}
