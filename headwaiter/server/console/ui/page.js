/** What pages share: the address, a heading, and a life that ends when the user leaves. */

import { searchOf } from "../session.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

let shown;

/** The address is `#/section/id?query`. The id stays encoded, so it is safe in a path. */
export function currentRoute() {
  shown = location.hash;
  const [, section, id, search] = shown.match(/^#\/(\w+)(?:\/([\w%-]+))?(?:\?(.*))?$/) ?? [];
  return { section, id, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function link(section, id, query = {}) {
  const search = `${searchOf(query)}`;
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${search && `?${search}`}`;
}

/** Changes the address and not the page, so that a reload or a copied link shows the same thing. */
export function remember(address) {
  // The user may have gone elsewhere already, with the "hashchange" yet to be heard.
  if (location.hash !== shown) return;
  history.replaceState(null, "", address);
  shown = location.hash;
}

/** A page has `open(route)`. With `go(route)` too, it stays when the address changes within it. */
export class Page extends HTMLElement {
  #leaving = new AbortController();
  signal = this.#leaving.signal;

  connectedCallback() {
    this.classList.add("page");
    this.open(currentRoute());
  }

  disconnectedCallback() {
    this.#leaving.abort();
  }

  /** For work in the background, whose failure matters only while the page is open. */
  failed = (error) => this.signal.aborted || toast(error.message, "bad");

  /** Calls `work` at intervals, while the page can be seen. */
  every(ms, work) {
    const timer = setInterval(() => document.hidden || work(), ms);
    this.signal.addEventListener("abort", () => clearInterval(timer));
  }
}

/** Gives each event of a stream to `heard`, until the stream ends or `signal` says to stop. */
export async function follow(stream, signal, heard) {
  if (signal.aborted) return stream.stop();
  signal.addEventListener("abort", () => stream.stop());
  for await (const event of stream) heard(event);
}

export const heading = (title, ...actions) =>
  h("header.heading", h("h1", { dir: "auto" }, title), h("div.actions", actions));

export const backTo = (href, title) => h("a.back", { href }, icon("back"), title);
