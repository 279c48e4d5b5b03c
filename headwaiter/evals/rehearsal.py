"""A team with stand-ins for some of its tools, which tells nobody and learns nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from headwaiter.models import Model
from headwaiter.specialists.context import ToolContext
from headwaiter.specialists.tools import Tool, ToolSource
from headwaiter.supervisor.loop import Supervisor
from headwaiter.team import Team

StandIn = Callable[[Tool, ToolContext, dict[str, Any]], Awaitable[Any]]
"""Answers a call of the real tool, given its arguments."""


class Rehearsal:
    """A `Runtime` takes it for a team. Approvals, rules and schemas stay as they are."""

    def __init__(self, team: Team, stand_in_for: Callable[[Tool], Tool]) -> None:
        # A tool that specialists share must stay one object.
        swap = cache(stand_in_for)
        specialists = [
            replace(s, tools=[swap(t) if isinstance(t, Tool) else _Swapped(t, swap) for t in s.tools])
            for s in team.specialists
        ]
        # With memories, audits or lessons, a run would depend on those that happened to go before it.
        limits = replace(team.limits, max_error=None)
        self._team = replace(team, specialists=specialists, notify=(), alarms=(), memory=False, limits=limits)
        self.name, self.notify, self.alarms = team.name, self._team.notify, self._team.alarms

    def models(self) -> dict[str, Model]:
        return self._team.models()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Supervisor]:
        async with self._team.open() as supervisor:
            supervisor.office.teaches = False
            yield supervisor


def eval_name(team: Team) -> str:
    """Runs belong to a team by its name, so the real team never carries on what an eval left waiting."""
    return f"{team.name} (eval)"


def standing_in(tool: Tool, stand_in: StandIn) -> Tool:
    async def function(_context: ToolContext, **arguments: Any) -> Any:
        return await stand_in(tool, _context, arguments)

    # A write's fallback is a write too.
    return replace(tool, function=function, fallback=tool.fallback if tool.read_only else None)


@dataclass(frozen=True)
class _Swapped:
    source: ToolSource
    swap: Callable[[Tool], Tool]

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[Tool]]:
        async with self.source.open() as tools:
            yield [self.swap(tool) for tool in tools]
