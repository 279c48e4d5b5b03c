/** Where a run's time went: a lane for each task, and a bar for each call. The timeline says the same in words. */

import { h } from "../ui/dom.js";
import { duration } from "../ui/format.js";
import { status } from "../ui/parts.js";

const LEGEND = { model: "Model", tool: "Tool", write: "Write", failed: "Failed", person: "Asked a person" };
/** Of bars that begin this close together, in shares of the width, only the first of each kind is drawn. */
const GRAIN = 1 / 250;
const FAILURES = ["error", "unknown"];

/** `reveal(seq)` is called for the bar that is clicked. */
export function waterfall(story, reveal) {
  const total = story.worked || 1;
  const asked = Map.groupBy(
    story.events.filter(({ item }) => item),
    ({ item }) => item.task_id,
  );
  const lanes = [...story.tasks.values()].filter((task) => task.calls.length || asked.has(task.id));
  if (!lanes.length) return null;

  function bar({ kind, name, from, to, seq }) {
    const style = {
      left: `${Math.min(from / total, 1) * 100}%`,
      width: `${((Math.min(to, total) - from) / total) * 100}%`,
    };
    return h(`i.${kind}`, {
      style,
      title: to > from ? `${name}, ${duration(to - from)}` : name,
      onclick: () => reveal(seq),
    });
  }

  function lane(task) {
    const marks = (asked.get(task.id) ?? []).map(({ seen, seq }) => ({
      kind: "person",
      name: LEGEND.person,
      from: seen.clock,
      to: seen.clock,
      seq,
    }));
    const bars = Map.groupBy(
      [...task.calls.map((call) => spanOf(call, total)), ...marks],
      ({ kind, from }) => `${kind} ${Math.floor(from / total / GRAIN)}`,
    );
    const merged = [...bars.values()].map((close) => ({
      ...close[0],
      to: Math.max(...close.map(({ to }) => to)),
    }));
    const name = task.stage ? task.stage.replace("_", "-") : task.owner;
    return h(
      "div.lane",
      h(task.stage ? "span.clip.soft" : "span.clip", { title: task.instruction }, name),
      h("div.track", merged.map(bar)),
      status(story.statusOf(task)),
    );
  }

  return h(
    "figure.card.waterfall",
    { "aria-label": "Where the time went" },
    lanes.map(lane),
    h(
      "div.lane.axis",
      h("span"),
      h("div.line", h("span", "0"), h("span", duration(total / 2)), h("span", duration(total))),
    ),
    h(
      "figcaption.legend",
      Object.entries(LEGEND).map(([kind, text]) => h("span", h(`i.${kind}`), text)),
      story.idle > 0 && h("span", "Time spent waiting is left out."),
    ),
  );
}

function spanOf({ started, finished }, total) {
  const failed = finished?.type === "model.failed" || FAILURES.includes(finished?.outcome);
  return {
    kind: failed ? "failed" : started.write ? "write" : started.tool ? "tool" : "model",
    name: started.tool ?? started.model,
    from: started.seen.clock,
    to: finished?.seen.clock ?? total,
    seq: (finished ?? started).seq,
  };
}
