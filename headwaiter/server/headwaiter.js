/**
 * Headwaiter for browsers, over one WebSocket. It reconnects by itself and resumes every stream.
 *
 *   import { Headwaiter } from "http://127.0.0.1:8420/headwaiter.js";
 *   const team = new Headwaiter({ key: fetchToken });
 *   const run = await team.start("Where is my order?");
 *   for await (const event of run) answer.textContent = run.text;
 */

const HEARTBEAT_MS = 20_000;
const LONGEST_PAUSE_MS = 5_000;
const LARGEST_FRAME = 2 ** 20;
/** Each of these is given a key, so that it takes effect once however often it is sent. */
const WRITES = ["start", "resolve", "send", "cancel", "feedback", "fork"];
/** Requests that can safely be sent again when nobody knows whether they arrived. */
const REPEATABLE = new Set([...WRITES, "get", "runs", "inbox", "item", "me"]);

/** A refusal. `code`, `status` and `retryAfter` are those of the server's problem document. */
export class HeadwaiterError extends Error {
  constructor({ detail, code, status, retry_after }) {
    super(detail);
    Object.assign(this, { name: "HeadwaiterError", code, status, retryAfter: retry_after });
  }
}

const dropped = () =>
  new HeadwaiterError({ code: "unavailable", status: 503, detail: "The connection to the server was lost." });
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Events to loop over with `for await`. Leaving the loop, or `stop()`, ends the subscription. */
class Stream {
  #queue = [];
  #wake = () => {};
  #ended = false;
  #error;
  #leave;

  constructor(leave) {
    this.#leave = leave;
  }

  push(event) {
    this.#queue.push(event);
    this.#wake();
  }

