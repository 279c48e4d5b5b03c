"""Opens the database that `--db`, `HEADWAITER_DB` or the default names."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headwaiter.errors import BadInput
from headwaiter.storage.database import Database
from headwaiter.storage.sqlite import Sqlite

DEFAULT = ".headwaiter/headwaiter.db"


def locate(db: str | os.PathLike[str] | None) -> str:
    return os.fspath(db or os.environ.get("HEADWAITER_DB") or DEFAULT)


@asynccontextmanager
async def connect(db: str | os.PathLike[str] | None = None) -> AsyncIterator[Database]:
    place = locate(db)
    if "://" in place:
        raise BadInput("The database must be a file's path or a postgresql:// URL.")
    async with Sqlite(place) as database:
        yield database
