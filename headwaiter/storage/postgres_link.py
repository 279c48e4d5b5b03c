"""One connection to PostgreSQL: how it is opened, and how the shared SQL is put to it."""

import asyncio
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import asyncpg
import orjson

from headwaiter.errors import BadInput
from headwaiter.storage import queries
from headwaiter.storage.database import Row

QUERIES = queries.load("postgres")
OUT_OF_REACH = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.LockNotAvailableError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
)
"""These say nothing about the work. `OSError` includes a timeout."""

_CONNECT_SECONDS = 10
_QUERY_SECONDS = 30
_PARAMETER = re.compile(r"'[^']*'|(?<!:):([a-z_]\w*)")
_SETTINGS = {
    "search_path": "headwaiter",
    "default_transaction_isolation": "read committed",
    # Plans are cached, and one made while a table was nearly empty would go on scanning all of it.
    "enable_seqscan": "off",
    "jit": "off",
}
_TYPES = {"TEXT": 'TEXT COLLATE "C"', "INTEGER": "BIGINT"}
"""As in SQLite, text sorts by its bytes, which ids and cursors rely on, and integers have 64 bits."""


@cache
def numbered(text: str) -> tuple[str, tuple[str, ...]]:
    """The query with `$1` for its first `:name` and so on, and those names."""
    names = tuple(dict.fromkeys(filter(None, _PARAMETER.findall(text))))
    return _PARAMETER.sub(lambda at: f"${names.index(at[1]) + 1}" if at[1] else at[0], text), names


class Link:
    def __init__(self, raw: asyncpg.Connection) -> None:
        self.raw = raw
        self.touched: set[object] = set()
        """The ids that its statements have named."""

    async def __call__(self, query: str, /, **parameters: Any) -> list[Row]:
        text, names = numbered(QUERIES[query].text(parameters))
        self.touched.add(parameters.get("run_id") or parameters.get("id"))
        try:
            rows: list[Row] = await self.raw.fetch(text, *[parameters[name] for name in names])
        except asyncpg.CharacterNotInRepertoireError:
            raise BadInput("A name or an id cannot contain the NUL character. Leave it out.") from None
        return rows

    async def insert(self, query: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            self.touched.update([row[0] for row in rows])
            await self.raw.executemany(numbered(QUERIES[query].text({}))[0], rows)


async def dial(url: str, *, patient: bool = False) -> Link:
    """A `patient` link may take any time over a statement, and is never taken for frozen."""
    raw = await asyncpg.connect(
        url,
        timeout=_CONNECT_SECONDS,
        command_timeout=None if patient else _QUERY_SECONDS,
        statement_cache_size=512,
        max_cached_statement_lifetime=0,
        server_settings=_SETTINGS | {"application_name": "headwaiter setup" if patient else "headwaiter"},
    )
    try:
        # Sums and averages are plain numbers, as SQLite gives them.
        await raw.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=orjson.loads)
    except (Exception, asyncio.CancelledError):
        raw.terminate()
        raise
    return Link(raw)


async def migrate(link: Link, place: str) -> None:
    raw = link.raw
    if (encoding := raw.get_settings().server_encoding) not in ("UTF8", "SQL_ASCII"):
        raise BadInput(f"{place} stores text as {encoding}. Create a database with ENCODING 'UTF8'.")
    async with raw.transaction():
        await link("lock_lane", lane="headwaiter migrations")
        # Looking first lets a role that may create nothing use a database that is up to date.
        if not await raw.fetchval("SELECT count(*) FROM pg_namespace WHERE nspname = 'headwaiter'"):
            await raw.execute("CREATE SCHEMA headwaiter")
        if not await raw.fetchval(_IS_SET_UP):
            await raw.execute(_SET_UP)
        applied = [row["number"] for row in await raw.fetch("SELECT number FROM migrations")]
        for number, script in queries.pending_migrations(applied, place).items():
            await raw.execute(re.sub(r"\b(TEXT|INTEGER)\b", lambda kind: _TYPES[kind[0]], script))
            await raw.execute("INSERT INTO migrations VALUES ($1)", number)
        await link("drop_old_commits")


_IS_SET_UP = "SELECT count(*) FROM pg_tables WHERE schemaname = 'headwaiter' AND tablename = 'migrations'"
_SET_UP = """
CREATE TABLE migrations (number BIGINT PRIMARY KEY);
CREATE TABLE commits (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL);
"""
