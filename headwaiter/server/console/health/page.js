/** Health: each figure against its threshold, over time and by version of the team. */

import { get } from "../session.js";
import { segments, select } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { count, moment, money, number, percent } from "../ui/format.js";
import { heading, link, Page, remember } from "../ui/page.js";
import { badge } from "../ui/parts.js";
import { empty, load } from "../ui/states.js";
import { ago } from "../ui/time.js";
import { calibration } from "./calibration.js";
import { chart } from "./chart.js";

const PERIODS = [
  ["1", "24 hours"],
  ["7", "7 days"],
  ["30", "30 days"],
];
const UNITS = { share: percent, number, usd: (dollars) => (dollars === null ? "–" : money(dollars)) };
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric" }).format;

export class HealthPage extends Page {
  open({ query: { days = "7" } }) {
    const [figures, learned] = [h("div.stack.roomy"), h("div")];
    const show = (days) => {
      remember(link("health", null, { days }));
      load(figures, async () => healthView(await get("v1/health", { days })));
    };
    fill(
      this,
      h(
        "div.sheet",
        heading("Health", segments("Period", PERIODS, days, show)),
        figures,
        h("section.stack", h("h2", "Errors against escalations"), learned),
      ),
    );
    show(days);
    load(learned, async () => calibration(await get("v1/calibration")));
  }
}

function healthView(health) {
  const { versions, thresholds, least_runs } = health;
  if (!versions.length)
    return h(
      "div.card",
      empty(
        "health",
        "No runs in this period",
        "The figures appear as soon as the team has worked on a goal.",
      ),
    );
  const [cards, about] = [h("ul.figures"), h("span.soft")];
  const show = (index) => {
    const version = versions[index];
    const few = version.runs < least_runs && `Fewer than ${least_runs} say little, and raise no alarm.`;
    const unpriced =
      version.unpriced_runs > 0 &&
      `The cost leaves out ${count(version.unpriced_runs, "run")} with no known price.`;
    fill(about, [`${count(version.runs, "run")}.`, few, unpriced].filter(Boolean).join(" "));
    fill(
      cards,
      thresholds.map((threshold) => card(threshold, version, health)),
    );
  };
  show(0);
  const choices = versions.map(({ version }, index) => [
    `${index}`,
    `Version ${version.slice(0, 8)}${index ? "" : " (latest)"}`,
  ]);
  return [
    h("div.filters", select("Version", choices, "0", show), about),
    cards,
    versions.length > 1 && comparison(health),
  ];
}

function card({ name, label, unit, limit, good }, version, { since, least_runs }) {
  const [format, value] = [UNITS[unit], version.figures[name]];
  const crossed = version.crossed.includes(name);
  const within = value !== null && (good === "above" ? value >= limit : value <= limit);
  const steps = version.series.filter((step) => step.figures[name] !== null);
  const points = steps.map(({ at, runs, figures }) => ({
    x: Date.parse(at),
    y: figures[name],
    title: `${moment(new Date(at))}: ${format(figures[name])} over ${count(runs, "run")}`,
  }));
  return h(
    "li.card.stack",
    h(
      "div.line",
      h("h2", label),
      crossed
        ? badge(good === "above" ? "Too low" : "Too high", "bad")
        : within && version.runs >= least_runs && badge("Healthy", "good"),
    ),
    h(
      "p",
      h("strong.big", format(value)),
      h("span.soft", ` aim: ${format(limit)} or ${good === "above" ? "more" : "less"}`),
    ),
    chart({
      label: `${label} over time`,
      lines: [{ points, tone: crossed ? "bad" : "live", dots: true }],
      limit,
      x: {
        from: Math.min(Date.parse(since), points[0]?.x ?? Infinity),
        to: Date.now(),
        format: day,
        ticks: 1,
      },
      y: { format, most: unit === "share" ? 1 : Infinity },
    }),
  );
}

function comparison({ versions, thresholds }) {
  const cell = (version, { name, unit }) => {
    const text = UNITS[unit](version.figures[name]);
    return h(
      "td",
      version.crossed.includes(name)
        ? badge([text, h("span.unseen", " crosses its threshold")], "bad")
        : text,
    );
  };
  const row = (version) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("code", version.version.slice(0, 8))),
      h("td", ago(version.last_run_at)),
      h("td", number(version.runs)),
      thresholds.map((threshold) => cell(version, threshold)),
    );
  const names = ["Version", "Last run", "Runs", ...thresholds.map(({ label }) => label)];
  return h(
    "section.stack",
    h("h2", "By version"),
    h(
      "div.card.flush.across",
      { tabindex: 0 },
      h(
        "table",
        h(
          "thead",
          h(
            "tr",
            names.map((name) => h("th", name)),
          ),
        ),
        h("tbody", versions.map(row)),
      ),
    ),
  );
}

customElements.define("hw-health", HealthPage);
