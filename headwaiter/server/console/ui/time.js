/** Times that keep themselves up to date. */

import { h } from "./dom.js";
import { moment, span } from "./format.js";

const WORDINGS = {
  ago: (ahead) => (ahead > -60_000 ? "just now" : `${span(-ahead)} ago`),
  left: (ahead) => {
    const seconds = Math.max(0, Math.round(ahead / 1000));
    return seconds < 3600 ? `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}` : span(ahead);
  },
};
const onScreen = new Set();

class LiveTime extends HTMLElement {
  connectedCallback() {
    onScreen.add(this);
    this.tick();
  }

  disconnectedCallback() {
    onScreen.delete(this);
  }

  tick() {
    const text = WORDINGS[this.dataset.wording](Date.parse(this.dataset.at) - Date.now());
    if (text !== this.textContent) this.textContent = text;
  }
}

customElements.define("hw-time", LiveTime);
setInterval(() => document.hidden || onScreen.forEach((time) => time.tick()), 1000);

const live = (wording) => (at) =>
  h("hw-time", { "data-at": at, "data-wording": wording, title: moment(new Date(at)) });
export const ago = live("ago");
export const countdown = live("left");
