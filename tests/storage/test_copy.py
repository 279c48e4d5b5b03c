"""Moving up from SQLite to PostgreSQL."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from headwaiter import Runtime
from headwaiter.errors import BadInput, Conflict
from headwaiter.runtime.records import Records
from headwaiter.storage.claims import Holder
from headwaiter.storage.copy import copy
from headwaiter.testing import ScriptedModel, finish
from tests.bank import PAY, Bank, decide, forever, solo
from tests.services import psql


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "old.db")


async def test_waiting_and_unfinished_runs_go_on_after_the_copy(file, postgres_db):
    bank = Bank()
    model = ScriptedModel(lambda asked: forever() if "Hang" in asked.text else PAY)
    async with Runtime(solo(model, bank.refund()), file) as old:
        waiting = await old.run("Refund A1\0", thread="t", user="ann", key="once")
        under_way = await old.start("Hang")
        events = await old.history(waiting.id)

    command = [sys.executable, "-c", "from headwaiter.cli import main; main()", "copy", file, postgres_db]
    assert json.loads(await asyncio.to_thread(subprocess.check_output, [*command, "--json"]))["runs"] == 2

    model = ScriptedModel(lambda asked: finish("Woke.") if "Hang" in asked.text else PAY)
    async with Runtime(solo(model, bank.refund()), postgres_db) as new:
        assert await new.history(waiting.id) == events
        assert (await new.start("Refund A1\0", thread="t", user="ann", key="once")).id == waiting.id
        [item] = await new.inbox()
        assert ((await decide(new, item, "approve")).answer, len(bank.paid)) == ("Refunded.", 1)
        assert (await new.wait(under_way.id)).answer == "Woke."


async def test_a_file_that_was_copied_cannot_be_served_again_by_mistake(file, postgres_db):
    run = await solo(ScriptedModel(finish("Hello."))).run("Hi", db=file)
    await copy(file, postgres_db)
    with pytest.raises(BadInput, match=r"copied to PostgreSQL.*delete \S*old.db-moved"):
        await Records(file).__aenter__()
    os.remove(f"{file}-moved")
    async with Records(file) as records:
        assert await records.get(run.id) == run


async def test_a_file_that_is_being_served_is_refused(file, postgres_db):
    async with Runtime(solo(ScriptedModel()), file):
        with pytest.raises(Conflict, match="Stop it first"):
            await copy(file, postgres_db)


async def test_a_server_that_was_still_starting_during_the_copy_takes_no_run(file, postgres_db, monkeypatch):
    join = Holder.join

    async def join_late(holder):
        await copy(file, postgres_db)
        await join(holder)

    monkeypatch.setattr(Holder, "join", join_late)
    with pytest.raises(BadInput, match="copied to PostgreSQL"):
        async with Runtime(solo(ScriptedModel()), file):
            pass


async def test_of_two_copies_at_once_the_one_that_fails_leaves_the_file_closed(file, postgres_db):
    await solo(ScriptedModel(finish("Hello."))).run("Hi", db=file)
    ends = await asyncio.gather(copy(file, postgres_db), copy(file, postgres_db), return_exceptions=True)
    assert sorted(isinstance(end, Conflict | BadInput) for end in ends) == [False, True]
    with pytest.raises(BadInput, match="copied to PostgreSQL"):
        await Records(file).__aenter__()


async def test_a_target_that_is_not_empty_is_left_as_it_was(file, postgres_db):
    await solo(ScriptedModel(finish("Hello."))).run("Hi", db=file)
    async with Records(postgres_db) as records:
        psql(postgres_db, "INSERT INTO spending VALUES ('acme', 'today', 1)")
        with pytest.raises(Conflict, match="already holds spending"):
            await copy(file, postgres_db)
        assert await records.runs() == []
    async with Records(file) as records:
        assert len(await records.runs()) == 1


async def test_a_missing_file_or_the_wrong_direction_is_refused(file, postgres_db):
    with pytest.raises(BadInput, match="no database at"):
        await copy(file, postgres_db)
    with pytest.raises(BadInput, match="SQLite file to copy from"):
        await copy(postgres_db, file)
