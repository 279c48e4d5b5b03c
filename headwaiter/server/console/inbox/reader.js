/** The pane that shows the chosen item, sends its decision, and hears if someone else got there first. */

import { get, team } from "../session.js";
import { fill, h } from "../ui/dom.js";
import { empty, load } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { itemView } from "./item.js";
import { ACTIONS } from "./kinds.js";
import { closes, onNews } from "./queue.js";

const CONFLICT = 409;

/** It fires "decided" when its user has decided. `known` is the item, if the list has it. */
export class Reader extends HTMLElement {
  #leaving = new AbortController();
  #deciding = false;
  #shown;

  constructor(id, known) {
    super();
    const { signal } = this.#leaving;
    this.classList.add("reader");
    const read = () => get(`v1/inbox/${id}`).catch(this.#tooLate);
    const view = (item) => {
      this.#shown = item;
      return item && itemView(item, (action, fields) => this.#decide(id, action, fields), signal);
    };
    // While the server was away, the item may have closed, or a deploy may have put it out of date.
    const catchUp = async () => {
      const item = await read();
      if (item && !signal.aborted && item.summary !== this.#shown?.summary) fill(this, view(item));
    };
    onNews((news) => {
      if (this.#deciding) return;
      if (news.type === "inbox.listed") catchUp().catch(console.warn);
      else if (news.item_id === id && closes(news)) this.#closedBy(news);
    }, signal);
    load(this, async () => view(known ?? (await read())));
  }

  disconnectedCallback() {
    this.#leaving.abort();
  }

  async #decide(id, action, fields) {
    this.#deciding = true;
    const sent = team.resolve(id, action, fields).finally(() => (this.#deciding = false));
    if (!(await sent.catch(this.#tooLate))) return;
    toast(`${ACTIONS[action].done}.`);
    this.dispatchEvent(new Event("decided"));
  }

  #tooLate = (error) => {
    if (error.status !== CONFLICT) throw error;
    this.#close(error.message);
  };

  #closedBy({ action, by }) {
    this.#close(action ? `${ACTIONS[action].done} by ${by}.` : "Its run no longer needs a decision.");
  }

  /** No other item takes its place: the user's next click was meant for this one. */
  #close(how) {
    this.#leaving.abort();
    fill(this, h("div.reader", { role: "status" }, empty("check", "This item is closed", how)));
  }
}

customElements.define("hw-reader", Reader);
