"""What a specialist with no language model has settled so far. Each of its steps stores one."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from headwaiter.protocol.state import Task


@dataclass(slots=True)
class Intent:
    tool: str
    request: str
    confidence: float
    values: dict[str, list[Any]] = field(default_factory=dict)
    """Those found for each parameter."""
    asked: str | None = None
    """The parameter that the user was last asked for."""
    misses: int = 0
    """Answers and calls that led nowhere."""
    blocked: bool = False
    """The tool said that another must be called first."""
    then: "Intent | None" = None
    """The blocked one, which this one clears the way for."""

    def dump(self) -> str:
        return orjson.dumps(self).decode()

    @classmethod
    def of(cls, task: Task) -> "Intent | None":
        """None if the task has no steps, or its last was a language model's, under an earlier team."""
        try:
            intent = cls(**orjson.loads(task.steps[-1].reply.text))
        except (IndexError, TypeError, ValueError):
            return None
        if isinstance(intent.then, dict):
            intent.then = cls(**intent.then)
        return intent
