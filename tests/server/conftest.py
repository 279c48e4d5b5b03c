import pytest

from tests.server.harness import served
from tests.server.teams import Desk


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def server(desk, db):
    async with served(desk.team(), db) as server:
        yield server
