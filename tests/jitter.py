"""`--jitter SEED` slows databases at random, to bring out races that a quick machine hides."""

import asyncio
import random

import pytest

from headwaiter.storage.commits import Commits
from headwaiter.storage.postgres.database import Postgres
from headwaiter.storage.sqlite import Sqlite

SHARE = 0.15
LONGEST_SECONDS = 0.04


def pytest_addoption(parser):
    parser.addoption("--jitter", metavar="SEED", help="Delay some reads and commits, chosen by this seed.")


@pytest.fixture(autouse=True)
def jitter(request, monkeypatch):
    if (seed := request.config.getoption("--jitter")) is None:
        return
    dice = random.Random(f"{seed} {request.node.nodeid}")

    async def pause():
        if dice.random() < SHARE:
            await asyncio.sleep(dice.uniform(0, LONGEST_SECONDS))

    def slowed(function):
        async def slow(*arguments):
            await pause()
            result = await function(*arguments)
            await pause()
            return result

        return slow

    for database in (Sqlite, Postgres):
        monkeypatch.setattr(database, "read", slowed(database.read))
    init = Commits.__init__
    monkeypatch.setattr(Commits, "__init__", lambda self, transact, *a: init(self, slowed(transact), *a))
