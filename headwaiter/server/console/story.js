/** A run as its events tell it. A token or a client is sent fewer events, and so gets a shorter story. */

const ENDED = ["done", "failed", "cancelled"];
const AFTER_MESSAGE = { dispatch: "running", status: "waiting", error: "waiting" };

export class Story {
  status = "queued";
  events = [];
  /** The specialists' tasks and the supervisor's stages, by id. */
  tasks = new Map();
  /** Every item, by id. One that is closed has `closed`, the event that closed it. */
  items = new Map();
  /** Model and tool calls, by the `seq` of their start, or their call id. */
  calls = new Map();
  /** For each event that ended a call, the one that began that attempt. */
  starts = new Map();
  /** Milliseconds in which the run only waited for a person. */
  idle = 0;
  #restingSince = null;

  get ended() {
    return ENDED.includes(this.status);
  }

  get busy() {
    return this.status === "queued" || this.status === "running";
  }

  /** Milliseconds of work, up to its end. */
  get worked() {
    return (this.finished ?? this.events.at(-1)).seen.clock;
  }

  get work() {
    return [...this.tasks.values()].filter((task) => !task.stage);
  }

  get open() {
    return [...this.items.values()].filter((item) => !item.closed);
  }

  /** Notes in `event.seen` its `clock`, the milliseconds of work before it, and its task's `owner` just then. */
  add(event) {
    const at = Date.parse(event.at);
    if (this.#restingSince) this.idle += at - this.#restingSince;
    const rests = event.type === "run.waiting" || (this.status === "waiting" && event.type === "user.sent");
    this.#restingSince = rests ? at : null;
    this.events.push(event);
    const task = this.tasks.get(taskOf(event));
    const clock = Math.max(0, at - Date.parse(this.events[0].at) - this.idle);
    event.seen = { clock, owner: event.message?.owner ?? task?.owner };
    FOLDS[event.type]?.(this, event, task);
  }

  /** A task's dispatch is not shown to everyone, but it begins as soon as those before it end. */
  statusOf(task) {
    const ready = task.after.every((id) => (this.tasks.get(id)?.status ?? "done") === "done");
    if (task.status === "pending" && ready && this.status !== "queued")
      return this.busy ? "running" : "waiting";
    return task.status;
  }
}

const taskOf = (event) => event.task_id ?? event.message?.task_id ?? event.item?.task_id;

const newTask = (fields) => ({ after: [], calls: [], status: "pending", ...fields });

function begin(story, key, event, task) {
  const call = { started: event };
  story.calls.set(key, call);
  task?.calls.push(call);
  return call;
}

/** A call that was refused has an end and no start. */
function end(story, key, event, task) {
  const call = story.calls.get(key) ?? begin(story, key, event, task);
  call.finished = event;
  story.starts.set(event, call.started);
}

function endStages(story) {
  for (const task of story.tasks.values()) if (task.stage) task.status = "done";
}

function close(story, event) {
  const item = story.items.get(event.item_id);
  if (!item) return;
  item.closed = event;
  if (item.kind === "audit") return;
  const task = story.tasks.get(item.task_id);
  const settles = !item.details.tool && ["approve", "answer"].includes(event.action);
  if (task && settles) task.status = "done";
  if (story.status === "waiting") story.status = "running";
}

const FOLDS = {
  "run.claimed": (story) => (story.status = "running"),
  "run.waiting": (story, event) => Object.assign(story, { status: "waiting", meanwhile: event.answer }),
  "run.forked": (story, event) => {
    story.status = "queued";
    for (const item of story.open) item.closed = event;
  },
  "run.finished": (story, event) => {
    Object.assign(story, { status: event.status, finished: event });
    for (const task of story.tasks.values()) {
      if (!["done", "needs_input", "cancelled"].includes(task.status))
        task.status = event.status === "done" ? "done" : "cancelled";
    }
  },
  "stage.started": (story, { task_id: id, stage, deadline }, task) => {
    endStages(story);
    story.status = "running";
    story.tasks.set(id, {
      ...(task ?? newTask({ id, owner: "supervisor", stage })),
      status: "running",
      deadline,
    });
  },
  "plan.made": (story, event) => {
    endStages(story);
    story.status = "running";
    for (const task of story.work)
      if (task.status === "pending" && !task.calls.length) story.tasks.delete(task.id);
    for (const task of event.tasks)
      story.tasks.set(task.id, newTask({ ...task, status: task.result ? "done" : "pending" }));
  },
  message: (story, { message: { task_id: id, owner, type, payload, deadline } }, known) => {
    const task = known ?? newTask({ id, instruction: payload.instruction });
    story.tasks.set(id, Object.assign(task, { owner, deadline, status: AFTER_MESSAGE[type] ?? task.status }));
    if (type === "result") task.result = payload;
  },
  "task.accepted": (story, event, task) =>
    task && (task.status = task.result?.status === "need_input" ? "needs_input" : "done"),
  "task.moved": (story, { owner }, task) =>
    task && Object.assign(task, owner ? { owner, status: "pending", result: null } : { status: "cancelled" }),
  "deadline.moved": (story, event, task) => task && (task.deadline = event.deadline),
  "model.started": (story, event, task) => begin(story, event.seq, event, task),
  "model.finished": (story, event, task) => end(story, event.attempt, event, task),
  "model.failed": (story, event, task) => end(story, event.attempt, event, task),
  "tool.started": (story, event, task) => begin(story, event.call_id, event, task),
  "tool.finished": (story, event, task) => end(story, event.call_id, event, task),
  "inbox.opened": (story, { item }, task) => {
    story.items.set(item.id, { ...item });
    if (task && item.kind !== "audit" && !story.ended) task.status = "waiting";
  },
  "inbox.resolved": close,
  "inbox.withdrawn": close,
};
