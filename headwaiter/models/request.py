"""The one shape of a request to a model, and what its caller provides and may catch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from headwaiter.protocol.replies import Charge, Reply


@dataclass(frozen=True, eq=False)
class Shape:
    """A tool or a structured output. Build it once: its wire forms are cached by identity."""

    name: str
    description: str
    schema: dict[str, Any]


@dataclass(slots=True)
class User:
    text: str


@dataclass(slots=True)
class ToolOutput:
    call_id: str
    text: str


Turn = User | Reply | ToolOutput


@dataclass(slots=True)
class Request:
    system: str
    turns: Sequence[Turn]
    tools: tuple[Shape, ...] = ()
    """When there are any, the model is asked to call at least one."""
    output: Shape | None = None
    """The reply's `text` is then bare JSON, which the caller validates."""
    max_output_tokens: int | None = None
    """Lowers the model's own cap."""


class Meter(Protocol):
    """Accounts for each attempt. Every `reserve` is followed by one `settle` or one `fail`."""

    async def reserve(self, model: str, most: Charge) -> int:
        """Set aside the most that the attempt can cost, and return its number. Raises if it cannot fit."""

    def settle(self, attempt: int, reply: Reply, charge: Charge) -> None: ...

    def fail(self, attempt: int, error: str, detail: str, *, charged: bool) -> None:
        """`error` is a short code. `charged` means that the provider may have done the work."""

    def waiting(self) -> AbstractContextManager[None]:
        """Stop the deadline's clock, for a wait on a rate or concurrency limit."""


class Tally:
    """The meter for calls outside any run: it has no budget, and keeps what each reply cost."""

    def __init__(self) -> None:
        self.charges: list[Charge] = []

    async def reserve(self, model: str, most: Charge) -> int:
        return 0

    def settle(self, attempt: int, reply: Reply, charge: Charge) -> None:
        self.charges.append(charge)

    def fail(self, attempt: int, error: str, detail: str, *, charged: bool) -> None:
        pass

    def waiting(self) -> AbstractContextManager[None]:
        return nullcontext()


class Listener(Protocol):
    """Hears a reply while it is written. Reasoning never reaches it."""

    def text(self, delta: str) -> None: ...

    def arguments(self, index: int, name: str, delta: str) -> None:
        """More of the JSON arguments of the reply's call number `index`."""

    def reset(self) -> None:
        """The attempt failed: forget what it wrote."""


class ModelError(Exception):
    """The provider gave no usable reply. The message names the cause."""


class ModelUnavailable(ModelError):
    """The model and its fallbacks are down, out of quota, or refuse the key or the request."""


class ContextTooLong(ModelError):
    """The prompt does not fit the model's window."""


class ContentRefused(ModelError):
    """A content filter stopped the prompt or the reply."""
