"""Inbox items: why a person is needed, and what they can do about it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal


class Kind(StrEnum):
    APPROVAL = "approval"
    CONFLICT = "conflict"
    UNKNOWN_OUTCOME = "unknown_outcome"
    TIMEOUT = "timeout"
    STUCK = "stuck"
    PING_PONG = "ping_pong"
    UNROUTABLE = "unroutable"
    REQUESTED = "requested"
    LOW_CONFIDENCE = "low_confidence"
    FLAGGED = "flagged"
    BUDGET = "budget"
    MODEL_UNAVAILABLE = "model_unavailable"
    AUDIT = "audit"


class Action(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    ANSWER = "answer"
    RETRY = "retry"
    REASSIGN = "reassign"
    CANCEL = "cancel"


ACTIONS = {
    Kind.APPROVAL: (Action.APPROVE, Action.REJECT, Action.CANCEL),
    Kind.CONFLICT: (Action.APPROVE, Action.REJECT, Action.CANCEL),
    Kind.UNKNOWN_OUTCOME: (Action.ANSWER, Action.RETRY, Action.CANCEL),
    Kind.TIMEOUT: (Action.RETRY, Action.REASSIGN, Action.ANSWER, Action.CANCEL),
    Kind.STUCK: (Action.RETRY, Action.REASSIGN, Action.ANSWER, Action.CANCEL),
    Kind.PING_PONG: (Action.REASSIGN, Action.ANSWER, Action.CANCEL),
    Kind.UNROUTABLE: (Action.REASSIGN, Action.ANSWER, Action.CANCEL),
    Kind.REQUESTED: (Action.REASSIGN, Action.ANSWER, Action.CANCEL),
    Kind.LOW_CONFIDENCE: (Action.APPROVE, Action.REJECT, Action.ANSWER, Action.CANCEL),
    Kind.FLAGGED: (Action.APPROVE, Action.ANSWER, Action.CANCEL),
    Kind.BUDGET: (Action.RETRY, Action.ANSWER, Action.CANCEL),
    Kind.MODEL_UNAVAILABLE: (Action.RETRY, Action.ANSWER, Action.CANCEL),
    Kind.AUDIT: (Action.APPROVE, Action.ANSWER, Action.CANCEL),
}

OUTLIVES_THE_RUN = (Kind.UNKNOWN_OUTCOME, Kind.AUDIT)

Approver = Literal["reviewer", "user"]

SYSTEM = "headwaiter"
"""Who decided, when nobody did."""


@dataclass(slots=True, kw_only=True)
class Item:
    """Something that needs a person."""

    id: str
    run_id: str
    task_id: str | None
    kind: Kind
    summary: str
    details: dict[str, Any] = field(default_factory=dict)
    actions: list[Action]
    opened_at: datetime
    approver: Approver = "reviewer"
    call_id: str | None = None
    """Set when the item holds up one call. Otherwise it holds up its whole task."""
    retry_at: datetime | None = None
    """When it will be retried with no one asking."""
    expires_at: datetime | None = None
    """When the run will fail if no one has decided."""


class Halt(Exception):
    """Raised anywhere in a task to stop it and bring in a person."""

    def __init__(self, kind: Kind, summary: str, **details: Any) -> None:
        super().__init__(summary)
        self.kind = kind
        self.summary = summary
        self.details = details
