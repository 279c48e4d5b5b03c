/** Line icons on a 20 by 20 grid. They decorate: the words are always beside them or in a label. */

import { h } from "./dom.js";

const RING = "M10 3a7 7 0 1 0 0 14a7 7 0 0 0 0-14";
const PATHS = {
  chat: "M5 4h10a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9.5L6 17v-3H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2",
  inbox: "M3 11l2-7h10l2 7v4a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1zh4l1 2h4l1-2h4",
  runs: "M3 5h8M6 10h11M9 15h6",
  jobs: "M5 4h10a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2M3 8h14M3 12h14M8 8v8",
  health: "M2.5 10.5H6L8 5l4 10.5l2-5h3.5",
  check: "M4.5 10.5L8 14l7.5-8",
  close: "M5 5l10 10M15 5L5 15",
  plus: "M10 4v12M4 10h12",
  back: "M12 4.5L6.5 10l5.5 5.5",
  send: "M10 16V4M5 9l5-5l5 5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M13 13l4 4",
  download: "M10 3v10M6 9l4 4l4-4M4 17h12",
  upload: "M10 13V3M6 7l4-4l4 4M4 17h12",
  outside: "M8 4H4v12h12v-4M11 4h5v5M16 4l-7 7",
  copy: "M7 7h9v10H7zM4 13V3h9",
  fork: "M6 3v14M6 13c0-4 8-2 8-7V4M11.5 6L14 3.5L16.5 6",
  flask: "M7 3h6M8.5 3v5L4 16a.7.7 0 0 0 .6 1h10.8a.7.7 0 0 0 .6-1l-4.5-8V3M6 13h8",
  good: "M6.5 9L10 3c1.5 0 2 1 1.7 2.5L11.2 8H16l.8 1.2L15 16H6.5zH3v7h3.5",
  bad: "M6.5 11L10 17c1.5 0 2-1 1.7-2.5L11.2 12H16l.8-1.2L15 4H6.5zH3V4h3.5",
  person: "M10 3.5a3 3 0 1 0 0 6a3 3 0 0 0 0-6M4 17c0-6 12-6 12 0",
  model: "M10 3c.6 4 3 6.4 7 7c-4 .6-6.4 3-7 7c-.6-4-3-6.4-7-7c4-.6 6.4-3 7-7",
  tool: "M7 6l-4 4l4 4M13 6l4 4l-4 4",
  write: "M4 16l1-4l8.5-8.5l3 3L8 15zM11.5 5.5l3 3",
  message: "M3.5 10h13M12 5.5l4.5 4.5l-4.5 4.5",
  warning: "M10 3.5L17.5 16h-15zM10 8.5v3M10 13.8v.1",
  clock: `${RING}M10 6.5V10l2.5 1.5`,
  dot: "M10 8a2 2 0 1 0 0 4a2 2 0 0 0 0-4",
  theme: `${RING}v14M10 7h6M10 10h7M10 13h6`,
  keyboard: "M2.5 5.5h15v9h-15zM6 8.5h.1M10 8.5h.1M14 8.5h.1M7 11.5h6",
  leave: "M8 4H4v12h4M8 10h9M13.5 6.5L17 10l-3.5 3.5",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
