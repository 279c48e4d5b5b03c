"""A specialist at work: its tools, and the mind that chooses among them."""

from functools import partial
from typing import Protocol

from headwaiter.models import Model
from headwaiter.protocol.state import Call
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import decide
from headwaiter.specialists.specialist import Specialist
from headwaiter.specialists.tools import Tool


class Mind(Protocol):
    model: Model | None
    """With no language model, instructions go unread, so every write needs approval."""

    async def take_step(self, post: "Post", desk: Desk) -> None:
        """Add one step to the task: calls to its tools, or to `finish`."""


class Post:
    def __init__(self, specialist: Specialist, mind: Mind, instructions: str) -> None:
        self.specialist = specialist
        self.mind = mind
        self.instructions = instructions
        """The team's, then its own."""
        self.tools = {tool.name: tool for tool in specialist.ready_tools}

    def only_reads(self, call: Call) -> bool:
        tool = self.tools.get(call.tool)
        return tool.read_only if tool else call.tool != "finish"

    def window(self, desk: Desk) -> int:
        return desk.window(self.mind.model) if self.mind.model else 1_000_000

    async def offered(self, desk: Desk) -> list[Tool]:
        """The tools that this run's user may use."""
        return [tool for tool in self.tools.values() if not tool.allow or await allows(tool, desk)]

    async def allowed(self, desk: Desk, name: str) -> Tool:
        """To a user who may not use it, a tool does not exist."""
        if (tool := self.tools.get(name)) and await allows(tool, desk):
            return tool
        names = ", ".join([tool.name for tool in await self.offered(desk)] + ["finish"])
        raise ToolError(f'There is no tool named "{name}".', hint=f"Your tools are: {names}.")


async def allows(tool: Tool, desk: Desk) -> bool:
    if not tool.allow:
        return True
    rule = partial(tool.allow, desk.context())
    return bool(await decide(f'allow= of tool "{tool.name}"', desk.state.id, rule, if_broken=False))
