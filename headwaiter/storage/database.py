"""What a database must do. Every storage operation is written once, as a coroutine over `Sql`."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Row = Any
"""A row, indexed by column name."""


class Sql(Protocol):
    """One transaction. Queries are named in `sql/`."""

    async def __call__(self, query: str, /, **parameters: Any) -> list[Row]: ...

    async def insert(self, query: str, rows: Sequence[tuple[Any, ...]]) -> None:
        """Run an INSERT for many rows, whose values are in the order of its parameters."""


Work = Callable[[Sql], Awaitable[T]]
"""It awaits nothing but its `Sql`, may run in another thread, and may be run again after a rollback."""


OnChange = Callable[[Collection[str] | None], None]


class Database(Protocol):
    on_change: OnChange
    """Called when another process may have written: to these runs or, with None, to any."""
    on_text: Callable[[str, str | None], None]
    """Called with what another process gave to `share_text`."""

    def share_text(self, run_id: str, text: str | None) -> None:
        """Show other processes a run's answer so far, if there is a way. None ends it."""

    async def read(self, work: Work[T]) -> T: ...

    async def write(self, work: Work[T]) -> T:
        """Return once it is on disk. It goes ahead even if the caller is cancelled. Raises `Unavailable`."""

    async def interject(self, work: Work[T]) -> T:
        """Write one statement that is safe to repeat, without queueing behind other writes."""

    async def vouch_for(self, holder: str) -> None:
        """Until the database is closed, let other processes know that this holder is alive."""

    async def known_dead(self, holders: Sequence[str]) -> list[str]:
        """Those that have certainly died, without waiting for their leases."""

    async def scrub(self) -> None:
        """Remove what copies of deleted rows it can."""
