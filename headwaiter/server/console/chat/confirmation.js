/** A change that the user is asked to confirm. */

import { argumentFacts } from "../inbox/arguments.js";
import { get, me, team } from "../session.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { prose } from "../ui/parts.js";
import { load } from "../ui/states.js";

export function confirmation(item) {
  const { closed } = item;
  // A reviewer's key may not decide a confirmation, but in its own conversation it can reply to one.
  const decide = (action, reply) => () =>
    me.role === "reviewer" ? team.send(item.run_id, reply) : team.resolve(item.id, action);
  const outcome =
    { approve: "You confirmed this.", reject: "You declined this." }[closed?.action] ??
    "This was not needed.";
  return h(
    `section.card.confirmation.${closed ? "closed" : "open"}`,
    { "aria-label": "Confirmation" },
    h("strong", closed ? outcome : "Please confirm"),
    prose(item.summary),
    !closed && exactCall(item),
    !closed &&
      h(
        "div.actions",
        button("Confirm", decide("approve", "yes"), "primary"),
        button("Decline", decide("reject", "no")),
      ),
  );
}

/** Read again over HTTP, since the connection rounds very large numbers. */
function exactCall(item) {
  const body = h("div");
  const read = async () => argumentFacts((await get(`v1/inbox/${item.id}`)).details.arguments);
  return h(
    "details.small",
    { ontoggle: ({ target }) => target.open && load(body, read) },
    h("summary.soft", "Details"),
    body,
  );
}
