"""The instruments. Each process counts the events that it commits; the gauges are the database's."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from opentelemetry.metrics import Meter, Observation

from headwaiter.protocol import events as ev
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.replies import Charge
from headwaiter.protocol.state import State
from headwaiter.storage.health import Backlog
from headwaiter.telemetry import attributes
from headwaiter.telemetry.holding import forget_unheld

# The buckets that the GenAI conventions advise.
SECONDS = [0.01 * 2**power for power in range(14)]
TOKENS = [4**power for power in range(14)]

COUNTERS = {
    "runs": ("{run}", "Runs that ended", ("outcome",)),
    "escalations": ("{item}", "Inbox items opened for a reviewer", ("kind",)),
    "tool.calls": ("{call}", "Tool calls that ended", ("gen_ai.tool.name", "outcome")),
    "tool.failures": ("{call}", "Tool calls that failed or whose outcome is unknown", ("gen_ai.tool.name",)),
    "cost.usd": ("", "Dollars spent on models whose price is known", ("gen_ai.request.model",)),
}
GAUGES = {
    "inbox.depth": ("{item}", "Items that wait for a reviewer", ("kind",)),
    "inbox.age": ("s", "How long the oldest of them has waited", ("kind",)),
    "queue.depth": ("{run}", "Runs that wait for a process", ()),
}


@dataclass(slots=True)
class _UnderWay:
    """What a held run has begun and not ended."""

    first_leg: bool
    chats: dict[int, ev.ModelStarted] = field(default_factory=dict)
    tools: dict[str, datetime] = field(default_factory=dict)
    tasks: dict[str, datetime] = field(default_factory=dict)


class Metrics:
    def __init__(self, meter: Meter, team: str, tools: Collection[str], held: Collection[str]) -> None:
        self._team, self._tools, self._held = {"headwaiter.team": team}, tools, held
        self._runs: dict[str, _UnderWay] = {}
        histogram = partial(meter.create_histogram, unit="s", explicit_bucket_boundaries_advisory=SECONDS)
        self._duration = histogram("gen_ai.client.operation.duration", description="Model calls")
        self._tool_duration = histogram("gen_ai.execute_tool.duration", description="Tool calls")
        self._agent_duration = histogram("gen_ai.invoke_agent.duration", description="Work on a task")
        self._run_duration = histogram(
            "gen_ai.invoke_workflow.duration", description="Runs that never paused"
        )
        self._first_text = histogram("headwaiter.time_to_first_text", description="Goal to first word")
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", "Model calls", explicit_bucket_boundaries_advisory=TOKENS
        )
        # Sums are kept here and read when collected, as the SDK takes 10 µs to add to one.
        self._values: dict[str, defaultdict[tuple[str, ...], float]] = {
            name: defaultdict(int) for name in COUNTERS | GAUGES
        }
        for make, table in (
            (meter.create_observable_counter, COUNTERS),
            (meter.create_observable_gauge, GAUGES),
        ):
            for name, (unit, description, labels) in table.items():
                make(f"headwaiter.{name}", [self._reader(name, labels)], unit, description)
        # A series that begins at zero lets Prometheus see its first increase.
        self._values["runs"].update({(outcome,): 0 for outcome in ("done", "failed", "cancelled")})
        self._values["escalations"].update({(kind.value,): 0 for kind in Kind})
        self._values["tool.failures"].update({(tool,): 0 for tool in tools})

    def _reader(self, name: str, labels: tuple[str, ...]) -> Callable[[object], Iterable[Observation]]:
        return lambda _: [
            Observation(value, self._team | dict(zip(labels, key, strict=True)))
            for key, value in list(self._values[name].items())
        ]

    def show(self, backlog: Backlog) -> None:
        now = time.time()
        self._values["queue.depth"][()] = backlog.queued
        for kind in Kind:
            depth, oldest = backlog.inbox.get(kind, (0, now))
            self._values["inbox.depth"][kind.value,] = depth
            self._values["inbox.age"][kind.value,] = max(0, now - oldest)

    def observe(self, state: State, events: list[ev.Event]) -> None:
        if events[0].seq == 1:
            return
        if (run := self._runs.get(state.id)) is None:
            forget_unheld(self._runs, self._held)
            run = self._runs[state.id] = _UnderWay(first_leg=events[0].seq == 2)
        for event in events:
            match event:
                case ev.ModelStarted():
                    run.chats[event.seq] = event
                case ev.ModelFinished() | ev.ModelFailed() if event.attempt in run.chats:
                    self._chat(run.chats.pop(event.attempt), event)
                case ev.MessageSent():
                    self._message(run, event)
                case ev.ToolStarted():
                    run.tools[event.call_id] = event.at
                case ev.ToolFinished() if event.tool != "finish":
                    self._tool(run.tools.pop(event.call_id, None), event)
                case ev.InboxOpened(item=item) if item.approver == "reviewer" and not item.details.get(
                    "retries"
                ):
                    self._values["escalations"][item.kind.value,] += 1
                case ev.RunWaiting():
                    run.first_leg = False
                case ev.RunFinished():
                    self._finish(state.started, event, timed=run.first_leg)
        if isinstance(events[-1], ev.RunWaiting | ev.RunFinished):
            del self._runs[state.id]

    def _chat(self, started: ev.ModelStarted, ended: ev.ModelFinished | ev.ModelFailed) -> None:
        labels = attributes.chat(started)
        if isinstance(ended, ev.ModelFinished):
            charge = ended.charge
            self._tokens.record(charge.input_tokens, labels | {"gen_ai.token.type": "input"})
            self._tokens.record(charge.output_tokens, labels | {"gen_ai.token.type": "output"})
        else:
            charge = started.reserved if ended.charged else Charge()
            labels["error.type"] = ended.error
        self._duration.record(_seconds(started.at, ended.at), labels)
        if charge.cost_usd is not None:
            self._values["cost.usd"][started.model,] += charge.cost_usd

    def _message(self, run: _UnderWay, event: ev.MessageSent) -> None:
        message = event.message
        if message.type == "dispatch":
            run.tasks[message.task_id] = event.at
        elif began := run.tasks.pop(message.task_id, None):
            self._agent_duration.record(_seconds(began, event.at), {"gen_ai.agent.name": message.owner})

    def _tool(self, began: datetime | None, event: ev.ToolFinished) -> None:
        # A model may ask for any name, and each would be a new series.
        name = event.tool if event.tool in self._tools else "(no such tool)"
        self._values["tool.calls"][name, event.outcome.value] += 1
        if failure := attributes.FAILURES.get(event.outcome):
            self._values["tool.failures"][name,] += 1
        if began:
            labels = {"gen_ai.tool.name": name} | ({"error.type": failure} if failure else {})
            self._tool_duration.record(_seconds(began, event.at), labels)

    def _finish(self, started: ev.RunStarted, event: ev.RunFinished, *, timed: bool) -> None:
        self._values["runs"][event.status,] += 1
        if timed and event.status == "done" and started.job is None:
            self._run_duration.record(_seconds(started.at, event.at), {"gen_ai.workflow.name": started.team})
            self._first_text.record(_seconds(started.at, event.first_text_at or event.at), self._team)


def _seconds(start: datetime, end: datetime) -> float:
    return max(0.0, (end - start).total_seconds())
