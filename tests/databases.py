"""The `db` fixture: a test that takes it runs on every kind of database."""

from itertools import count

import pytest

from tests import services

_names = (f"test_{number}" for number in count())
_DELETE_ALL_ROWS = """
DO $$ DECLARE name text; BEGIN
    SET LOCAL session_replication_role = replica;  -- So that the order does not matter.
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'headwaiter' LOOP
        IF name NOT IN ('migrations', 'channel') THEN EXECUTE format('DELETE FROM %I', name); END IF;
    END LOOP;
END $$
"""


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


@pytest.fixture(scope="session")
def reuse_database(postgres):
    """Making and migrating a database takes ten times as long as emptying one."""
    name = next(_names)
    services.psql(postgres.url(), f"CREATE DATABASE {name}")

    def reuse():
        """Under a new name, so that nothing that an earlier test left running can reach it."""
        nonlocal name
        old, name = name, next(_names)
        services.psql(
            postgres.url(),
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{old}'",
            f"ALTER DATABASE {old} RENAME TO {name}",
            f"\\connect {name}",
            _DELETE_ALL_ROWS,
        )
        return postgres.url(name)

    return reuse


@pytest.fixture
def postgres_db(reuse_database, with_postgres):
    """The URL of a database with no rows. A test that changes anything else takes `new_postgres_db`."""
    return reuse_database()


@pytest.fixture
def new_postgres_db(postgres, with_postgres):
    """The URL of a database with no tables."""
    services.psql(postgres.url(), f"CREATE DATABASE {(name := next(_names))}")
    return postgres.url(name)


@pytest.fixture
def with_postgres(nothing_blocks_the_loop):
    _need_postgres()
    # asyncpg looks for ~/.pgpass and ~/.postgresql whenever it connects.
    for function in nothing_blocks_the_loop.functions.values():
        function.can_block_in("asyncpg/connect_utils.py", "_parse_connect_arguments")


def _need_postgres():
    if not services.postgres_programs():
        pytest.skip("install PostgreSQL 15 or later: apt install postgresql, or put its initdb on the PATH")


@pytest.fixture(scope="session")
def temporal(with_temporal):
    with services.Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def with_temporal():
    if not services.temporal_program():
        pytest.skip("install the Temporal CLI (conda-forge's temporalio-cli), and put `temporal` on the PATH")


def skip_the_lease(db):
    """After a kill. On SQLite that is known at once; on PostgreSQL a test would wait 15 s for the lease."""
    if db.startswith("postgresql://"):
        services.psql(db, "DELETE FROM holders")
