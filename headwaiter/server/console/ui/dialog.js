/** Modal dialogs. */

import { button, form, iconButton } from "./controls.js";
import { fill, h } from "./dom.js";

/** `content(close)` gives what goes under the title. */
export function dialog(title, content) {
  const close = () => made.close();
  const made = h("dialog", { "aria-label": title, onclose: () => made.remove() });
  fill(made, h("h2", title), content(close), iconButton("close", "Close", close));
  document.body.append(made);
  made.showModal();
  addEventListener("hashchange", close, { once: true });
}

/** Asks before something that cannot be taken back. */
export function askFirst(title, content, verb, work, kind = "primary") {
  dialog(title, (close) =>
    form(
      () => work().then(close),
      content,
      h("div.actions", button("Go back", close), h(`button.${kind}`, verb)),
    ),
  );
}
