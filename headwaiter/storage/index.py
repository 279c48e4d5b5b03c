"""The rows that are written along with a run's events, so that no query has to fold a journal."""

import time
from datetime import datetime
from typing import Any

import orjson

from headwaiter.protocol.events import Exchange, Outcome, RunStarted, ThreadSummarised
from headwaiter.protocol.inbox import Item, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, CallStatus, RunStatus, State
from headwaiter.protocol.views import view
from headwaiter.storage.database import Sql, Work
from headwaiter.storage.ids import digest

TURN_LENGTH = 4000


def lane_of(started: RunStarted) -> str:
    """Runs in one lane go one at a time, and share their state, cache and record of writes."""
    if started.thread is None:
        return started.run_id
    return digest(started.tenant, started.team, started.user, started.thread)


def statement(query: str, **parameters: Any) -> Work[object]:
    return lambda sql: sql(query, **parameters)


def _timed(query: str, **parameters: Any) -> Work[object]:
    """The time is taken when it runs, since a commit may be retried for minutes."""
    return lambda sql: sql(query, now=time.time(), **parameters)


def new_run(state: State, holder: str | None) -> dict[str, Any]:
    started = state.started
    return {
        "id": state.id,
        "team": started.team,
        "tenant": started.tenant,
        "user_id": started.user or "",
        "thread": started.thread or "",
        "lane": lane_of(started),
        "kind": "goal" if started.job is None else "job",
        "priority": started.priority,
        "started_at": started.at.timestamp(),
        "search": searchable(started.goal[:500]),
        "status": "running" if holder else "queued",
        "runnable": 0 if holder else 1,
        "holder": holder,
        "epoch": 1 if holder else 0,
        "version": started.version,
        "seen": state.seq,
        "snapshot": orjson.dumps(view(state)),
    }


def searchable(text: str) -> str:
    return text.casefold().replace("\0", " ")


def run(state: State, *, release: bool) -> Work[object]:
    shown = view(state)
    calls = [call for call in state.calls.values() if call.tool != "finish"]
    needed = [kind for kind in state.opened if kind is not Kind.AUDIT]
    looped = Kind.PING_PONG in needed or any("no_progress" in task.brakes for task in state.tasks.values())
    ended_well = state.status is RunStatus.DONE and not shown.needs_input and state.good is not False
    turn = None
    if state.heard and (shown.user or shown.thread) and shown.kind == "goal":
        turn = Exchange(clip("\n".join(state.heard), TURN_LENGTH), clip(shown.answer or "", TURN_LENGTH))
    return statement(
        "index_run",
        id=state.id,
        release=release or None,
        status=state.status.value,
        version=state.version,
        finished_at=_seconds(shown.finished_at),
        tasks=len(shown.tasks),
        model_calls=state.usage.model_calls,
        cost_usd=state.usage.cost_usd,
        tool_calls=len(calls),
        tool_failures=sum(call.outcome in (Outcome.ERROR, Outcome.UNKNOWN) for call in calls),
        escalations=len(needed),
        loops=int(looped),
        memorable=int(ended_well and turn is not None and not state.forked),
        needs_input=int(shown.needs_input),
        seen=state.seq,
        turn=turn and orjson.dumps(turn),
        snapshot=orjson.dumps(shown),
    )


def item(state: State, opened: Item) -> Work[object]:
    started = state.started
    # A person was told when the item first opened; its automatic retries are no news.
    is_news = opened.approver == "reviewer" and not opened.details.get("retries")
    return _timed(
        "open_item",
        id=opened.id,
        run_id=state.id,
        team=started.team,
        tenant=started.tenant,
        user_id=started.user or "",
        approver=opened.approver,
        kind=opened.kind.value,
        place=f"{70 if opened.kind is Kind.AUDIT else 50 - started.priority}{opened.id}",
        opened_at=opened.opened_at.timestamp(),
        retry_at=_seconds(opened.retry_at),
        expires_at=_seconds(opened.expires_at),
        notify_at=opened.opened_at.timestamp() if is_news else None,
        body=orjson.dumps(opened),
    )


def closed_item(item_id: str) -> Work[object]:
    return _timed("close_item", id=item_id, decision=None)


def describe_write(run_id: str, call: Call) -> dict[str, Any]:
    done = call.outcome if call.status is CallStatus.DONE else None
    return {
        "run_id": run_id,
        "call_id": call.id,
        "tool": call.tool,
        "arguments": call.arguments,
        "resource": call.resource,
        "outcome": done or ("unknown" if call.unknowns else "pending"),
    }


def write(state: State, lane: str, call: Call, at: datetime) -> Work[object]:
    saved = call.may_write and {
        "lane": lane,
        "tool": call.tool,
        "arguments": digest(call.arguments),
        "resource": call.resource and digest(call.resource),
        "body": orjson.dumps(describe_write(state.id, call) | {"at": at}),
    }

    async def work(sql: Sql) -> None:
        await sql("save_write" if saved else "drop_write", run_id=state.id, call_id=call.id, **(saved or {}))
        await sql("clear_cached_reads", lane=lane)

    return work


def thread_state(lane: str, state: dict[str, Any]) -> Work[object]:
    return statement("save_thread_state", lane=lane, state=orjson.dumps(state))


def thread_summary(lane: str, event: ThreadSummarised) -> Work[object]:
    return statement("save_thread_summary", lane=lane, summary=event.summary.encode(), through=event.through)


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
