"""What only PostgreSQL has to get right. Every test that takes `db` runs on it too."""

import asyncio
import re
from collections import defaultdict
from contextlib import AsyncExitStack, aclosing
from itertools import product
from types import SimpleNamespace

import pytest

from headwaiter import Limits, Runtime, tool
from headwaiter.errors import BadInput, Conflict, Unavailable
from headwaiter.runtime.records import Records
from headwaiter.storage import queries
from headwaiter.storage.claims import Holder
from headwaiter.storage.connect import connect
from headwaiter.storage.index import statement
from headwaiter.storage.postgres.link import QUERIES, dial, numbered
from headwaiter.storage.runs import Scope
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import PAY, Bank, decide, events_of, forever, solo, until
from tests.proxy import Proxy
from tests.services import free_port, psql

HELLO = finish("Hello.")
SQLITE_QUERIES = queries.load("sqlite")
_IS_IN_THE_WAY = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"


@pytest.fixture
async def proxy(postgres, postgres_db):
    async with Proxy(postgres.port).open() as proxy:
        proxy.url = postgres_db.replace(str(postgres.port), str(proxy.port))
        yield proxy


@pytest.fixture
def only_notices(monkeypatch):
    """Nothing is found by looking now and then, so a test that passes was told."""
    monkeypatch.setattr("headwaiter.storage.postgres.news.LOOK_SECONDS", 3600)


async def count(sql):
    """Work that shows how often it has been stored."""
    return await sql.raw.fetchval(
        "INSERT INTO holders VALUES ('n', 1) "
        "ON CONFLICT (id) DO UPDATE SET expires_at = holders.expires_at + 1 RETURNING expires_at"
    )


async def test_every_query_prepares_with_and_without_its_optional_lines(postgres_db):
    async with connect(postgres_db):
        link = await dial(postgres_db)
    assert SQLITE_QUERIES.keys() <= QUERIES.keys()
    for name, query in QUERIES.items():
        for given in ({}, SimpleNamespace(get=lambda name: True)):
            try:
                await link.raw.prepare(numbered(query.text(given))[0])
            except Exception as error:
                error.add_note(f"in the query {name}")
                raise
    await link.raw.close()


async def test_servers_that_start_at_once_migrate_once(new_postgres_db):
    async with AsyncExitStack() as stack:
        await asyncio.gather(*(stack.enter_async_context(connect(new_postgres_db)) for _ in range(5)))
    assert psql(new_postgres_db, "SELECT count(*) FROM migrations") == str(len(queries.MIGRATIONS))


async def test_it_leaves_other_tables_alone_and_refuses_a_newer_schema(new_postgres_db):
    psql(new_postgres_db, "CREATE TABLE public.runs (miles int); CREATE TABLE public.migrations (name text)")
    assert (await solo(ScriptedModel(HELLO)).run("Hi", db=new_postgres_db)).answer == "Hello."
    psql(new_postgres_db, "INSERT INTO migrations VALUES (9999)")
    with pytest.raises(BadInput, match="newer Headwaiter"):
        await Records(new_postgres_db).__aenter__()


