"""What is measured. The names and buckets are the GenAI conventions', where they have one."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from time import time
from typing import Literal

from headwaiter.protocol.inbox import Kind
from headwaiter.storage.health import Backlog

SECONDS = tuple(0.01 * 2**power for power in range(14))
COUNTS = tuple(4**power for power in range(14))


@dataclass(frozen=True, slots=True, eq=False)
class Instrument:
    type: Literal["histogram", "counter", "gauge"]
    name: str
    unit: str
    description: str
    buckets: tuple[float, ...] = ()


Labels = dict[str, str]
Reading = tuple[Instrument, float, Labels]
Sink = Callable[[str, list[Reading]], None]
"""Takes what one commit of a tenant's run has added."""

CHAT_TIME = Instrument("histogram", "gen_ai.client.operation.duration", "s", "Model calls", SECONDS)
TOKENS = Instrument("histogram", "gen_ai.client.token.usage", "{token}", "Model calls", COUNTS)
TOOL_TIME = Instrument("histogram", "gen_ai.execute_tool.duration", "s", "Tool calls", SECONDS)
TASK_TIME = Instrument("histogram", "gen_ai.invoke_agent.duration", "s", "Work on a task", SECONDS)
RUN_TIME = Instrument("histogram", "gen_ai.invoke_workflow.duration", "s", "Runs that never paused", SECONDS)
FIRST_TEXT = Instrument("histogram", "headwaiter.time_to_first_text", "s", "Goal to first word", SECONDS)
RUNS = Instrument("counter", "headwaiter.runs", "{run}", "Runs that ended")
ESCALATIONS = Instrument("counter", "headwaiter.escalations", "{item}", "Inbox items opened for a reviewer")
TOOL_CALLS = Instrument("counter", "headwaiter.tool.calls", "{call}", "Tool calls that ended")
TOOL_FAILURES = Instrument(
    "counter", "headwaiter.tool.failures", "{call}", "Tool calls that failed or may have"
)
COST = Instrument("counter", "headwaiter.cost.usd", "", "Dollars spent on models whose price is known")
INBOX_DEPTH = Instrument("gauge", "headwaiter.inbox.depth", "{item}", "Items that wait for a reviewer")
INBOX_AGE = Instrument("gauge", "headwaiter.inbox.age", "s", "How long the oldest of them has waited")
QUEUE_DEPTH = Instrument("gauge", "headwaiter.queue.depth", "{run}", "Runs that wait for a process")
ALL = [value for value in globals().values() if isinstance(value, Instrument)]


def zeros(team: Labels, tools: Collection[str]) -> Iterator[Reading]:
    """A series that begins at zero lets Prometheus see its first increase."""
    yield from ((RUNS, 0, team | {"outcome": outcome}) for outcome in ("done", "failed", "cancelled"))
    yield from ((ESCALATIONS, 0, team | {"kind": kind.value}) for kind in Kind)
    yield from ((TOOL_FAILURES, 0, team | {"gen_ai.tool.name": tool}) for tool in tools)


def gauges(team: Labels, backlog: Backlog) -> Iterator[Reading]:
    now = time()
    yield QUEUE_DEPTH, backlog.queued, team
    for kind in Kind:
        depth, oldest = backlog.inbox.get(kind, (0, now))
        yield INBOX_DEPTH, depth, team | {"kind": kind.value}
        yield INBOX_AGE, max(0, now - oldest), team | {"kind": kind.value}
