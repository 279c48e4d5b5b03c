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

/** Tells `counted` how many are open, whenever that may have changed. Each connection begins with news. */
export function countItems(counted) {
  let turn = Promise.resolve();
  // If the server is away, the number stays until the next news.
  const ask = () => get("v1/inbox/count").then(({ open }) => counted(open), console.warn);
  onNews(throttled(() => (turn = turn.then(ask)), REFRESH_MS));
}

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
