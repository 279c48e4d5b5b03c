/** Inbox: the open items beside the chosen one, at `#/inbox/ITEM`. A narrow screen shows one or the other. */

import { team } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { brief } from "../ui/format.js";
import { bindKeys } from "../ui/keys.js";
import { listView } from "../ui/listing.js";
import { backTo, heading, link, Page, remember } from "../ui/page.js";
import { badge, empty, load, select, toast } from "../ui/parts.js";
import { ago } from "../ui/time.js";
import { itemView } from "./item.js";
import { ACTIONS, kindOf, KINDS } from "./kinds.js";
import { closes, onNews, openItems } from "./queue.js";

export class InboxPage extends Page {
  #list = h("div.scroll");
  #detail = h("section.detail", { tabindex: -1, "aria-label": "The chosen item" });
  #filtering;
  #reading;
  #listing;
  #kind;
  #chosen;
  #deciding;
  /** Where the chosen item is in the list, or was before it closed. */
  #place = -1;

  open(route) {
    this.#kind = route.query.kind ?? "";
    const kinds = [["", "All kinds"], ...Object.entries(KINDS).map(([kind, { title }]) => [kind, title])];
    const filter = select("Kind", kinds, this.#kind, (kind) => {
      this.#kind = kind;
      this.#showList();
      this.#choose();
    });
    fill(this, h("div.queue", heading("Inbox", filter), this.#list), this.#detail);
    this.#showList();
    this.go(route);
    onNews((event) => this.#hear(event), this.signal);
    this.signal.addEventListener("abort", () =>
      [this.#filtering, this.#reading].forEach((part) => part.abort()),
    );
    const press = (selector) => () =>
      this.#detail.querySelector(selector)?.dispatchEvent(new Event("shortcut"));
    bindKeys(
      [
        ["j", "Next item", () => this.#step(1)],
        ["k", "Previous item", () => this.#step(-1)],
        [
          "e",
          "Edit the arguments",
          () => this.#detail.querySelector(".arguments :is(input, textarea, select)")?.focus(),
        ],
        ...Object.entries(ACTIONS).map(([action, { key, verb }]) => [
          key,
          verb,
          press(`[data-action=${action}]`),
        ]),
      ],
      this.signal,
    );
  }

  go({ id }) {
    this.#choose(id);
    if (id) this.#detail.focus();
  }

  #showList() {
    this.#filtering?.abort();
    this.#filtering = new AbortController();
    const listing = (this.#listing = openItems(this.#kind, this.#filtering.signal));
    const none = empty(
      "check",
      "All clear",
      this.#kind
        ? "No item of this kind is open."
        : "When the team needs a person, it shows up here at once.",
    );
    fill(this.#list, listView(listing, { row: (item) => this.#row(item), none }));
    listing.addEventListener("change", () => this.#mark());
    // Where there is room for both, the first item is opened.
    const openFirst = () =>
      !this.signal.aborted && !this.#chosen && this.#detail.offsetWidth && this.#choose(listing.items[0]?.id);
    listing.addEventListener("change", openFirst, { once: true });
  }

  #row(item) {
    const { title, tone } = kindOf(item);
    return h(
      "li",
      h(
        "a",
        { href: this.#link(item.id), "data-id": item.id },
        h("div.line", badge(title, tone), h("span.soft.small", ago(item.opened_at))),
        h("p", { dir: "auto" }, brief(item.summary)),
      ),
    );
  }

  #link(id) {
    return link("inbox", id, { kind: this.#kind });
  }

  #choose(id) {
    this.#reading?.abort();
    const { signal } = (this.#reading = new AbortController());
    this.#chosen = id;
    this.classList.toggle("reading", Boolean(id));
    remember(this.#link(id));
    this.#mark()?.scrollIntoView({ block: "nearest" });
    if (!id)
      return fill(
        this.#detail,
        empty(
          "inbox",
          "No item is chosen",
          h("p", "Move through the list with ", h("kbd", "j"), " and ", h("kbd", "k"), "."),
        ),
      );
    const body = h("div.reader");
    fill(this.#detail, backTo(this.#link(), "Inbox"), body);
    load(body, async () => {
      try {
        const item =
          this.#listing.items.find((item) => item.id === id) ?? (await team.request("item", { item_id: id }));
        return itemView(item, (action, fields) => this.#decide(item, action, fields), signal);
      } catch (error) {
        if (error.status !== 409) throw error;
        return closed(error.message);
      }
    });
  }

  #mark() {
    const place = this.#listing.items.findIndex((item) => item.id === this.#chosen);
    if (place >= 0) this.#place = place;
    this.#list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const row = this.#list.querySelectorAll("a")[place];
    if (row) row.ariaCurrent = "true";
    return row;
  }

  #step(by) {
    const { items } = this.#listing;
    const stillThere = items[this.#place]?.id === this.#chosen;
    const place = this.#place + (stillThere || by < 0 ? by : 0);
    this.#choose(items[Math.max(0, Math.min(place, items.length - 1))]?.id);
    this.#detail.focus();
  }

  async #decide(item, action, fields) {
    this.#deciding = item.id;
    try {
      await team.resolve(item.id, action, fields);
    } catch (error) {
      if (error.status !== 409) throw error;
      return this.#showClosed(item.id, error.message);
    } finally {
      this.#deciding = null;
    }
    toast(`${ACTIONS[action].done}.`);
    this.#listing.drop(item.id);
    if (this.#chosen === item.id && !this.signal.aborted) this.#step(1);
  }

  #hear(event) {
    if (!closes(event) || event.item_id === this.#deciding) return;
    const how = event.action
      ? `${ACTIONS[event.action].done} by ${event.by}.`
      : "Its run no longer needs a decision.";
    this.#showClosed(event.item_id, how);
  }

  /** No other item takes the place of one that someone else decides: the next click was meant for this one. */
  #showClosed(id, how) {
    if (id === this.#chosen) fill(this.#detail, backTo(this.#link(), "Inbox"), closed(how));
  }
}

const closed = (how) => h("div.reader", { role: "status" }, empty("check", "This item is closed", how));

customElements.define("hw-inbox", InboxPage);
