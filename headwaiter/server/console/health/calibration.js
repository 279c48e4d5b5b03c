/** For each specialist: how often unreviewed answers are wrong, against the share that goes to a person. */

import { h } from "../ui/dom.js";
import { count, percent } from "../ui/format.js";
import { badge } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { chart } from "./chart.js";

/** The upper bound nears 100% where few answers go unreviewed, which would flatten the rest. */
const HEADROOM = 4;

export function calibration({ max_error, min_confidence, audit_share, specialists }) {
  if (max_error === null) {
    const how = h(
      "p",
      "Set ",
      h("code", "Limits(max_error=0.05)"),
      " on the team, and each specialist's is learned from reviewers' verdicts.",
    );
    return h(
      "div.card",
      empty("flask", `The confidence threshold is fixed at ${percent(min_confidence)}`, how),
    );
  }
  return h(
    "div.stack",
    h(
      "p.soft",
      `Each threshold is the lowest at which unreviewed answers are wrong at most ${percent(max_error)} of the time. To find it, ${percent(audit_share)} of confident answers are audited.`,
    ),
    h(
      "ul.figures.large",
      specialists.map((specialist) => card(specialist, max_error)),
    ),
  );
}

function card({ owner, threshold, learned, verdicts, summary, curve }, limit) {
  const most = Math.min(1, Math.max(limit * HEADROOM, ...curve.map(({ error }) => error)));
  const points = (name) =>
    curve.map((point) => ({
      x: point.escalated,
      y: point[name],
      title: `At a threshold of ${percent(point.threshold)}, ${percent(point.escalated)} go to a person and ${percent(point.error)} of the rest are wrong.`,
    }));
  const errors = points("error");
  return h(
    "li.card.stack",
    h(
      "div.line",
      h("h3", owner),
      learned ? badge("Learned", "good") : badge(`Learning: ${count(verdicts, "verdict")}`),
    ),
    h("p.soft", summary),
    curve.length > 0 && [
      chart({
        label: `Error of ${owner} against the share escalated`,
        lines: [
          { points: points("bound"), tone: "live", faint: true },
          { points: errors, tone: "live" },
        ],
        marked: errors[curve.findIndex((point) => point.threshold >= threshold)],
        limit,
        x: { from: 0, to: 1, format: percent, ticks: 4 },
        y: { format: percent, most },
      }),
      h("p.axis-name", "Share escalated to a person"),
      h(
        "p.legend",
        h("span", h("i.firm"), "Error"),
        h("span", h("i.faint"), "95% upper bound"),
        h("span", h("i.allowed"), "Allowed"),
        h("span", h("i.marked"), "In use"),
      ),
    ],
  );
}
