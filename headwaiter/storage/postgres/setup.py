"""Brings the schema up to date, or says in one line, with no password, why the database cannot be used."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from headwaiter.errors import BadInput, Unavailable
from headwaiter.storage import queries
from headwaiter.storage.postgres.link import OUT_OF_REACH, Link, cause, dial

_TYPES = {"TEXT": 'TEXT COLLATE "C"', "INTEGER": "BIGINT"}
"""As in SQLite, text sorts by its bytes, which ids and cursors rely on, and integers have 64 bits."""
_IS_SET_UP = "SELECT count(*) FROM pg_tables WHERE schemaname = 'headwaiter' AND tablename = 'migrations'"
_SET_UP = """
CREATE TABLE migrations (number BIGINT PRIMARY KEY);
CREATE TABLE commits (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL);
-- Any role may listen on any channel, so this name is a secret of those who may read the tables.
CREATE TABLE channel AS SELECT 'headwaiter ' || gen_random_uuid() AS name;
"""


@asynccontextmanager
async def setting_up(url: str) -> AsyncIterator[Link]:
    """A connection for work that may take long."""
    try:
        link = await dial(url, patient=True)
        try:
            yield link
        finally:
            link.raw.terminate()
    except BadInput:
        raise
    except ValueError:  # Its text may quote a part of the password.
        raise BadInput(
            "The database's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "with punctuation in the password percent-encoded."
        ) from None
    except (OSError, asyncpg.OperatorInterventionError, asyncpg.PostgresConnectionError) as error:
        way_out = "Check the URL, and that the server is up."
        raise Unavailable(f"{_shown(url)} cannot be reached: {cause(error)}. {way_out}") from None
    except (asyncpg.PostgresError, *OUT_OF_REACH) as error:
        way_out = "Name a database that exists, and a user who may create a schema in it."
        raise BadInput(f"{_shown(url)} cannot be used: {cause(error)}. {way_out}") from None


async def migrate(link: Link, url: str) -> str:
    """Returns the channel on which this database's processes tell each other their news."""
    raw, place = link.raw, _shown(url)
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
        return str(await raw.fetchval("SELECT name FROM channel"))


def _shown(url: str) -> str:
    """With no user, password or options."""
    if re.search(r"\?.*@", url):  # A password could be on either side of that @.
        return "The database"
    return re.sub(r"(?<=://).*@|\?.*", "", url)
