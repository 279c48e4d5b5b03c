"""SQLite: one thread writes, one reads, and each piece of work costs a single hop to its thread."""

import asyncio
import re
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from headwaiter.errors import BadInput, Unavailable
from headwaiter.storage import queries
from headwaiter.storage.commits import Commits
from headwaiter.storage.database import OnChange, Row, T, Work

_QUERIES = queries.load("sqlite")
_VALUES = re.compile(r"VALUES \([^)]*\)")
_POLL_SECONDS = 0.05
_BUSY_SECONDS = 60


class _Connection:
    """Nothing here suspends, so a piece of work runs to its end without an event loop."""

    def __init__(self, path: Path) -> None:
        self.raw = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        self.raw.row_factory = sqlite3.Row
        self.raw.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
        )
        self.thread = ThreadPoolExecutor(1, "headwaiter-sqlite")

    async def __call__(self, query: str, /, **parameters: Any) -> list[Row]:
        return self.raw.execute(_QUERIES[query].text(parameters), parameters).fetchall()

    async def insert(self, query: str, rows: Sequence[tuple[Any, ...]]) -> None:
        # Not executemany, which gives up the GIL for each row and then queues behind the event loop for it.
        before, after = _VALUES.split(_QUERIES[query].text({}))
        for start in range(0, len(rows), 64):
            part = rows[start : start + 64]
            marks = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self.raw.execute(f"{before}VALUES {marks}{after}", [value for row in part for value in row])

    def finish(self, work: Work[T]) -> T:
        try:
            work(self).__await__().send(None)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        raise RuntimeError("storage work may await nothing but its Sql")

    def transact(self, works: list[Work[Any]]) -> list[Any]:
        try:
            self.raw.execute("BEGIN IMMEDIATE")
            results = [self.finish(work) for work in works]
            self.raw.execute("COMMIT")
        except Exception as error:  # noqa: BLE001 - handed to the caller whose work raised it
            if self.raw.in_transaction:
                self.raw.execute("ROLLBACK")
            if isinstance(error, sqlite3.OperationalError):
                return [Unavailable(f"The database cannot be written: {error}.") for _ in works]
            return [error] if len(works) == 1 else [self.transact([work])[0] for work in works]
        return results

    def later(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self.thread, function, *arguments)


class Sqlite:
    def __init__(self, path: str) -> None:
        self._path = Path(path).expanduser()
        self._commits = Commits(lambda works: self._writer.later(self._writer.transact, works))
        self._alive: FileLock | None = None
        self.on_change: OnChange = lambda run_ids: None
        self.on_text: Callable[[str, str | None], None] = lambda run_id, text: None

    async def __aenter__(self) -> Self:
        try:
            await asyncio.to_thread(self._open)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise BadInput(
                f"The database {self._path} cannot be opened: {cause}. "
                "Name another with --db or HEADWAITER_DB."
            ) from None
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])
        await self._commits.close()
        await asyncio.to_thread(self._close)

    async def read(self, work: Work[T]) -> T:
        self._commits.refuse_if_closed()
        try:
            return await self._reader.later(self._reader.finish, work)
        except sqlite3.OperationalError as error:
            raise Unavailable(f"The database cannot be read: {error}.") from error

    async def write(self, work: Work[T]) -> T:
        return await self._commits.write(work)

    async def interject(self, work: Work[T]) -> T:
        """The next commit takes all that waits, so there is no queue to jump."""
        return await self.write(work)

    async def _watch(self) -> None:
        """SQLite cannot tell us of another process's commit, but it counts them."""
        seen = None
        while True:
            with suppress(sqlite3.OperationalError):
                count = await self._writer.later(self._commits_by_others)
                if count != seen:
                    seen = count
                    self.on_change(None)
            await asyncio.sleep(_POLL_SECONDS)

    def _commits_by_others(self) -> int:
        return int(self._writer.raw.execute("PRAGMA data_version").fetchone()[0])

    def share_text(self, run_id: str, text: str | None) -> None:
        """There is no way: other processes get the answer when the run ends."""

    async def vouch_for(self, holder: str) -> None:
        self._alive = self._lock(holder)
        await asyncio.to_thread(self._alive.acquire)
        # Again: a copy that began since the file was opened could not yet have seen this lock.
        await asyncio.to_thread(self._refuse_if_moved)

    def is_in_use(self) -> bool:
        """Whether any process has vouched for a holder, and still lives."""
        return not all(self._is_dead(lock.name) for lock in self._locks.glob("holder_*"))

    async def known_dead(self, holders: Sequence[str]) -> list[str]:
        return await asyncio.to_thread(lambda: [holder for holder in holders if self._is_dead(holder)])

    def _is_dead(self, holder: str) -> bool:
        """The system frees a process's lock file when it dies."""
        lock = self._lock(holder)
        try:
            lock.acquire(blocking=False)
        except (Timeout, OSError):
            return False
        _discard(lock)
        return True

    @property
    def _locks(self) -> Path:
        return Path(f"{self._path}-locks")

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._locks / name, thread_local=False)

    async def scrub(self) -> None:
        await self._writer.later(self._writer.raw.executescript, "PRAGMA wal_checkpoint(TRUNCATE)")

    def _refuse_if_moved(self) -> None:
        if (note := moved_note(self._path)).exists():
            raise BadInput(
                f"{self._path} was copied to PostgreSQL, so here its runs would go on twice. "
                f"Name that database with --db or HEADWAITER_DB, or delete {note} to come back."
            )

    def _open(self) -> None:
        self._path = self._path.resolve()
        self._refuse_if_moved()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            # It holds customers' words. SQLite gives its side files the same mode.
            self._path.touch(0o600)
        # Turning WAL on fails at once if another process is doing it too, so take turns.
        with self._lock("opening"):
            self._writer = _Connection(self._path)
            self._writer.raw.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216")
            self._migrate(self._writer.raw)
        self._reader = _Connection(self._path)

    def _migrate(self, raw: sqlite3.Connection) -> None:
        raw.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)")
        applied = [row["number"] for row in raw.execute("SELECT number FROM migrations")]
        for number, script in queries.pending_migrations(applied, str(self._path)).items():
            raw.executescript(f"BEGIN IMMEDIATE; {script}; INSERT INTO migrations VALUES ({number}); COMMIT")

    def _close(self) -> None:
        for connection in (self._reader, self._writer):
            connection.thread.shutdown()
            connection.raw.close()
        if self._alive:
            _discard(self._alive)


def moved_note(path: Path) -> Path:
    """While this file exists, the database refuses to open."""
    return Path(f"{path}-moved")


def _discard(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
