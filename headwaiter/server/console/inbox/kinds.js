/** The words for each kind of item and each action. Which actions apply is for the item to say. */

/** `verbs` rename the actions whose meaning depends on the kind. */
export const KINDS = {
  approval: { title: "Approval", tone: "live", why: "This call runs only if a person approves it." },
  conflict: { title: "Conflict", tone: "warn", why: "Two tasks of one run want to change the same thing." },
  unknown_outcome: {
    title: "Unknown outcome",
    tone: "bad",
    why: "A write may or may not have happened. Check in the system that it writes to.",
    verbs: { answer: "It happened", retry: "It did not: run it again" },
  },
  timeout: { title: "Timed out", tone: "warn", why: "A task passed its deadline. Finished work is kept." },
  stuck: { title: "Stuck", tone: "warn", why: "A task is getting nowhere. Finished work is kept." },
  ping_pong: {
    title: "Passed around",
    tone: "warn",
    why: "Specialists keep handing this task to each other.",
  },
  unroutable: { title: "No owner", tone: "plain", why: "No specialist clearly owns this request." },
  requested: {
    title: "Person requested",
    tone: "live",
    why: "The user, a tool or a specialist asked for a person.",
  },
  low_confidence: {
    title: "Low confidence",
    tone: "warn",
    why: "This answer is held back until a person has checked it.",
    verbs: { reject: "Send back" },
  },
  flagged: {
    title: "Flagged",
    tone: "bad",
    why: "A guard stopped this text.",
    verbs: { approve: "Let it through" },
  },
  budget: { title: "Over budget", tone: "warn", why: "The next model call does not fit the budget." },
  model_unavailable: {
    title: "No model",
    tone: "bad",
    why: "No model answers. The run goes on by itself when one does.",
  },
  audit: {
    title: "Audit",
    tone: "plain",
    why: "A check after the fact. It holds nothing up.",
    verbs: { approve: "It was right", answer: "Correct it", cancel: "Dismiss" },
  },
};

/** An action with `asks` takes a text or an owner first. */
export const ACTIONS = {
  approve: { key: "a", verb: "Approve", done: "Approved" },
  reject: { key: "r", verb: "Reject", done: "Rejected", asks: "Why? The specialist is told" },
  answer: { key: "w", verb: "Write the answer", done: "Answered", asks: "Your words stand as the result" },
  retry: { key: "t", verb: "Retry", done: "Retried" },
  reassign: { key: "o", verb: "Reassign", done: "Reassigned", asks: "New owner" },
  cancel: { key: "x", verb: "Cancel the run", done: "Cancelled" },
};

/** A later release may add kinds. */
export const kindOf = (item) => KINDS[item.kind] ?? { title: item.kind, tone: "plain" };
