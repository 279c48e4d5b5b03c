"""The `db` fixture: a test that takes it runs on every kind of database."""

from itertools import count

import pytest

from tests import services

_numbers = count()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "headwaiter.db")
    return request.getfixturevalue("postgres_db")


@pytest.fixture(scope="session")
def postgres():
    """A server for this test process alone."""
    if not services.postgres_programs():
        pytest.skip("PostgreSQL is not installed: there is no initdb on the PATH or in /usr/lib/postgresql")
    with services.Postgres() as server:
        yield server


@pytest.fixture
def postgres_db(postgres, nothing_blocks_the_loop):
    """The URL of an empty database."""
    # asyncpg looks for ~/.pgpass and ~/.postgresql whenever it connects.
    for function in nothing_blocks_the_loop.functions.values():
        function.can_block_in("asyncpg/connect_utils.py", "_parse_connect_arguments")
    name = f"test_{next(_numbers)}"
    services.psql(postgres.url(), f"CREATE DATABASE {name} STRATEGY file_copy")
    yield postgres.url(name)
    services.psql(postgres.url(), f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def temporal():
    if not services.temporal_program():
        pytest.skip(
            "Temporal is not installed: there is no `temporal` on the PATH or in ~/.cache/temporal/bin"
        )
    with services.Temporal() as server:
        yield server


def skip_the_lease(db):
    """After a kill. On SQLite that is known at once; on PostgreSQL a test would wait 15 s for the lease."""
    if db.startswith("postgresql://"):
        services.psql(db, "DELETE FROM holders")
