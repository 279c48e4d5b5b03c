/** A line chart that stretches to any width. Its words are HTML, so that they do not stretch with it. */

import { h } from "../ui/dom.js";

/**
 * A line has `points` ({x, y, title}), a `tone`, and perhaps `dots` or `faint`. `limit` is drawn across, and
 * `marked` is one point to single out. The y axis runs from 0 to a round number, at most `y.most`.
 */
export function chart({ label, lines, limit, marked, x, y }) {
  const top = Math.min(
    y.most,
    roundUp(1.1 * Math.max(limit, ...lines.flatMap(({ points }) => points.map((point) => point.y)))),
  );
  const across = (value) => ((value - x.from) / (x.to - x.from)) * 100;
  const down = (value) => 100 - (value / top) * 100;
  const dot = (point, name) =>
    h(name, { title: point.title, style: { left: `${across(point.x)}%`, top: `${down(point.y)}%` } });
  const path = ({ points, tone, faint }) =>
    h(`path.${tone}.${faint ? "faint" : "firm"}`, {
      d: points.map((point, index) => `${index ? "L" : "M"}${across(point.x)} ${down(point.y)}`).join(""),
    });
  const ticks = Array.from(
    { length: x.ticks + 1 },
    (_, index) => x.from + ((x.to - x.from) * index) / x.ticks,
  );
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    h(
      "div.y",
      [top, top / 2, 0].map((value) => h("span", y.format(value))),
    ),
    h(
      "div.plot",
      h("i.limit", { style: { top: `${down(limit)}%` } }),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, lines.map(path)),
      lines.map(({ points, tone, dots }) => dots && points.map((point) => dot(point, `i.dot.${tone}`))),
      marked && dot(marked, "i.dot.marked"),
    ),
    h(
      "div.x",
      ticks.map((value) => h("span", x.format(value))),
    ),
  );
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}
