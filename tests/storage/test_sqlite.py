import asyncio
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from headwaiter import Runtime
from headwaiter.errors import BadInput
from headwaiter.runtime.records import Records
from headwaiter.storage import queries
from headwaiter.testing import ScriptedModel, finish
from tests.bank import PAY, solo, until

DECIDER = """
import asyncio, sys
from headwaiter.runtime.records import Records
async def main():
    for _ in range(int(sys.argv[2])):
        async with Records(sys.argv[1]) as records:
            await records.runs()
            while not (items := await records.inbox(limit=1)):
                await asyncio.sleep(0.01)
            await records.resolve(items[0].id, "approve")
asyncio.run(main())
"""


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


async def open_and_close(path):
    async with Records(path):
        pass


async def test_a_later_migration_is_applied_and_an_older_release_then_refuses(tmp_path, monkeypatch):
    path = tmp_path / "a.db"
    run = await solo(ScriptedModel(clerk=finish("Hi."))).run("Hello", db=path)
    with monkeypatch.context() as later:
        later.setitem(queries.MIGRATIONS, 9999, "CREATE TABLE later (x TEXT)")
        async with Records(path) as records:
            assert await records.get(run.id) == run
    assert execute(path, "SELECT * FROM later") == []
    with pytest.raises(BadInput, match="newer Headwaiter"):
        await open_and_close(path)


async def test_a_new_database_is_private_and_many_can_open_it_at_once(tmp_path):
    path = tmp_path / "new" / "a.db"
    await asyncio.gather(*(open_and_close(path) for _ in range(8)))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_file_that_cannot_be_the_database_gets_one_clear_line(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes\n" * 200)
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "a.db"):
        with pytest.raises(BadInput, match=r"cannot be opened.*--db"):
            await open_and_close(path)
    assert (tmp_path / "notes.txt").read_text() == "my notes\n" * 200


async def test_an_erased_users_words_leave_the_disk(tmp_path):
    async with Runtime(solo(ScriptedModel(clerk=finish("Hi."))), tmp_path / "a.db") as runtime:
        await runtime.run("my very private words", user="ann", thread="t")
        await runtime.erase("ann")
        assert not any(
            b"very private" in file.read_bytes() for file in tmp_path.glob("a.db*") if file.is_file()
        )


async def test_hundreds_of_runs_write_while_another_process_reads_and_decides(bank, tmp_path):
    path = tmp_path / "a.db"
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), path) as runtime:
        command = [sys.executable, "-c", DECIDER, path, "20"]
        decider = asyncio.create_task(
            asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        )
        await until(runtime, (await runtime.start("Refund A1")).id, "run.finished")  # It has started.
        started = 0
        while not decider.done() and started < 20_000:
            await asyncio.gather(*(runtime.run("Refund A1") for _ in range(200)))
            started += 200
        assert ((await decider).returncode, (await decider).stderr) == (0, "")
        await runtime.drain()
    assert len(bank.paid) == 20


async def test_a_commit_waits_for_the_disk_so_that_it_survives_a_power_loss():
    async def setting(sql):
        return sql.raw.execute("PRAGMA synchronous").fetchone()[0]

    async with Records() as records:
        assert await records.database.write(setting) == 2  # FULL


async def test_a_write_to_a_closed_database_fails_and_does_not_hang(db):
    async with Runtime(solo(ScriptedModel()), db) as runtime:
        pass
    with pytest.raises(BadInput, match="closed"):
        await runtime.start("Too late")


async def test_a_rollback_that_fails_holds_up_no_later_write():
    async def lose_the_connection(sql):
        sql.raw.close()

    async with Records() as records:
        for _ in range(2):
            with pytest.raises(sqlite3.ProgrammingError):
                await records.database.write(lose_the_connection)
