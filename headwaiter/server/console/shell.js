/** The frame around the pages: navigation, the address, the connection's state and the theme. */

import { ChatPage } from "./chat/page.js";
import { HealthPage } from "./health/page.js";
import { InboxPage } from "./inbox/page.js";
import { countItems, watchInbox } from "./inbox/queue.js";
import { JobPage } from "./jobs/job.js";
import { JobsPage } from "./jobs/page.js";
import { RunsPage } from "./runs/page.js";
import { RunPage } from "./runs/run.js";
import { isAtLeast, keyInLink, me, team } from "./session.js";
import { iconButton } from "./ui/controls.js";
import { fill, h } from "./ui/dom.js";
import { number } from "./ui/format.js";
import { icon } from "./ui/icons.js";
import { bindKeys, showKeys } from "./ui/keys.js";
import { currentRoute, link } from "./ui/page.js";

/** `role` is the least that can use a section. `One` shows a single thing, at `#/name/id`. */
const SECTIONS = [
  { name: "chat", title: "Chat", role: "token", All: ChatPage },
  { name: "inbox", title: "Inbox", role: "reviewer", All: InboxPage },
  { name: "runs", title: "Runs", role: "client", All: RunsPage, One: RunPage },
  { name: "jobs", title: "Jobs", role: "client", All: JobsPage, One: JobPage },
  { name: "health", title: "Health", role: "reviewer", All: HealthPage },
];
const THEME = "headwaiter.theme";

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";

export function shell(signOut) {
  const sections = SECTIONS.filter((section) => isAtLeast(section.role));
  const home = sections.find(({ name }) => name === (me.role === "reviewer" ? "inbox" : "chat"));
  const tabs = new Map(sections.map((section) => [section, tab(section)]));
  const main = h("main", { tabindex: -1 });

  function show() {
    // The page is about to load again under that key, which going home would wipe from the address.
    if (keyInLink()) return;
    const route = currentRoute();
    const section = sections.find(({ name }) => name === route.section);
    if (!section) return location.replace(link(home.name));
    for (const [one, anchor] of tabs) anchor.ariaCurrent = one === section ? "page" : null;
    document.title = `${section.title} · ${me.team} · Headwaiter`;
    const Page = (route.id && section.One) || section.All;
    if (main.firstChild instanceof Page && main.firstChild.go) return main.firstChild.go(route);
    main.focus();
    fill(main, new Page());
  }

  addEventListener("hashchange", show);
  queueMicrotask(show);
  bindKeys([
    ...sections.map(({ name, title }) => [
      `g ${name[0]}`,
      `Go to ${title}`,
      () => (location.hash = link(name)),
    ]),
    ["?", "Show these shortcuts", showKeys],
  ]);
  return h(
    "div.shell",
    { "data-sections": sections.length },
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h(
      "header.side",
      h(
        "div.brand",
        h("img", { src: "console/icon.svg", alt: "", width: 30, height: 30 }),
        h("div", h("strong.clip", me.team), h("span.soft.small", "Headwaiter")),
      ),
      h("nav", { "aria-label": "Pages" }, [...tabs.values()]),
      connection(),
      account(signOut),
    ),
    main,
  );
}

function tab({ name, title }) {
  return h("a", { href: link(name) }, icon(name), h("span", title), name === "inbox" && inboxCount());
}

function inboxCount() {
  watchInbox();
  const count = h("span.count");
  countItems((open) => fill(count, open > 0 && number(open)));
  return count;
}

function connection() {
  const notice = h("div.connection", { role: "status" });
  team.addEventListener("status", () =>
    fill(notice, team.status === "connecting" && h("p.note.warn", "Reconnecting to the server…")),
  );
  return notice;
}

function account(signOut) {
  return h(
    "div.account",
    h(
      "div.who",
      h("strong.clip", me.user ?? me.name),
      h("span.soft.small.clip", `${me.role} · ${me.tenant}`),
    ),
    h("span.wide-only", iconButton("keyboard", "Keyboard shortcuts", showKeys)),
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("leave", "Sign out", signOut),
  );
}

/** Switching back to what the system asks for follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem(THEME, dataset.theme);
}
