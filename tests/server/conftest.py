import pytest

from tests.server.harness import served
from tests.server.teams import Desk


@pytest.fixture
def db(request, tmp_path):
    """SQLite, unless a test that depends on what is stored is marked `on_every_database`."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres_db")
    return str(tmp_path / "headwaiter.db")


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def server(desk, db):
    async with served(desk.team(), db) as server:
        yield server
