/** The open items, kept live. One watch on the connection serves the page and the count beside its name. */

import { get, team } from "../session.js";
import { throttled } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { follow } from "../ui/page.js";
import { toast } from "../ui/toast.js";

const REFRESH_MS = 500;
/** Counting takes the server longer the more there are, so a long inbox is counted less often. */
const PAUSE_MS_AN_ITEM = 0.1;
const news = new EventTarget();

export function watchInbox() {
  const tell = (detail) => news.dispatchEvent(new CustomEvent("news", { detail }));
  follow(team.watchInbox(), new AbortController().signal, tell).catch((error) => toast(error.message, "bad"));
}

export const onNews = (heard, signal) =>
  news.addEventListener("news", ({ detail }) => heard(detail), { signal });

export const closes = (event) => event.type === "inbox.resolved" || event.type === "inbox.withdrawn";

/** Tells `counted` how many are open, whenever that may have changed. Each connection begins with news. */
export async function countItems(counted) {
  const nextNews = () => new Promise((heard) => news.addEventListener("news", heard, { once: true }));
  for (let changed = nextNews(); ;) {
    await changed;
    changed = nextNews();
    // If the server is away, the number stays until the next news.
    const answer = await get("v1/inbox/count").catch(console.warn);
    if (answer) counted(answer.open);
    const pause = Math.max(REFRESH_MS, (answer?.open ?? 0) * PAUSE_MS_AN_ITEM);
    await new Promise((rested) => setTimeout(rested, pause));
  }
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
