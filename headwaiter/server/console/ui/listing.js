/** A list that the server gives a page at a time, and the view that asks for more as the user scrolls. */

import { button } from "./controls.js";
import { h, keyed } from "./dom.js";
import { status } from "./parts.js";
import { loading, problem } from "./states.js";
import { ago } from "./time.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;

/** Fires "change". `fetchPage({ after, limit })` resolves to `{ data, next }`. */
export class Listing extends EventTarget {
  items = [];
  next = null;
  loaded = false;
  error = null;
  #fetchPage;
  #dropped = new Set();
  #turn = Promise.resolve();

  constructor(fetchPage) {
    super();
    this.#fetchPage = fetchPage;
    this.refresh();
  }

  /** Reads again all that is shown. A list too long for one request is left as it is. */
  refresh() {
    return this.#inTurn(async () => {
      const shown = this.items.length;
      if (shown > LARGEST_PAGE) return;
      const limit = Math.min(LARGEST_PAGE, this.next ? Math.max(PAGE, shown) : shown + PAGE);
      const page = await this.#fetchPage({ limit });
      [this.items, this.next] = [page.data, page.next];
    });
  }

  more() {
    return this.#inTurn(async () => {
      if (!this.next) return;
      const page = await this.#fetchPage({ after: this.next, limit: PAGE });
      [this.items, this.next] = [[...this.items, ...page.data], page.next];
    });
  }

  /** For good: a page that was already on its way does not bring it back. */
  drop(id) {
    this.#dropped.add(id);
    if (this.items.some((item) => item.id === id)) this.#changed();
  }

  /** One request at a time, so that a slow answer never overwrites a newer one. */
  #inTurn(work) {
    const settle = (error) => {
      this.error = error;
      this.loaded ||= !error;
      this.#changed();
    };
    return (this.#turn = this.#turn.then(work).then(() => settle(null), settle));
  }

  #changed() {
    this.items = this.items.filter((item) => !this.#dropped.has(item.id));
    this.dispatchEvent(new Event("change"));
  }
}

/** `row(item)` makes an `li`. `columns` are named above the rows, and `none` is shown if there are none. */
export function listView(listing, { row, none, columns }) {
  const head =
    columns &&
    h(
      "div.head",
      { "aria-hidden": "true" },
      columns.map((name) => h("span", name)),
    );
  const [rows, foot] = [h("ul.rows"), h("div.foot")];
  const showRows = keyed(rows, row);
  const more = button("Show more", () => listing.more());
  const nearEnd = new IntersectionObserver(([end]) => end.isIntersecting && listing.more());
  const showFoot = keyed(foot, (state) => FEET[state](), String);
  const FEET = {
    failed: () => problem(listing.error, () => listing.refresh()),
    loading,
    more: () => more,
    none: () => none,
  };

  function render() {
    const { items, error, loaded, next } = listing;
    showRows(items);
    if (head) head.hidden = !items.length;
    showFoot(
      [error ? "failed" : !loaded ? "loading" : next ? "more" : !items.length && "none"].filter(Boolean),
    );
    // Observing afresh reports a button that is still in view.
    nearEnd.disconnect();
    if (more.parentNode) nearEnd.observe(more);
  }

  listing.addEventListener("change", render);
  render();
  return h("div.listing", head, rows, foot);
}

/** A run or a job in a table. Each of its three `figures` is a text, and perhaps its unit for screen readers. */
export function tableRow(href, title, about, { status: state, started_at }, figures) {
  const figure = ([text, unit]) => h("span.figure", text, unit && h("span.unseen", ` ${unit}`));
  const first = h("div.first", h("span.clip", { dir: "auto" }, title), h("span.soft.small.clip", about));
  return h(
    "li",
    h("a", { href }, first, status(state), figures.map(figure), h("span.when", ago(started_at))),
  );
}
