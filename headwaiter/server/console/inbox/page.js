/** Inbox: the open items beside the chosen one, at `#/inbox/ITEM`. A narrow screen shows one or the other. */

import { select } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { brief } from "../ui/format.js";
import { bindKeys } from "../ui/keys.js";
import { listView } from "../ui/listing.js";
import { backTo, heading, link, Page, remember } from "../ui/page.js";
import { badge } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { ago } from "../ui/time.js";
import { ACTIONS, kindOf, KINDS } from "./kinds.js";
import { openItems } from "./queue.js";
import { Reader } from "./reader.js";

const FILTERS = [["", "All kinds"], ...Object.entries(KINDS).map(([kind, { title }]) => [kind, title])];

export class InboxPage extends Page {
  #list = h("div.scroll");
  #detail = h("section.detail", { tabindex: -1, "aria-label": "The chosen item" });
  #filtering;
  #listing;
  #kind;
  #chosen;
  /** Where the chosen item is in the list, or was before it closed. */
  #place = -1;

  open(route) {
    const { kind = "" } = route.query;
    const filter = select("Kind", FILTERS, kind, (kind) => this.#filter(kind));
    fill(this, h("div.queue", heading("Inbox", filter), this.#list), this.#detail);
    this.#filter(kind);
    this.go(route);
    bindKeys(this.#shortcuts(), this.signal);
  }

  go({ id }) {
    this.#choose(id);
    if (id) this.#detail.focus();
  }

  #shortcuts() {
    const edit = () => this.querySelector(".arguments :is(input, textarea, select)")?.focus();
    const press = (action) =>
      this.querySelector(`[data-action=${action}]`)?.dispatchEvent(new Event("shortcut"));
    return [
      ["j", "Next item", () => this.#step(1)],
      ["k", "Previous item", () => this.#step(-1)],
      ["e", "Edit the arguments", edit],
      ...Object.entries(ACTIONS).map(([action, { key, verb }]) => [key, verb, () => press(action)]),
    ];
  }

  #filter(kind) {
    this.#filtering?.abort();
    this.#filtering = new AbortController();
    const signal = AbortSignal.any([this.signal, this.#filtering.signal]);
    [this.#kind, this.#listing, this.#place] = [kind, openItems(kind, signal), -1];
    const hint = kind ? "No item of this kind is open." : "When the team needs a person, it shows up here.";
    const none = empty("check", "All clear", hint);
    fill(this.#list, listView(this.#listing, { row: (item) => this.#row(item), none }));
    // Where there is room for both, the first item is opened.
    const openFirst = () =>
      !this.#chosen && this.#detail.offsetWidth && this.#choose(this.#listing.items[0]?.id);
    this.#listing.addEventListener("change", openFirst, { once: true, signal });
    this.#listing.addEventListener("change", () => this.#mark(), { signal });
    this.#choose();
  }

  #row(item) {
    const { title, tone } = kindOf(item);
    const about = h("div.line", badge(title, tone), h("span.soft.small", ago(item.opened_at)));
    const summary = h("p", { dir: "auto" }, brief(item.summary));
    return h("li", h("a", { href: this.#link(item.id), "data-id": item.id }, about, summary));
  }

  #link(id) {
    return link("inbox", id, { kind: this.#kind });
  }

  #choose(id) {
    this.#chosen = id;
    this.classList.toggle("reading", Boolean(id));
    remember(this.#link(id));
    this.#mark()?.scrollIntoView({ block: "nearest" });
    fill(this.#detail, id ? [backTo(this.#link(), "Inbox"), this.#reader(id)] : nothingChosen());
  }

  #reader(id) {
    const known = this.#listing.items.find((item) => item.id === id);
    const reader = new Reader(id, known);
    reader.addEventListener("decided", () => {
      this.#listing.drop(id);
      if (reader.isConnected) this.#step(1);
    });
    return reader;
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
    const id = items[Math.max(0, Math.min(place, items.length - 1))]?.id;
    if (id !== this.#chosen) this.#choose(id);
    this.#detail.focus();
  }
}

function nothingChosen() {
  const hint = h("p", "Move through the list with ", h("kbd", "j"), " and ", h("kbd", "k"), ".");
  return empty("inbox", "No item is chosen", hint);
}

customElements.define("hw-inbox", InboxPage);