@pytest.mark.parametrize(
    ("url", "error", "says"),
    [
        ("postgresql://postgres:s3cret@127.0.0.1:{closed}/x", Unavailable, "cannot be reached"),
        ("postgresql://postgres:s3cret@127.0.0.1:{port}/missing", BadInput, '"missing" does not exist'),
        (
            "postgresql://nobody@127.0.0.1:{port}/postgres?password=s3cret",
            BadInput,
            '"nobody" does not exist',
        ),
        ("postgresql://127.0.0.1:{closed}/x?user=ann@shop&password=s3cret", Unavailable, "cannot be reached"),
        ("postgresql://postgres@127.0.0.1:s3cret/x", BadInput, "cannot be read"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(postgres, postgres_db, url, error, says):
    with pytest.raises(error, match=says) as raised:
        await Records(url.format(port=postgres.port, closed=free_port())).__aenter__()
    assert "s3cret" not in str(raised.value) and "\n" not in str(raised.value)


async def test_a_commit_waits_for_the_disk_though_the_server_would_not(new_postgres_db):
    for given, used in (("off", "on"), ("remote_apply", "remote_apply")):
        psql(
            new_postgres_db,
            f"ALTER DATABASE {new_postgres_db.split('/')[-1]} SET synchronous_commit = {given}",
        )
        async with connect(new_postgres_db) as database:
            assert await database.write(lambda sql: sql.raw.fetchval("SHOW synchronous_commit")) == used


async def test_answers_pass_on_a_channel_that_only_the_tables_readers_know(postgres_db, new_postgres_db):
    async with connect(postgres_db) as database, connect(new_postgres_db):
        [channel], [another] = (
            psql(url, "TABLE channel").splitlines() for url in (postgres_db, new_postgres_db)
        )
        listener, heard = await dial(postgres_db), asyncio.Queue()
        await listener.raw.add_listener(channel, lambda *notice: heard.put_nowait(notice[-1]))
        database.share_text("run_1", "For Ann alone")
        assert "For Ann alone" in await heard.get()
        await listener.raw.close()
    assert channel != another
    may_read = "SELECT has_table_privilege('public', 'headwaiter.channel', 'SELECT')"
    assert psql(postgres_db, may_read) == "f"


async def test_text_with_nul_is_stored_and_found(db):
    bank = Bank()
    model = ScriptedModel(clerk=[call("refund", order_id="A\0B", amount=1), finish("Do\0ne.")])
    async with Runtime(solo(model, bank.refund(resource="order:{order_id}")), db) as runtime:
        run = await runtime.run("Re\0fund", thread="t", user="ann", context={"k\0": "v\0"})
        await decide(runtime, run.inbox[0], "approve", text="Fi\0ne", by="B\0b")
    async with Records(db) as records:
        [found] = await records.runs(search="re\0fund")
        assert (found.goal, found.answer, bank.paid) == ("Re\0fund", "Do\0ne.", [("A\0B", 1)])
        assert await records.runs(thread="t\0") == await records.history(run.id, after=2**40) == []


async def test_a_name_with_nul_is_bad_input(postgres_db):
    async with Records(postgres_db) as records:
        with pytest.raises(BadInput, match="NUL"):
            await records.runs(scope=Scope(user="a\0"))


async def test_ids_sort_by_their_bytes_whatever_the_collation(postgres_db):
    async with connect(postgres_db) as database:
        for holder in ("a_c", "ab", "B"):
            await database.write(statement("renew_lease", holder=holder, seconds=1))
    assert psql(postgres_db, "SELECT id FROM holders ORDER BY id").split() == ["B", "a_c", "ab"]


@pytest.mark.parametrize("moment", ["cut_before", "cut_after"])
async def test_a_write_whose_commit_is_cut_is_stored_exactly_once(proxy, moment):
    async with connect(proxy.url) as database:
        await database.write(count)
        setattr(proxy, moment, b"COMMIT")
        assert await database.write(count) == 2
        assert getattr(proxy, moment) is None
        assert await database.write(count) == 3


async def test_a_commit_in_doubt_waits_for_the_database_while_other_writes_are_refused(proxy):
    async with connect(proxy.url) as database:
        await database.write(count)
        proxy.cut_after, proxy.refusing = b"COMMIT", True
        in_doubt = asyncio.create_task(database.write(count))
        while proxy.cut_after:
            await asyncio.sleep(0)
        with pytest.raises(Unavailable):
            await database.write(count)
        proxy.refusing = False
        assert await in_doubt == 2


async def test_a_commit_still_in_doubt_at_closing_is_not_made_again(proxy, postgres_db, monkeypatch):
    refusals = [ConnectionRefusedError()]

    async def refusing_once(url):
        if refusals:
            raise refusals.pop()
        return await dial(url)

    async with connect(proxy.url) as database:
        await database.write(count)
        monkeypatch.setattr("headwaiter.storage.postgres.database.dial", refusing_once)
        proxy.cut_after = b"COMMIT"
        in_doubt = asyncio.create_task(database.write(count))
        await asyncio.sleep(0)
    await asyncio.gather(in_doubt, return_exceptions=True)
    assert psql(postgres_db, "SELECT expires_at FROM holders") == "2"


async def test_a_run_survives_a_restart_of_the_database_in_the_middle_of_a_write(postgres, postgres_db):
    bank, stopped = Bank(), asyncio.Event()

    async def crash():
        await asyncio.to_thread(postgres.stop)
        stopped.set()

    async with Runtime(
        solo(ScriptedModel(clerk=PAY), bank.refund(crash, approval=False)), postgres_db
    ) as runtime:
        run = await runtime.start("Refund A1")
        await stopped.wait()
        try:
            with pytest.raises(Unavailable):
                await runtime.start("Another")
        finally:
            await asyncio.to_thread(postgres.start)
        assert ((await runtime.wait(run.id)).answer, len(bank.paid)) == ("Refunded.", 1)
        assert len(await runtime.runs()) == 1


async def test_a_run_set_aside_in_a_long_outage_goes_on_afterwards(proxy, monkeypatch, caplog):
    monkeypatch.setattr("headwaiter.runtime.holding.LAST_COMMIT_SECONDS", 0)
    monkeypatch.setattr("headwaiter.runtime.holding.OUTAGE_SECONDS", 0)
    bank, outages = Bank(), [True]

    def script(asked):
        if outages:
            proxy.refusing = outages.pop()
            proxy.cut()
        return PAY

    async with Runtime(solo(ScriptedModel(script), bank.refund(approval=False)), proxy.url) as runtime:
        run = await runtime.start("Refund A1", thread="t")
        # The outage lasts until the run has failed to be let go.
        while not ("set aside" in caplog.text and runtime.trouble):
            await asyncio.sleep(0.01)
        proxy.refusing = False
        assert ((await runtime.wait(run.id)).answer, len(bank.paid)) == ("Refunded.", 1)


async def test_a_run_that_gets_feedback_while_it_is_being_pruned_is_kept(postgres_db):
    run = await solo(ScriptedModel(HELLO)).run("Hi", db=postgres_db)
    async with Records(postgres_db) as records:
        other = await dial(postgres_db, patient=True)
        async with other.raw.transaction():
            await other("wake_run", id=run.id)
            pruning = asyncio.create_task(records.prune(-60))
            while not await other.raw.fetchval(_IS_IN_THE_WAY):
                await asyncio.sleep(0.01)
        await other.raw.close()
        assert await pruning == 0


async def test_a_frozen_transaction_is_ended_so_that_others_go_on(postgres_db, monkeypatch):
    async with connect(postgres_db):
        frozen = await dial(postgres_db)
    await frozen.raw.execute("BEGIN")
    await count(frozen)
    await frozen.raw.prepare("SELECT 'never run'")
    monkeypatch.setattr("headwaiter.storage.postgres.news.LOOK_SECONDS", 0.25)
    monkeypatch.setattr("headwaiter.storage.postgres.news.FROZEN_SECONDS", 0.5)
    async with connect(postgres_db) as database:
        assert await database.write(count) == 1


async def test_a_lease_is_renewed_while_other_writes_are_held_up(postgres_db):
    go_on = asyncio.Event()
    async with connect(postgres_db) as database:
        slow = asyncio.create_task(database.write(lambda sql: go_on.wait()))
        await asyncio.sleep(0)
        await Holder(database, "team").renew()
        assert psql(postgres_db, "SELECT count(*) FROM holders") == "1"
        go_on.set()
        await slow


async def test_transactions_that_deadlock_both_go_through(postgres_db):
    both_hold_one = asyncio.Barrier(2)

    def lock(first, second):
        meet = [both_hold_one.wait]

        async def work(sql):
            await sql("lock_lane", lane=first)
            if meet:
                await meet.pop()()
            await sql("lock_lane", lane=second)
            return await count(sql)

        return work

    async with connect(postgres_db) as one, connect(postgres_db) as two:
        assert sorted(await asyncio.gather(one.write(lock("a", "b")), two.write(lock("b", "a")))) == [1, 2]


async def test_a_client_on_one_server_streams_a_run_that_another_holds(postgres_db, only_notices):
    answer, halfway = "Ünï\0" + "word " * 4000, asyncio.Event()

    @tool(read_only=True)
    async def narrate() -> str:
        """Stands in for a model that writes slowly."""
        [feed] = holder.feeds.live.values()
        feed.journal.show(answer[:10])
        await halfway.wait()
        feed.journal.show(answer[:-10])
        halfway.clear()
        await halfway.wait()
        return "told"

    team, text, seqs = solo(ScriptedModel(clerk=[call("narrate"), finish(answer)]), narrate), "", []
    async with Runtime(team, postgres_db) as holder, Runtime(team, postgres_db, concurrency=0) as front:
        run = await front.start("Tell me")
        async with aclosing(front.events(run.id)) as events:
            async for event in events:
                if event.type == "text.delta":
                    assert event.offset == len(text)
                    text += event.text
                    if text in (answer[:10], answer[:-10]):
                        halfway.set()
                elif event.type == "text.reset":
                    text = ""
                else:
                    seqs.append(event.seq)
        assert text == (await front.get(run.id)).answer
        assert seqs == [event.seq for event in await holder.history(run.id)]


async def test_a_decision_or_a_cancellation_from_elsewhere_is_heard(postgres_db, only_notices):
    bank = Bank()
    model = ScriptedModel(lambda asked: forever() if "Hang" in asked.text else PAY)
    async with Runtime(solo(model, bank.refund()), postgres_db) as runtime:
        waiting, hanging = await runtime.run("Refund A1"), await runtime.start("Hang")
        async with Records(postgres_db) as command:
            await command.resolve(waiting.inbox[0].id, "approve")
            await command.cancel(hanging.id)
        assert (await until(runtime, waiting.id, "run.finished")).status == "done"
        assert (await until(runtime, hanging.id, "run.finished")).status == "cancelled"


async def test_of_requests_that_race_on_several_servers_one_wins(postgres_db):
    bank = Bank()
    async with AsyncExitStack() as stack:
        team = solo(ScriptedModel(clerk=PAY), bank.refund())
        servers = [await stack.enter_async_context(Runtime(team, postgres_db)) for _ in range(3)]
        runs = await asyncio.gather(*(server.run("Refund A1", key="same") for server in servers))
        assert len({run.id for run in runs}) == len(await servers[0].runs()) == 1
        decisions = (server.resolve(runs[0].inbox[0].id, "approve") for server in servers)
        outcomes = await asyncio.gather(*decisions, return_exceptions=True)
        assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 2
        assert ((await servers[0].wait(runs[0].id)).status, len(bank.paid)) == ("done", 1)


async def test_servers_share_threads_turns_and_a_tenants_budget(postgres_db):
    inside, most = defaultdict(int), defaultdict(int)

    async def alone_in(place):
        inside[place] += 1
        most[place] = max(most[place], inside[place])
        await asyncio.sleep(0.005)
        inside[place] -= 1

    async def script(asked):
        thread, number = re.findall(r"thread (\d) turn (\d+)", asked.text)[-1]
        await alone_in(thread)
        return HELLO if asked.results else call(f"pay_{number}")

    def payer(number):
        async def pay() -> str:
            await alone_in("till")
            return "Paid"

        pay.__name__ = f"pay_{number}"
        return tool(approval=False, resource="till")(pay)

    model = ScriptedModel(script, max_output_tokens=50, price=(100, 100))
    team = solo(model, *map(payer, range(6)), limits=Limits(tenant_usd_per_day=1))
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(Runtime(team, postgres_db)) for _ in range(3)]
        runs = await asyncio.gather(
            *(
                servers[turn % 3].run(f"thread {thread} turn {turn}", thread=str(thread))
                for turn, thread in product(range(6), range(4))
            )
        )
        assert set(most.values()) == {1} and len(most) == 5
        assert {item.kind for run in runs for item in run.inbox} == {"budget"}
        assert 0.5 < sum(run.usage.cost_usd for run in runs) <= 1
        assert [len(await events_of(servers[0], run, "run.claimed")) for run in runs] == [1] * 24
