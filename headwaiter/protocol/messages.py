"""What the supervisor and its specialists say to each other. `schemas/message.json` is the authority."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

SUPERVISOR = "supervisor"
WHOLE_GOAL = "Do what the user asks."
"""The instruction of a task that no plan made."""

MessageType = Literal["dispatch", "result", "status", "error"]


@dataclass(kw_only=True)
class Message:
    message_id: str
    task_id: str
    type: MessageType
    sender: str
    receiver: str
    owner: str
    intent: str
    payload: dict[str, Any]
    context_ref: str
    priority: int
    deadline: datetime


@dataclass(kw_only=True)
class Result:
    """The payload of a `result` message."""

    status: Literal["done", "not_mine", "need_input", "cannot"] = "done"
    answer: str
    confidence: float
    """The lower of what the specialist stated and what its evidence bears out."""
    evidence: list[str] = field(default_factory=list)
    output: Any = None
    suggest: str | None = None
    doubt: str | None = None
    """Why the confidence is lower than stated."""
