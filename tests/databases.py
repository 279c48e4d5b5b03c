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
    _need_postgres()
    with services.Postgres() as server:
        yield server


@pytest.fixture
def postgres_db(postgres, with_postgres):
    """The URL of an empty database."""
    name = f"test_{next(_numbers)}"
    services.psql(postgres.url(), f"CREATE DATABASE {name} STRATEGY file_copy")
    yield postgres.url(name)
    services.psql(postgres.url(), f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def with_postgres(nothing_blocks_the_loop):
    _need_postgres()
    # asyncpg looks for ~/.pgpass and ~/.postgresql whenever it connects.
    for function in nothing_blocks_the_loop.functions.values():
        function.can_block_in("asyncpg/connect_utils.py", "_parse_connect_arguments")


def _need_postgres():
    if not services.postgres_programs():
        pytest.skip("PostgreSQL is not installed: there is no initdb on the PATH or in /usr/lib/postgresql")


@pytest.fixture(scope="session")
def temporal(with_temporal):
    with services.Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def with_temporal():
    if not services.temporal_program():
        pytest.skip("Temporal is not installed: it is neither on the PATH nor in ~/.cache/temporal/bin")


def skip_the_lease(db):
    """After a kill. On SQLite that is known at once; on PostgreSQL a test would wait 15 s for the lease."""
    if db.startswith("postgresql://"):
        services.psql(db, "DELETE FROM holders")
