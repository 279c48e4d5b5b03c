"""A specialist is plain data: a name, what it is for, and at most 15 tools."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import BaseModel

from headwaiter.errors import BadInput
from headwaiter.models import Model
from headwaiter.protocol.messages import SUPERVISOR, Result
from headwaiter.specialists.tools import NAME, Tool, ToolSource

MOST_TOOLS = 15


@dataclass(eq=False)
class Specialist:
    name: str
    description: str
    tools: Sequence[Tool | ToolSource] = ()
    _: KW_ONLY
    instructions: str = ""
    examples: Sequence[str] = ()
    model: str | Model | None = None
    deadline: float | None = None
    output: type[BaseModel] | None = None
    check: Callable[[Result], Any] | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BadInput(f'Specialist "{self.name}" {problem}')

    @property
    def ready_tools(self) -> list[Tool]:
        """All of them, once the runtime has opened its tool sources."""
        return [tool for tool in self.tools if isinstance(tool, Tool)]

    def _problem(self) -> str | None:
        if not isinstance(self.name, str) or not NAME.fullmatch(self.name) or self.name == SUPERVISOR:
            return f'needs another name: up to 64 letters, digits, _ or -, and not "{SUPERVISOR}".'
        if not isinstance(self.description, str) or not self.description.strip():
            return "needs a description: the supervisor routes by it."
        if not isinstance(self.tools, list | tuple) or isinstance(self.examples, str):
            return "needs its tools and its examples as lists."
        for tool in self.tools:
            if not isinstance(tool, Tool | ToolSource):
                return (
                    f"has {getattr(tool, '__name__', tool)!r}, which is not a tool. Decorate it with @tool."
                )
        if len(self.tools) > MOST_TOOLS:
            return (
                f"has {len(self.tools)} tools; the limit is {MOST_TOOLS}. "
                'Split it by domain, such as "refunds" and "invoices".'
            )
        if twice := repeated(tool.name for tool in self.ready_tools):
            return f'has two tools named "{twice}". Rename one.'
        if self.deadline is not None and not 0 < self.deadline < 1e8:
            return "needs a deadline of more than 0 seconds."
        if self.output and not (isinstance(self.output, type) and issubclass(self.output, BaseModel)):
            return "needs a pydantic model as its output."
        return None


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
