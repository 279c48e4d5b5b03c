import asyncio
import itertools

import pytest

from headwaiter import Client, Runtime
from headwaiter.errors import BadInput, Busy, Conflict, Forbidden, NotFound, Unauthorized, Unavailable
from headwaiter.server.app import serving
from tests.server.harness import ADMIN, eventually, served
from tests.server.teams import Desk

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


async def test_it_gives_what_the_runtime_gives(db):
    async with served(Desk().team(), db) as server, Client(server.url, ADMIN) as client:
        runtime = server.runtime
        run = await client.run("refund", user="ann", thread="t", context={"plan": "gold"})
        assert run == await runtime.get(run.id) == await client.get(run.id)
        assert await client.inbox() == [await client.item(run.inbox[0].id)] == run.inbox
        assert [e async for e in client.events(run.id)] == [e async for e in runtime.events(run.id)]

        await client.send(run.id, "It was a gift.")
        await client.resolve(run.inbox[0].id, "approve", arguments={"note": "edited"})
        assert (await client.wait(run.id)).status == "done"
        assert await client.history(run.id, 3) == await runtime.history(run.id, 3)

        held = await client.start("hold")
        assert (await client.wait(held.id, 0.05)).status == "running"
        await client.cancel(held.id)
        assert (await client.wait(held.id)).status == "cancelled"
        await client.feedback(run.id, True)
        first = await client.runs(limit=1)
        assert [each.id for each in first + await client.runs(after=first.next)] == [held.id, run.id]
        assert await client.erase("ann") == 1


async def test_with_a_token_it_reads_what_a_token_sees_however_long_the_lines(db):
    async with served(Desk().team(), db) as server, Client(server.url, await server.token("ann")) as client:
        goal = "move " + "长" * 50_000
        run = await client.run(goal)
        await client.resolve(run.inbox[0].id, "approve")
        events = [event async for event in client.events(run.id, through_waits=True)]
        assert (events[0].goal, events[-1].answer) == (goal, "Move settled.")


async def test_refusals_are_the_librarys_own_errors(db):
    async with (
        served(Desk().team(), db, concurrency=1, queue=0) as server,
        Client(server.url, ADMIN) as client,
    ):
        done = await client.run("hi")
        await client.start("hold")
        async with (
            Client(server.url, "wrong") as stranger,
            Client(server.url, await client.token("a")) as user,
        ):
            for error, request in [
                (BadInput, lambda: client.start("")),
                (BadInput, lambda: client.start("hi", context={"a": object()})),
                (NotFound, lambda: client.get("../inbox")),
                (NotFound, lambda: anext(client.events("nothing"))),
                (Conflict, lambda: client.cancel(done.id)),
                (Busy, lambda: client.start("hi")),
                (Unauthorized, stranger.runs),
                (Forbidden, lambda: user.erase("b")),
            ]:
                with pytest.raises(error):
                    await request()
    async with Client(server.url, ADMIN) as client:
        with pytest.raises(Unavailable, match="Is it running"):
            await client.get(done.id)


async def test_a_stream_outlasts_a_restart_even_if_it_was_the_first_request_and_still_quiet(db):
    async with Runtime(Desk().team(), db) as runtime:
        run = await runtime.run("refund")
        seen = len(await runtime.history(run.id))
        async with serving(runtime, admin_key=ADMIN) as url:
            client = Client(url, ADMIN)
            events = client.events(run.id, seen, through_waits=True)
            following = asyncio.ensure_future(anext(events))
            await eventually(lambda: client._reached)
        async with client, serving(runtime, port=int(url.rpartition(":")[2]), admin_key=ADMIN):
            await runtime.resolve(run.inbox[0].id, "approve")
            assert (await following).seq == seen + 1
            assert [event async for event in events][-1].answer == "Refund settled."


async def test_a_stream_that_is_over_the_rate_waits_its_turn(db):
    async with served(Desk().team(), db, rate=1) as server, Client(server.url, ADMIN) as client:
        run = await server.runtime.run("hi")
        while (await server.call("GET /v1/me")).status != 429:
            pass
        assert [event async for event in client.events(run.id)][-1].answer == "You said: hi"


async def test_a_write_that_took_effect_and_was_answered_503_is_sent_again_and_happens_once(db, monkeypatch):
    def unsure_at_first(write):
        tries = itertools.count()

        async def unsure(*arguments, **options):
            run = await write(*arguments, **options)
            if next(tries) == 0:
                raise Unavailable("The commit's reply was lost.")
            return run

        return unsure

    desk = Desk()
    async with served(desk.team(), db) as server, Client(server.url, ADMIN) as client:
        for name in ("start", "send", "resolve", "feedback", "fork", "cancel"):
            monkeypatch.setattr(server.runtime, name, unsure_at_first(getattr(server.runtime, name)))
        run = await client.run("refund")
        await client.send(run.id, "It was a gift.")
        await client.resolve(run.inbox[0].id, "approve")
        await client.wait(run.id)
        await client.feedback(run.id, True)
        await client.wait(run.id)
        fork = await client.fork(run.id, 1)
        await client.cancel(fork.id)

        types = [event.type for event in await client.history(run.id)]
        assert [types.count(type) for type in ("user.sent", "inbox.resolved", "feedback")] == [1, 1, 1]
        assert ([each.id for each in await client.runs()], desk.written) == ([fork.id, run.id], ["refund"])
