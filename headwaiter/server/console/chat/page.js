/** Chat: one thread with the team, at `#/chat/THREAD`. */

import { get, me, team } from "../session.js";
import { button, form } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { bindKeys } from "../ui/keys.js";
import { heading, link, Page, remember } from "../ui/page.js";
import { load } from "../ui/states.js";
import { Turn } from "./turn.js";
import { welcome } from "./welcome.js";

const TURNS_A_PAGE = 20;

/** A key chats as a user of its own, so it never reads or adds to a customer's threads and memories. */
const user = () => me.user ?? `console:${me.name}`;
const lastThread = () => `headwaiter.thread.${user()}`;
const newThread = () => `chat-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

export class ChatPage extends Page {
  #thread;
  #loaded;
  #turns = h("div.turns");
  #body = h("div.column");
  #input = h("textarea", { rows: 1, dir: "auto", placeholder: "Ask the team…", "aria-label": "Message" });

  open({ id }) {
    this.#thread = id ?? sessionStorage.getItem(lastThread()) ?? newThread();
    sessionStorage.setItem(lastThread(), this.#thread);
    remember(link("chat", this.#thread));
    const afresh = () => (location.hash = link("chat", newThread()));
    fill(
      this,
      heading("Chat", button([icon("plus"), "New conversation"], afresh)),
      h("div.conversation", this.#body),
      this.#composer(),
    );
    bindKeys(
      [
        ["/", "Write a message", () => this.#input.focus()],
        ["n", "New conversation", afresh],
      ],
      this.signal,
    );
    const suggest = (goal) => Object.assign(this.#input, { value: goal }).focus();
    this.#loaded = load(this.#body, () => Promise.all([this.#earlier(), this.#turns, welcome(suggest)]));
    // On a phone the keyboard would cover the page.
    if (matchMedia("(pointer: fine)").matches) this.#input.focus();
  }

  /** Shows a page of earlier turns, and returns the button for those before them, if there are any. */
  async #earlier(after) {
    const { data, next } = await get("v1/runs", {
      thread: this.#thread,
      user: user(),
      limit: TURNS_A_PAGE,
      after,
    });
    if (this.signal.aborted) return;
    for (const run of data) this.#turns.prepend(new Turn(team.subscribe(run.id), this.signal));
    const more =
      next &&
      button("Show earlier messages", async () => more.replaceWith((await this.#earlier(next)) ?? ""));
    return more;
  }

  #composer() {
    const send = h("button.primary", { "aria-label": "Send" }, icon("send"));
    const composer = form(() => this.#submit(), h("div.box", this.#input, send));
    this.#input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      composer.requestSubmit();
    });
    const notice =
      !me.language_model &&
      h("p.soft.small", "No language model is named, so a small local classifier answers.");
    return h("div.composer", composer, notice);
  }

  async #submit() {
    const typed = this.#input.value;
    if (!typed.trim()) return;
    await this.#loaded;
    await this.#say(typed.trim());
    // Whatever was typed while it was being sent stays.
    this.#input.value = this.#input.value.replace(typed, "");
    this.#body.parentNode.scrollTop = 0;
  }

  async #say(text) {
    const last = this.#turns.lastChild;
    try {
      if (last?.listens) return await team.send(last.runId, text);
    } catch (error) {
      // The run ended just now, so the text begins the next.
      if (error.status !== 409) throw error;
    }
    const stream = await team.start(text, { thread: this.#thread, user: user() });
    const known = [...this.#turns.children].some((turn) => turn.runId === stream.id);
    if (!known) this.#turns.append(new Turn(stream, this.signal));
  }
}

customElements.define("hw-chat", ChatPage);
