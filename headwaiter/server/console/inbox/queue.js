/** The open items, kept live. One watch on the connection serves the page and the count beside its name. */

import { get, team } from "../session.js";
import { throttled } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { follow } from "../ui/page.js";
import { toast } from "../ui/toast.js";

const REFRESH_MS = 500;
const news = new EventTarget();

export function watchInbox() {
  const tell = (detail) => news.dispatchEvent(new CustomEvent("news", { detail }));
  follow(team.watchInbox(), new AbortController().signal, tell).catch((error) => toast(error.message, "bad"));
}

export const onNews = (heard, signal) =>
  news.addEventListener("news", ({ detail }) => heard(detail), { signal });

export const closes = (event) => event.type === "inbox.resolved" || event.type === "inbox.withdrawn";

export function openItems(kind, signal) {
  const listing = new Listing((page) => get("v1/inbox", { kind, ...page }));
  // Only the server knows how urgent a new item is, so it is asked for the order again.
  const refresh = throttled(() => listing.refresh(), REFRESH_MS);
  onNews((event) => {
    if (closes(event)) listing.drop(event.item_id);
    if (!closes(event) || listing.next) refresh();
  }, signal);
  return listing;
}