  end(error) {
    if (!this.#ended) [this.#ended, this.#error] = [true, error];
    this.#wake();
  }

  stop() {
    this.#queue = [];
    this.end();
    this.#leave(this);
  }

  /** Called with each event just before the loop is given it. */
  note(event) {}

  async *[Symbol.asyncIterator]() {
    try {
      while (this.#queue.length || !this.#ended) {
        if (!this.#queue.length) await new Promise((wake) => (this.#wake = wake));
        else {
          const event = this.#queue.shift();
          this.note(event);
          yield event;
        }
      }
      if (this.#error) throw this.#error;
    } finally {
      this.stop();
    }
  }
}

/** One run's events. `text` is the answer so far, and `run` is the run as it was when the stream began. */
class RunStream extends Stream {
  text = "";

  constructor(id, after, leave) {
    super(leave);
    Object.assign(this, { id, after, run: null });
  }

  push(event) {
    if (event.seq <= this.after) return;
    this.after = event.seq ?? this.after;
    super.push(event);
    if (event.type === "run.finished") this.end();
  }

  note(event) {
    // After a reconnection the text comes again from the start.
    if (event.type === "text.delta") this.text = event.offset ? this.text + event.text : event.text;
    if (event.type === "text.reset") this.text = "";
    if (event.type === "run.finished") this.text = event.answer ?? "";
  }
}

/** Fires "status" when `status` changes: "connecting", "open", or "closed" with any `error`. */
export class Headwaiter extends EventTarget {
  status = "connecting";
  error = null;
  #url;
  #key;
  #socket;
  #lastId = 0;
  #failures = 0;
  #heartbeat;
  #pending = new Map();
  #runs = new Map();
  /** How far the page had read each run that it left unfinished. */
  #leftAt = new Map();
  #inbox = null;

  /** `key` is a key or token, or a function that gets a fresh one for each connection. */
  constructor({ key, url = new URL(".", import.meta.url) }) {
    super();
    this.#url = new URL(`${url}`.replace(/\/?$/, "/v1/ws"), globalThis.location?.href);
    this.#url.protocol = this.#url.protocol.replace("http", "ws");
    this.#key = key;
    this.#connect();
  }

  /** Any operation of the WebSocket protocol. */
  request(op, fields = {}) {
    return new Promise((resolve, reject) => this.#request(op, fields, resolve, reject));
  }

  /** Starts a run, and resolves to its stream. An answer to a confirmation gives that run's stream. */
  start(goal, options = {}) {
    return new Promise((resolve, reject) => {
      const began = (run) => {
        const stream = this.#runs.get(run.id) ?? this.#stream(run.id, this.#leftAt.get(run.id) ?? 0);
        resolve(Object.assign(stream, { run }));
      };
      this.#request("start", { goal, ...options }, began, reject);
    });
  }

  /** The stream of a run's events after `after`. It replaces any other stream of that run. */
  subscribe(runId, after = 0) {
    this.#runs.get(runId)?.end();
    const stream = this.#stream(runId, after);
    if (this.status === "open") this.#subscribe(stream);
    if (this.status === "closed") stream.end(this.error ?? dropped());
    return stream;
  }

  /** Items as they open and close. Each connection begins with {type: "inbox.listed", data, next}. */
  watchInbox() {
    this.#inbox?.end();
    const stream = new Stream(() => this.#inbox === stream && (this.#inbox = null));
    this.#inbox = stream;
    if (this.status === "open") this.#watch(stream);
    if (this.status === "closed") stream.end(this.error ?? dropped());
    return stream;
  }

  me = () => this.request("me");
  get = (run_id) => this.request("get", { run_id });
  runs = (filters) => this.request("runs", filters);
  send = (run_id, text) => this.request("send", { run_id, text });
  cancel = (run_id) => this.request("cancel", { run_id });
  feedback = (run_id, good, text) => this.request("feedback", { run_id, good, text });
  inbox = (filters) => this.request("inbox", filters);
  resolve = (item_id, action, fields) => this.request("resolve", { item_id, action, ...fields });

  close(error = null) {
    this.error = error;
    this.#become("closed");
    clearInterval(this.#heartbeat);
    this.#socket?.close();
    for (const request of this.#pending.values()) request.reject(error ?? dropped());
    for (const stream of [...this.#runs.values(), this.#inbox]) stream?.end(error);
    this.#pending.clear();
  }

  #stream(id, after) {
    const stream = new RunStream(id, after, () => {
      if (this.#runs.get(id) !== stream) return;
      this.#runs.delete(id);
      this.#leftAt.set(id, stream.after);
      if (this.status === "open") this.request("unsubscribe", { run_id: id }).catch(() => {});
    });
    this.#runs.set(id, stream);
    this.#leftAt.delete(id);
    return stream;
  }

  #subscribe(stream) {
    // Until the server answers, events of this run belong to an earlier subscription.
    stream.joining = true;
    const joined = (run) => Object.assign(stream, { run, joining: false });
    const again = () => this.#runs.get(stream.id) === stream && stream.joining && this.#subscribe(stream);
    this.#request("subscribe", { run_id: stream.id, after: stream.after }, joined, this.#refused(stream, again));
  }

  #watch(stream) {
    const listed = (page) => stream.push({ type: "inbox.listed", ...page });
    this.#request("watch_inbox", {}, listed, this.#refused(stream, () => this.#watch(stream)));
  }

  /** A stream outlasts a lost connection, which resumes it, and a server that asks it to wait. */
  #refused(stream, again) {
    return (error) => {
      if (error.retryAfter) setTimeout(() => this.status === "open" && again(), error.retryAfter * 1000);
      else if (error.code !== "unavailable") stream.end(error);
    };
  }

  // Callbacks, not a promise: a stream must exist before the next frame, which may be its first event.
  #request(op, fields, resolve, reject) {
    if (this.status === "closed") return reject(this.error ?? dropped());
    const id = ++this.#lastId;
    const key = fields.key ?? (WRITES.includes(op) ? randomKey() : undefined);
    const frame = JSON.stringify({ ...fields, key, id, op });
    if (new Blob([frame]).size > LARGEST_FRAME) {
      return reject(new HeadwaiterError({ code: "too_large", status: 413, detail: "A request may have 1 MB." }));
    }
    this.#pending.set(id, { op, frame, resolve, reject, sent: this.status === "open" });
    if (this.status === "open") this.#socket.send(frame);
  }

  async #connect() {
    let key;
    try {
      key = typeof this.#key === "function" ? await this.#key() : this.#key;
    } catch {
      return this.#reconnect();
    }
    if (this.status === "closed") return;
    const socket = (this.#socket = new WebSocket(this.#url));
    socket.onopen = () => socket.send(JSON.stringify({ id: "auth", op: "auth", key: String(key) }));
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => this.#reconnect();
  }

  #reconnect() {
    if (this.status === "closed") return;
    clearInterval(this.#heartbeat);
    this.#become("connecting");
    for (const [id, request] of this.#pending) {
      if (!request.sent || REPEATABLE.has(request.op)) continue;
      this.#pending.delete(id);
      request.reject(dropped());
    }
    const pause = Math.min(100 * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    setTimeout(() => this.#connect(), pause * (0.5 + Math.random() / 2));
  }

  /** Only a key that is refused ends the tries. One that expired in use may be replaced by the next. */
  #greeted(problem) {
    if (problem?.code === "unauthorized") this.close(new HeadwaiterError(problem));
    else if (!problem && this.status === "connecting") this.#opened();
  }

  #opened() {
    const waiting = [...this.#pending.values()];
    this.status = "open";
    for (const stream of this.#runs.values()) this.#subscribe(stream);
    if (this.#inbox) this.#watch(this.#inbox);
    for (const request of waiting) {
      request.sent = true;
      this.#socket.send(request.frame);
    }
    this.#listenForSilence();
    this.dispatchEvent(new Event("status"));
  }

  /** A page cannot see WebSocket pings, so it asks something. No answer means that the line is dead. */
  #listenForSilence() {
    let answered = true;
    const heard = () => ([answered, this.#failures] = [true, 0]);
    this.#heartbeat = setInterval(() => {
      if (answered) {
        answered = false;
        return this.#request("me", {}, heard, heard);
      }
      this.#socket.onclose = this.#socket.onmessage = null;
      this.#socket.close();
      this.#reconnect();
    }, HEARTBEAT_MS);
  }

  #receive(frame) {
    if (frame.id === "auth") return this.#greeted(frame.error);
    this.#failures = 0;
    if (frame.event) return this.#deliver(frame.event);
    if (frame.unsubscribed) return this.#unsubscribed(frame.unsubscribed, frame.error);
    const request = this.#pending.get(frame.id);
    this.#pending.delete(frame.id);
    if (frame.error) request?.reject(new HeadwaiterError(frame.error));
    else request?.resolve(frame.result);
  }

  #deliver(event) {
    if (event.type.startsWith("inbox.") && !event.seq) return this.#inbox?.push(event);
    const stream = this.#runs.get(event.run_id);
    if (!stream || stream.joining) return;
    stream.push(event);
    if (event.type === "run.finished") this.#runs.delete(event.run_id);
  }

  #unsubscribed(name, problem) {
    const stream = name === "inbox" ? this.#inbox : this.#runs.get(name);
    if (!stream || stream.joining) return;
    if (problem?.retry_after) return this.#socket.close();
    stream.end(problem && new HeadwaiterError(problem));
    this.#runs.delete(name);
  }

  #become(status) {
    if (status === this.status) return;
    this.status = status;
    this.dispatchEvent(new Event("status"));
  }
}
