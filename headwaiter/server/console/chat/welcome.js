/** What an empty conversation shows: who is on the team and, to an admin, some goals to try again. */

import { get, isAtLeast, me } from "../session.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { empty } from "../ui/states.js";

const SUGGESTIONS = 3;
const LONGEST_SUGGESTION = 120;

export async function welcome(suggest) {
  const member = ({ name, description }) => h("li", h("strong", name), h("span.soft", description));
  const goals = isAtLeast("admin") ? await recentGoals() : [];
  const suggestion = (goal) => button(h("span.clip", goal), () => suggest(goal));
  return h(
    "div.welcome",
    empty("chat", `Talk to the ${me.team} team`, "Say what you need, and watch the specialists work."),
    h("ul.specialists.rows.card.flush", { "aria-label": "Specialists" }, me.specialists.map(member)),
    goals.length > 0 && h("div.suggestions", h("p.soft.small", "Asked recently"), goals.map(suggestion)),
  );
}

async function recentGoals() {
  const { data } = await get("v1/runs", { kind: "goal", limit: 10 });
  const goals = new Set(data.map((run) => run.goal).filter((goal) => goal.length <= LONGEST_SUGGESTION));
  return [...goals].slice(0, SUGGESTIONS).reverse();
}
