"""What a tool is given, and what it may raise."""

from dataclasses import dataclass, field
from typing import Any, Literal

from headwaiter.errors import BadInput


@dataclass(slots=True, kw_only=True)
class ToolContext:
    run_id: str
    tenant: str
    user: str | None
    thread: str | None
    idempotency_key: str
    """The same for every attempt at one call, across restarts."""
    deps: Any
    """What the team's `lifespan` yielded. Never stored."""
    context: dict[str, Any]
    """Given at the start by a trusted caller. No model sees it."""
    state: dict[str, Any]
    """The thread's JSON. A tool's changes are stored with its result."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """The `output` of each task that this one comes after, as JSON, by task id."""


class ToolError(Exception):
    """A failure that the tool understands. From a write, it says that nothing was written.

    `kind` is "fix" if the model should change the call, "retry" if the fault will pass, and "fatal" if
    the task cannot go on.
    """

    def __init__(
        self, message: str, hint: str | None = None, kind: Literal["fix", "retry", "fatal"] = "fix"
    ) -> None:
        if kind not in ("fix", "retry", "fatal"):
            raise BadInput(f'ToolError(kind={kind!r}) is not valid: use "fix", "retry" or "fatal".')
        super().__init__(message)
        self.message, self.hint, self.kind = str(message), hint, kind

    def __str__(self) -> str:
        return f"{self.message} Hint: {self.hint}" if self.hint else self.message


class Escalate(Exception):
    """Raised by a tool or a guard to call a person. `summary` is what they will read."""

    def __init__(self, summary: str) -> None:
        super().__init__(summary)
        self.summary = str(summary)
