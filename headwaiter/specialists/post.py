"""A specialist at work: its tools, and the mind that chooses among them."""

from typing import Protocol

from headwaiter.models import Model
from headwaiter.protocol.state import Call
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import decide, log_fault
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


async def allows(tool: Tool, desk: Desk) -> bool:
    try:
        return not tool.allow or bool(await decide(tool.allow, desk.context()))
    except Exception as error:  # noqa: BLE001 - a rule that fails allows nothing
        log_fault(f'allow= of tool "{tool.name}"', error, desk.state.id)
        return False
