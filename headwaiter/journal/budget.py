"""A budget is never exceeded: the most that a model call can cost is reserved before it is sent."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

from headwaiter.errors import Unavailable
from headwaiter.journal.clock import Clock
from headwaiter.journal.journal import Journal, now
from headwaiter.protocol.events import BudgetWarning, ModelFailed, ModelFinished, ModelStarted
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.replies import Charge, Reply
from headwaiter.storage import spending
from headwaiter.storage.ids import new_id

Budget = Literal["tokens", "cost_usd", "tenant_usd_per_day"]
WARN_AT = 0.8
_FORMATS = {"tokens": "{:,.0f} tokens", "cost_usd": "${:,.4g}", "tenant_usd_per_day": "${:,.4g}"}
_lines: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()
"""The calls that wait for room in a tenant's budget."""


class Meter:
    """Accounts for one task's model calls. With no `task_id`, replies join no conversation."""

    def __init__(self, journal: Journal, limits: Limits, clock: Clock, task_id: str | None) -> None:
        self._journal = journal
        self._limits = limits
        self._clock = clock
        self.task_id = task_id
        self._tenant_tickets: dict[int, str] = {}

    def waiting(self) -> AbstractContextManager[None]:
        return self._clock.stopped()

    async def reserve(self, model: str, most: Charge) -> int:
        journal = self._journal
        if most.cost_usd is None:
            self._warn("unknown_price", f"The price of {model} is unknown, so only the token limit applies.")
        ticket = await self._make_room(most)
        started = ModelStarted(task_id=self.task_id, model=model, reserved=most)
        journal.record(started)
        if ticket:
            self._tenant_tickets[started.seq] = ticket
        try:
            await journal.commit()
        except asyncio.CancelledError:
            self.fail(started.seq, "cancelled", "It was not sent.", charged=False)
            raise
        return started.seq

    def settle(self, attempt: int, reply: Reply, charge: Charge) -> None:
        self._journal.record(ModelFinished(task_id=self.task_id, attempt=attempt, reply=reply, charge=charge))
        self._free(attempt, charge)

    def fail(self, attempt: int, error: str, detail: str, *, charged: bool) -> None:
        reserved = self._journal.state.attempts[attempt].reserved
        failed = ModelFailed(
            task_id=self.task_id, attempt=attempt, error=error, detail=detail, charged=charged
        )
        self._journal.record(failed)
        self._free(attempt, reserved if charged else Charge())

    def _free(self, attempt: int, charge: Charge) -> None:
        if ticket := self._tenant_tickets.pop(attempt, None):
            self._settle_with_tenant(ticket, charge.cost_usd or 0.0)
        for budget, limit, spent, _ in self._run_budgets(charge):
            self._warn_if_near(budget, spent, limit)
        self._journal.wake()

    async def _make_room(self, most: Charge) -> str | None:
        """Return once the call fits, having waited out whatever others have only reserved."""
        while True:
            if not self._fits_run(most):
                with self.waiting():
                    while not self._fits_run(most):
                        await self._journal.changed()
            if self._limits.tenant_usd_per_day is None:
                return None
            ticket, fits = new_id("ticket"), False
            try:
                await self._reserve_for_tenant(ticket, most.cost_usd or 0.0, self._limits.tenant_usd_per_day)
                fits = self._fits_run(most)
            finally:
                if not fits:
                    self._settle_with_tenant(ticket, 0.0)
            if fits:
                return ticket

    def _run_budgets(self, charge: Charge) -> Iterator[tuple[Budget, float, float, float]]:
        """Each budget's name, its limit, what is spent, and the size of this charge."""
        state, limits = self._journal.state, self._limits
        if limits.tokens is not None:
            yield "tokens", limits.tokens, state.budget_tokens, charge.tokens
        if limits.cost_usd is not None:
            yield "cost_usd", limits.cost_usd, state.budget_usd, charge.cost_usd or 0.0

    def _fits_run(self, most: Charge) -> bool:
        tokens, usd = 0, 0.0
        for attempt in self._journal.state.attempts.values():
            tokens, usd = tokens + attempt.reserved.tokens, usd + (attempt.reserved.cost_usd or 0.0)
        fits = True
        for budget, limit, spent, wanted in self._run_budgets(most):
            if spent + wanted > limit:
                raise _exhausted(budget, "This run", limit, spent, wanted)
            fits &= spent + wanted + (tokens if budget == "tokens" else usd) <= limit
        return fits

    async def _reserve_for_tenant(self, ticket: str, usd: float, limit: float) -> None:
        journal, tenant = self._journal, self._journal.state.started.tenant

        async def fits(day: str, more: float) -> bool:
            try:
                spent, reserved = await journal.database.read(
                    partial(spending.standing, tenant=tenant, day=day)
                )
            except Unavailable:
                return False
            self._warn_if_near("tenant_usd_per_day", spent, limit)
            if spent + usd > limit:
                raise _exhausted("tenant_usd_per_day", f'Today, tenant "{tenant}"', limit, spent, usd)
            return spent + reserved + more <= limit

        async def granted(day: str) -> bool:
            await journal.insist(
                lambda sql: spending.reserve(sql, journal.id, journal.epoch, ticket, day, usd)
            )
            if await fits(day, 0):
                return True
            await journal.insist(lambda sql: spending.settle(sql, journal.id, ticket, 0.0))
            return False

        if await granted(_today()):
            return
        with self.waiting():
            # One at a time, or all would reserve the same room at once and all back off.
            async with _lines.setdefault((journal.database, tenant), asyncio.Lock()):
                # The reservations in the way may be another process's, so there is nothing to wait on.
                while not (await fits(_today(), usd) and await granted(_today())):
                    await asyncio.sleep(random.uniform(0, 0.1))

    def _settle_with_tenant(self, ticket: str, usd: float) -> None:
        self._journal.also(partial(spending.settle, run_id=self._journal.id, id=ticket, usd=usd))

    def _warn_if_near(self, budget: Budget, spent: float, limit: float) -> None:
        if spent >= WARN_AT * limit:
            amount = _FORMATS[budget].format
            self._warn(budget, f"{amount(spent)} of Limits.{budget} ({amount(limit)}) is spent.")

    def _warn(self, budget: Budget | Literal["unknown_price"], why: str) -> None:
        if budget not in self._journal.state.warned and not self._journal.state.finished:
            self._journal.record(BudgetWarning(budget=budget, why=why))


def _today() -> str:
    return now().date().isoformat()


def _exhausted(budget: Budget, who: str, limit: float, spent: float, wanted: float) -> Halt:
    amount = _FORMATS[budget].format
    way_out = (
        "after midnight UTC or with a higher limit"
        if budget == "tenant_usd_per_day"
        else "with a fresh budget"
    )
    return Halt(
        Kind.BUDGET,
        f"{who} has used {amount(spent)} of {amount(limit)}, and the next model call could take "
        f"{amount(wanted)}: retry {way_out}, or answer it yourself.",
        budget=budget,
        limit=limit,
        spent=spent,
    )
