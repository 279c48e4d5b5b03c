/** A run is cancelled from its own page or from an item, and either way the user is asked first. */

import { askFirst } from "../ui/dialog.js";
import { h } from "../ui/dom.js";

export function askToCancel(cancel) {
  const effect = h("p", "All of its tasks stop, and writes that were already made stay.");
  askFirst("Cancel this run?", effect, "Cancel the run", cancel, "danger");
}
