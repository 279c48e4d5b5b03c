"""Each specialist's threshold for one tenant, and the random audits that it is learned from."""

import asyncio
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from headwaiter.errors import Unavailable
from headwaiter.journal.inbox import new_item
from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import InboxOpened
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Task
from headwaiter.storage import learning
from headwaiter.storage.database import Database, Sql
from headwaiter.supervisor.learning.calibration import Calibration, calibrate

AUDIT_SHARE = 0.05
EARLY_AUDIT_SHARE = 0.2
"""Until a specialist's threshold is learned, since `max_error` is not kept before that."""
REFIT_SECONDS = 30


@dataclass(slots=True)
class Thresholds:
    team: str
    version: str
    owners: Sequence[str]
    limits: Limits
    _fits: dict[str, tuple[float, asyncio.Task[dict[str, Calibration]]]] = field(default_factory=dict)

    async def of(self, journal: Journal) -> Mapping[str, float]:
        """Those learned for the run's tenant. A specialist that is left out has `min_confidence`."""
        if self.limits.max_error is None:
            return {}
        tenant, now = journal.state.started.tenant, time.monotonic()
        if tenant not in self._fits or self._fits[tenant][0] <= now:
            self._fits = {other: fit for other, fit in self._fits.items() if fit[0] > now}
            self._fits[tenant] = now + REFIT_SECONDS, asyncio.create_task(self.fit(journal.database, tenant))
        try:
            fitted = await asyncio.shield(self._fits[tenant][1])
        except Unavailable:
            self._fits.pop(tenant, None)
            raise
        return {owner: found.threshold for owner, found in fitted.items() if found.learned}

    async def fit(self, database: Database, tenant: str) -> dict[str, Calibration]:
        max_error, default = self.limits.max_error, self.limits.min_confidence
        if max_error is None:
            return {}

        async def read(sql: Sql) -> dict[str, list[learning.Answers]]:
            return {
                owner: await learning.answers(sql, tenant, self.team, self.version, owner)
                for owner in self.owners
            }

        found = await database.read(read)
        return await asyncio.to_thread(
            lambda: {owner: calibrate(answers, max_error, default) for owner, answers in found.items()}
        )


def note_answer(journal: Journal, limits: Limits, task: Task) -> None:
    """Count an answer that was just accepted or held up, and put a few of the accepted to a reviewer."""
    state, result = journal.state, task.result
    if limits.max_error is None or state.forked or not result or result.status != "done":
        return
    item = next(
        (i for i in state.items.values() if i.task_id == task.id and i.kind is Kind.LOW_CONFIDENCE), None
    )
    share = AUDIT_SHARE if task.owner in journal.thresholds else EARLY_AUDIT_SHARE
    if not item and random.random() < share:
        details = {
            "reason": "sample",
            "goal": clip(state.heard[-1], 2000),
            "owner": task.owner,
            "instruction": task.instruction,
            "answer": result.answer,
            "confidence": result.confidence,
            "evidence": result.evidence,
        }
        summary = (
            f"A spot check of an answer from {task.owner}. Approve it if it was right, "
            f'or give the right one. It says: "{clip(result.answer, 300)}"'
        )
        item = new_item(state.id, task.id, Kind.AUDIT, summary, details)
        journal.record(InboxOpened(item=item))
    journal.also(learning.answer(state, task.owner, result.confidence, item.id if item else None))
