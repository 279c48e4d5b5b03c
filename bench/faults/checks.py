"""The promises, held against the outside ledger and bill, what the customers saw, and the database."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import orjson

from bench.faults.orders import APPROVAL_ABOVE, RUN_USD, Order, tenant_usd
from bench.faults.world import World, Write
from headwaiter.protocol import transitions
from headwaiter.protocol.events import Event
from headwaiter.protocol.fold import apply, fold
from headwaiter.protocol.views import Run
from headwaiter.runtime.records import Records
from tests.services import number_from

_ROUNDING = 1e-9
_NOTHING_LEFT_IN = ("turns", "reservations", "signals", "runs WHERE holder IS NOT NULL OR runnable = 1")


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)
    """How often the campaign reached the cases that it is for."""


async def check(db: str, orders: list[Order], world: World) -> Findings:
    found, by_account = Findings(), defaultdict(list)
    async with Records(db) as records:
        goals = Counter(run.goal for run in await records.runs(limit=2 * len(orders)))
        for order in orders:
            problems, ledger = list(order.complaints), world.ledger[order.number]
            if goals[order.goal] != 1 or not order.run_id:
                problems.append(f"it has {goals[order.goal]} runs, and was acknowledged as {order.run_id}")
            elif broken := list(_journal(events := await records.history(order.run_id))):
                problems += [*broken, *_writes(order, ledger), *_stream(order, events)]
            else:
                run = await records.get(order.run_id)
                problems += _index(run, events)
                problems += _ending(order, run, events)
                problems += _writes(order, ledger)
                problems += _intents(ledger, events)
                problems += _stream(order, events)
                by_account[order.tenant, order.account] += _refunds_seen_through(ledger, events)
                found.seen += _tally(order, run, events, ledger)
            if world.bill[order.number] > RUN_USD + _ROUNDING:
                problems.append(f"budget passed: its model calls cost ${world.bill[order.number]:.2f}")
            found.problems += [f"order {order.number} ({order.run_id}): {problem}" for problem in problems]
        found.problems += await _leftovers(db)
    for refunds in by_account.values():
        found.problems += overlaps(refunds)
        found.seen["writes checked for taking turns"] += len(refunds)
    for (tenant, _), usd in world.daily_bill.items():
        if usd > tenant_usd(len(orders)) + _ROUNDING:
            found.problems.append(f"budget passed: tenant {tenant} spent ${usd:.2f} in a day")
    return found


async def _leftovers(db: str) -> list[str]:
    counts = {
        rows: await asyncio.to_thread(number_from, db, f"SELECT count(*) FROM {rows}")
        for rows in _NOTHING_LEFT_IN
    }
    return [f"{left:.0f} left in {rows}" for rows, left in counts.items() if left]


def _journal(events: list[Event]) -> Iterator[str]:
    if [event.seq for event in events] != list(range(1, len(events) + 1)):
        yield "its journal has a gap"
    state = fold(events[:1])
    for event in events[1:]:
        try:
            transitions.check(state, event)
            apply(state, event)
        except Exception as error:  # noqa: BLE001 - whatever it is, it is a finding
            yield f"its journal does not fold at event {event.seq}: {error!r}"
            return


def _index(run: Run, events: list[Event]) -> Iterator[str]:
    state = fold(events)
    if (state.status, set(state.items)) != (run.status, {item.id for item in run.inbox}):
        yield f"its journal says {state.status} with {list(state.items)}, but it is shown as {run.status}"


def _ending(order: Order, run: Run, events: list[Event]) -> Iterator[str]:
    at_rest = {"done": True, "cancelled": order.cancel_sent, "waiting": bool(run.inbox)}
    if order.cancelled and run.status != "cancelled":
        yield f"an acknowledged cancellation was lost: it is {run.status}"
    if not at_rest.get(run.status):
        yield f"it neither ended well nor waits for a person: it is {run.status} ({run.error})"
    elif not order.served:
        yield f"its customer was never told that it is {run.status}"
    recorded = {event.item_id for event in events if event.type in ("inbox.resolved", "inbox.withdrawn")}
    if lost := set(order.decided) - recorded:
        yield f"an acknowledged decision was lost: {lost}"


def _writes(order: Order, ledger: list[Write]) -> Iterator[str]:
    for tool, times in Counter(write.tool for write in ledger).items():
        if times > 1:
            yield f"written twice: {tool} took effect {times} times"
    for write in (write for write in ledger if write.tool == "refund"):
        allowed = [arguments for at, arguments in order.approved if at < write.at]
        if order.amount <= APPROVAL_ABOVE and not order.approved:
            allowed.append(order.arguments)
        if write.arguments not in allowed:
            yield f"written unapproved: refund({write.arguments}), where {allowed} were allowed"


def _intents(ledger: list[Write], events: list[Event]) -> Iterator[str]:
    started = {f"{e.run_id}-{e.call_id}": e.arguments for e in events if e.type == "tool.started" and e.write}
    for write in ledger:
        if started.get(write.key) != write.arguments:
            yield f"written with no intent on disk: {write.tool}({write.arguments})"
    if imagined := (_succeeded(events) & started.keys()) - {write.key for write in ledger}:
        yield f"its journal reports writes that never happened: {imagined}"


def _succeeded(events: list[Event]) -> set[str]:
    return {f"{e.run_id}-{e.call_id}" for e in events if e.type == "tool.finished" and e.outcome == "ok"}


def _refunds_seen_through(ledger: list[Write], events: list[Event]) -> list[Write]:
    """A write whose outcome is unknown has given up its turn, and the service may still be busy with it."""
    return [write for write in ledger if write.tool == "refund" and write.key in _succeeded(events)]


def overlaps(writes: list[Write]) -> Iterator[str]:
    """Of writes to one resource."""
    for earlier, later in pairwise(sorted(writes, key=lambda write: write.at)):
        if later.at < earlier.until:
            yield f"written out of turn: {later.key} began before {earlier.key} had ended"


def _stream(order: Order, events: list[Event]) -> Iterator[str]:
    stored = [(event.seq, event.type, orjson.loads(orjson.dumps(event.at))) for event in events]
    for position, seen in enumerate(order.events):
        if stored[position : position + 1] != [seen]:
            yield f"its customer saw {seen} where the journal has {stored[position : position + 1]}"
            return


def _tally(order: Order, run: Run, events: list[Event], ledger: list[Write]) -> Counter[str]:
    items = [event.item for event in events if event.type == "inbox.opened"]
    return Counter(
        [f"runs {run.status}"]
        + [f"items: {item.details['budget'] if item.kind == 'budget' else item.kind}" for item in items]
    ) + Counter(
        {
            "writes": len(ledger),
            "events streamed": len(order.events),
            "model calls cut short by a lost holder": sum(
                event.type == "model.failed" and event.error == "interrupted" for event in events
            ),
        }
    )
