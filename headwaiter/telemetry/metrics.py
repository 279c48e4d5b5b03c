"""Turns the events that this process commits into readings, once, for whichever sinks want them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from headwaiter.protocol import events as ev
from headwaiter.protocol.replies import Charge
from headwaiter.protocol.state import State
from headwaiter.telemetry import attributes
from headwaiter.telemetry import instruments as to
from headwaiter.telemetry.holding import forget_unheld
from headwaiter.telemetry.instruments import Labels, Reading, Sink


@dataclass(slots=True)
class _UnderWay:
    """What a held run has begun and not ended."""

    first_leg: bool
    chats: dict[int, ev.ModelStarted] = field(default_factory=dict)
    tools: dict[str, datetime] = field(default_factory=dict)
    tasks: dict[str, datetime] = field(default_factory=dict)


class Metrics:
    def __init__(self, team: Labels, tools: Collection[str], held: Collection[str]) -> None:
        self.sinks: list[Sink] = []
        self._team, self._tools, self._held = team, tools, held
        self._runs: dict[str, _UnderWay] = {}

    def observe(self, state: State, events: list[ev.Event]) -> None:
        if events[0].seq == 1:
            return
        if (run := self._runs.get(state.id)) is None:
            forget_unheld(self._runs, self._held)
            run = self._runs[state.id] = _UnderWay(first_leg=events[0].seq == 2)
        readings: list[Reading] = []
        for event in events:
            match event:
                case ev.ModelStarted():
                    run.chats[event.seq] = event
                case ev.ModelFinished() | ev.ModelFailed() if event.attempt in run.chats:
                    readings += self._chat(run.chats.pop(event.attempt), event)
                case ev.MessageSent(message=message) if message.type == "dispatch":
                    run.tasks[message.task_id] = event.at
                case ev.MessageSent(message=message) if message.task_id in run.tasks:
                    seconds = _seconds(run.tasks.pop(message.task_id), event.at)
                    readings.append((to.TASK_TIME, seconds, {"gen_ai.agent.name": message.owner}))
                case ev.ToolStarted():
                    run.tools[event.call_id] = event.at
                case ev.ToolFinished() if event.tool != "finish":
                    readings += self._tool(run.tools.pop(event.call_id, None), event)
                case ev.InboxOpened(item=item) if item.approver == "reviewer":
                    if not item.details.get("retries"):
                        readings.append((to.ESCALATIONS, 1, self._team | {"kind": item.kind.value}))
                case ev.RunWaiting():
                    run.first_leg = False
                case ev.RunFinished():
                    readings += self._finish(state.started, event, timed=run.first_leg)
        if isinstance(events[-1], ev.RunWaiting | ev.RunFinished):
            del self._runs[state.id]
        for sink in self.sinks:
            sink(state.started.tenant, readings)

    def _chat(self, started: ev.ModelStarted, ended: ev.ModelFinished | ev.ModelFailed) -> Iterator[Reading]:
        labels = attributes.chat(started)
        if isinstance(ended, ev.ModelFinished):
            charge = ended.charge
            yield to.TOKENS, charge.input_tokens, labels | {"gen_ai.token.type": "input"}
            yield to.TOKENS, charge.output_tokens, labels | {"gen_ai.token.type": "output"}
        else:
            charge = started.reserved if ended.charged else Charge()
            labels["error.type"] = ended.error
        yield to.CHAT_TIME, _seconds(started.at, ended.at), labels
        if charge.cost_usd is not None:
            yield to.COST, charge.cost_usd, self._team | {"gen_ai.request.model": started.model}

    def _tool(self, began: datetime | None, event: ev.ToolFinished) -> Iterator[Reading]:
        # A model may ask for any name, and each would be a new series.
        labels = {"gen_ai.tool.name": event.tool if event.tool in self._tools else "(no such tool)"}
        yield to.TOOL_CALLS, 1, self._team | labels | {"outcome": event.outcome.value}
        if failure := attributes.FAILURES.get(event.outcome):
            yield to.TOOL_FAILURES, 1, self._team | labels
            labels["error.type"] = failure
        if began:
            yield to.TOOL_TIME, _seconds(began, event.at), labels

    def _finish(self, started: ev.RunStarted, event: ev.RunFinished, *, timed: bool) -> Iterator[Reading]:
        yield to.RUNS, 1, self._team | {"outcome": event.status}
        if timed and event.status == "done" and started.job is None:
            yield to.RUN_TIME, _seconds(started.at, event.at), {"gen_ai.workflow.name": started.team}
            yield to.FIRST_TEXT, _seconds(started.at, event.first_text_at or event.at), self._team


def _seconds(start: datetime, end: datetime) -> float:
    return max(0.0, (end - start).total_seconds())
