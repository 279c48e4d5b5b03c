"""What a model said and what it cost, in the one shape that every provider is read into."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class ToolCall:
    id: str
    """The provider's id, made non-empty and distinct. It is echoed back, and is never a key of ours."""
    name: str
    arguments: str
    """JSON as the model wrote it, which may be invalid."""


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    carry: dict[str, Any] | None = None
    """Reasoning and signatures that the provider wants back with this turn. Never shown."""
    cut_off: bool = False
    """The output cap ended it, so its last call or its text is incomplete."""


@dataclass
class Charge:
    """What one attempt at a model call cost, or at most can."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None when the model's price is unknown."""
    cached_tokens: int = 0
    """Part of `input_tokens`."""
    reasoning_tokens: int = 0
    """Part of `output_tokens`."""
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens
