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
_WAIT_FOR_THE_DISK = (
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
"""Any other setting already waits, and may wait for replicas too."""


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
        await raw.execute(_WAIT_FOR_THE_DISK)
    except (Exception, asyncio.CancelledError):
        raw.terminate()
        raise
    return Link(raw)


def cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer"
    text = str(getattr(error, "strerror", None) or error) or type(error).__name__
    return text.splitlines()[0].rstrip(".")
