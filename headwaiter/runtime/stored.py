"""A run as it is on disk: its snapshot, brought up to date by what has been stored since."""

from dataclasses import dataclass
from typing import Self

from headwaiter.errors import NotFound
from headwaiter.journal import restore
from headwaiter.protocol.codec import decode
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.state import ENDED, RunStatus
from headwaiter.protocol.views import Run, view
from headwaiter.storage import runs, signals
from headwaiter.storage.database import Row, Sql
from headwaiter.storage.runs import Scope


@dataclass(slots=True)
class Stored:
    row: Row
    bodies: list[bytes]
    """Its events, if there are any that the row's snapshot does not cover."""
    items: list[Row]

    @classmethod
    async def read(cls, sql: Sql, run_id: str, scope: Scope) -> Self:
        row = await runs.find(sql, run_id, scope)
        bodies = await runs.bodies(sql, run_id) if row["stale"] else []
        if row["stale"] and not bodies:
            raise NotFound(f"Run {run_id} has been erased.")
        return cls(row, bodies, await signals.items_of(sql, run_id))

    async def view(self) -> Run:
        run = view(await restore(self.bodies)) if self.bodies else decode(Run, self.row["snapshot"])
        # The journal may not have caught up with a decision yet.
        run.inbox = [decode(Item, item["body"]) for item in self.items]
        if run.status not in ENDED and self.row["status"] not in ENDED:
            _set_status(run, self.row["status"])
        return run

    def is_at_rest(self, run: Run) -> bool:
        """It has ended or only waits, no signal is pending, and no holder is recording one."""
        row = self.row
        # A claim clears `runnable` before its holder has recorded the signals.
        if row["runnable"] or row["signalled"] or row["status"] != run.status:
            return False
        if run.status in ENDED:
            return not (row["holder"] and row["stale"])
        return run.status is RunStatus.WAITING


def listed(row: Row) -> Run:
    """From the snapshot alone, so that no list folds a journal."""
    run = decode(Run, row["snapshot"])
    _set_status(run, row["status"])
    return run


def _set_status(run: Run, status: str) -> None:
    run.status = RunStatus(status)
    if run.status in (RunStatus.QUEUED, RunStatus.RUNNING):
        run.answer = None
