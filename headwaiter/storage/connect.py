"""Opens the database that `--db`, `HEADWAITER_DB` or the default names."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.util import find_spec

from headwaiter.errors import BadInput, missing_extra
from headwaiter.storage.database import Database
from headwaiter.storage.sqlite import Sqlite

DEFAULT = ".headwaiter/headwaiter.db"


def locate(db: str | os.PathLike[str] | None) -> str:
    return os.fspath(db or os.environ.get("HEADWAITER_DB") or DEFAULT)


def is_postgres(place: str) -> bool:
    return place.startswith(("postgresql://", "postgres://"))


@asynccontextmanager
async def connect(db: str | os.PathLike[str] | None = None) -> AsyncIterator[Database]:
    place = locate(db)
    if "://" in place and not is_postgres(place):
        raise BadInput("The database must be a file's path or a postgresql:// URL.")
    backend = await asyncio.to_thread(_postgres, place) if is_postgres(place) else Sqlite(place)
    async with backend as database:
        yield database


def _postgres(url: str) -> AbstractAsyncContextManager[Database]:
    if not find_spec("asyncpg"):
        raise missing_extra("PostgreSQL", "postgres")
    from headwaiter.storage.postgres.database import Postgres

    return Postgres(url)
