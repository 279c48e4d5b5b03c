"""`@tool`: a function, its schema, and the policy that code applies to calls of it."""

import re
import string
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict, Unpack, overload, runtime_checkable

from headwaiter.errors import BadInput
from headwaiter.models import Shape
from headwaiter.protocol.inbox import Approver
from headwaiter.specialists.context import ToolContext
from headwaiter.specialists.signature import Hints, Signature, context_parameter, read_docstring

RESERVED = ("finish", "read_context")
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    idempotent: bool
    approval: bool | Callable[..., Any]
    approver: Approver | Callable[..., Any]
    confirm: Callable[..., Any]
    allow: Callable[[ToolContext], Any]
    resource: str
    timeout: float
    retries: int
    fallback: Callable[..., Any]
    cache: float
    examples: Sequence[str]
    reply: str
    needs_model: bool


@dataclass(kw_only=True, eq=False)
class Tool:
    name: str
    description: str
    function: Callable[..., Any]
    signature: Signature
    read_only: bool = False
    idempotent: bool = False
    approval: bool | Callable[..., Any] | None = None
    """None asks for approval unless the tool is `read_only`."""
    approver: Approver | Callable[..., Any] = "reviewer"
    confirm: Callable[..., Any] | None = None
    allow: Callable[[ToolContext], Any] | None = None
    resource: str | None = None
    timeout: float = 30
    retries: int = 3
    fallback: Callable[..., Any] | None = None
    cache: float = 0
    examples: Sequence[str] = ()
    reply: str | None = None
    needs_model: bool = False
    """With no language model, a request for it goes to a person."""
    shape: Shape = field(init=False, repr=False)
    context_parameter: str | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.shape = Shape(self.name, self.description, self.signature.schema)
        self.context_parameter = context_parameter(self.function)
        if isinstance(self.fallback, Tool):
            self.fallback = self.fallback.function
        if problem := self._problem():
            raise BadInput(f'Tool "{self.name}" {problem}')

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """Call the function itself, with no policy: for your own code and tests."""
        return self.function(*arguments, **named)

    def _problem(self) -> str | None:
        parameters = self.signature.schema.get("properties", {})
        if not NAME.fullmatch(self.name) or self.name in RESERVED:
            return f"needs another name: up to 64 letters, digits, _ or -, and not {' or '.join(RESERVED)}."
        if self.approver not in ("reviewer", "user") and not callable(self.approver):
            return f'has approver={self.approver!r}. Use "reviewer", "user" or a function.'
        if not isinstance(self.approval, bool | None) and not callable(self.approval):
            return f"has approval={self.approval!r}. Use True, False or a function of the arguments."
        if self.cache and not self.read_only:
            return "has cache= but is not read_only. Only reads can be cached."
        if not self.timeout > 0 or self.retries < 0:
            return "needs a timeout above 0, and retries of 0 or more."
        if isinstance(self.examples, str):
            return "has one string as its examples. Give a list."
        for _, name, _, _ in string.Formatter().parse(self.resource or ""):
            if name is not None and re.split(r"[.\[]", name)[0] not in parameters:
                return f"has {{{name}}} in its resource, but its parameters are: {', '.join(parameters)}."
        return None


@runtime_checkable
class ToolSource(Protocol):
    """Tools that exist only while the runtime does, such as an MCP server's."""

    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]: ...


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Make a tool of an `async` or plain function. A plain one runs in a thread."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise BadInput(f'@tool has no option "{min(unknown)}". It has: {", ".join(Options.__annotations__)}.')

    def wrap(function: Callable[..., Any]) -> Tool:
        description, described = read_docstring(function)
        given: dict[str, Any] = {"name": function.__name__, "description": description, **options}
        return Tool(function=function, signature=Hints(function, described), **given)

    return wrap(function) if function else wrap
