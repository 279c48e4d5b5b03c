"""A server that only accepts, and workers to which Temporal hands the runs."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import accumulate

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client
from temporalio.service import RPCError

from headwaiter import Runtime
from headwaiter.errors import BadInput, Unavailable
from headwaiter.runtime.temporal import relaying, working
from headwaiter.testing import ScriptedModel, finish
from tests.bank import PAY, Bank, decide, forever, solo, until
from tests.server.harness import eventually
from tests.services import free_port

IN_HAND = {
    EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED: 1,
    EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED: -1,
    EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED: -1,
    EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT: -1,
}


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path, nothing_blocks_the_loop):
    for name in ("NAMESPACE", "API_KEY", "TLS", "PROFILE"):
        monkeypatch.delenv(f"TEMPORAL_{name}", raising=False)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))


@pytest.fixture
def fleet(temporal, postgres_db, request):
    class Fleet:
        @asynccontextmanager
        async def server(self, team):
            team.name = request.node.name  # Its own task queue.
            async with (
                Runtime(team, postgres_db, concurrency=0) as runtime,
                relaying(runtime, temporal.address),
            ):
                yield runtime

        @asynccontextmanager
        async def worker(self, team, concurrency=10):
            team.name = request.node.name
            async with (
                Runtime(team, postgres_db, concurrency=0) as runtime,
                working(runtime, temporal.address, concurrency),
            ):
                yield runtime

    return Fleet()


async def histories(temporal, run_id, epochs, namespace="default"):
    client = await Client.connect(temporal.address, namespace=namespace)
    handles = [client.get_workflow_handle(f"{run_id}-{epoch}") for epoch in epochs]
    for handle in handles:
        await handle.result()
    return b"".join([event.SerializeToString() for h in handles async for event in h.fetch_history_events()])


async def has_begun(workflow):
    with suppress(RPCError):
        return await workflow.describe()


async def test_a_worker_does_the_work_and_temporal_learns_only_the_id(fleet, temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "other")
    bank, idle = Bank(), ScriptedModel()
    async with (
        fleet.server(solo(idle, bank.refund())) as server,
        fleet.worker(solo(ScriptedModel(clerk=PAY), bank.refund())),
    ):
        run = await server.run("Refund my violin")
        run = await decide(server, run.inbox[0], "approve")
        assert (run.answer, len(bank.paid), idle.requests) == ("Refunded.", 1, [])
        history = await histories(temporal, run.id, [0, 1], "other")
    assert run.id.encode() in history
    assert not any(word in history for word in (b"violin", b"order_id", b"Refunded"))


async def test_a_worker_takes_only_what_temporal_gives_it_and_no_more_than_its_share(fleet, postgres_db):
    at_once, most = 0, 0

    async def script(asked):
        nonlocal at_once, most
        at_once += 1
        most = max(most, at_once)
        await asyncio.sleep(0.05)
        at_once -= 1
        return finish("Hello.")

    async with fleet.worker(team := solo(ScriptedModel(script)), concurrency=2) as worker:
        runs = [await worker.start("Hi") for _ in range(6)]
        assert await worker.drain() == []
        async with fleet.server(team) as server:
            assert [(await server.wait(run.id)).answer for run in runs] == ["Hello."] * 6
    assert most <= 2


async def test_a_worker_that_meets_a_backlog_has_only_a_few_workflow_tasks_in_hand(fleet, temporal):
    """Those that it takes and cannot get to would time out, and be handed out again for ever."""
    client, team = await Client.connect(temporal.address), solo(ScriptedModel(finish("Hello.")))
    async with fleet.server(team) as server:
        ids = [f"{(await server.start('Hi')).id}-0" for _ in range(24)]
        await eventually(lambda: has_begun(client.get_workflow_handle(ids[-1])))
        async with fleet.worker(team, concurrency=24):
            handles = list(map(client.get_workflow_handle, ids))
            await asyncio.gather(*(handle.result() for handle in handles))
    events = [event for handle in handles async for event in handle.fetch_history_events()]
    changes = [
        (e.event_time.ToNanoseconds(), IN_HAND[e.event_type]) for e in events if e.event_type in IN_HAND
    ]
    assert 0 < max(accumulate(change for _, change in sorted(changes))) <= 8


async def test_a_stopped_workers_run_goes_to_another_and_can_be_cancelled(fleet):
    async with fleet.server(solo(ScriptedModel())) as server:
        async with fleet.worker(solo(ScriptedModel(forever))):
            moved, cancelled = await server.start("Hi"), await server.start("Never mind")
            await until(server, moved.id, "model.started")
            await until(server, cancelled.id, "model.started")
            await server.cancel(cancelled.id)
            assert (await server.wait(cancelled.id)).status == "cancelled"
        async with fleet.worker(solo(ScriptedModel(finish("Hello.")))):
            assert (await server.wait(moved.id)).answer == "Hello."


async def test_a_fault_is_tried_again_and_its_text_stays_out_of_the_history(fleet, temporal):
    team = solo(ScriptedModel(finish("Hello.")))
    async with fleet.server(team) as server, fleet.worker(team) as worker:

        async def fail_once(run_id):
            del worker.advance
            raise RuntimeError("card 4242")

        worker.advance = fail_once
        run = await server.run("Hi")
        history = await histories(temporal, run.id, [0])
    assert run.answer == "Hello." and b"see this through" in history and b"card 4242" not in history


@pytest.mark.parametrize(
    ("variable", "value", "error"),
    [("NAMESPACE", "missing", BadInput), ("TLS", "true", Unavailable), ("API_KEY", "s3cret", Unavailable)],
)
async def test_the_sdks_settings_apply(fleet, monkeypatch, variable, value, error):
    """An API key turns TLS on, which this server does not speak."""
    monkeypatch.setenv(f"TEMPORAL_{variable}", value)
    with pytest.raises(error, match="TEMPORAL_") as raised:
        await fleet.server(solo(ScriptedModel())).__aenter__()
    assert "s3cret" not in str(raised.value)


async def test_a_temporal_that_is_not_there_is_one_line(tmp_path):
    async with Runtime(solo(ScriptedModel()), tmp_path / "db", concurrency=0) as runtime:
        with pytest.raises(Unavailable, match=r"^Temporal at 127.0.0.1:\d+ cannot be reached.*$"):
            await working(runtime, f"127.0.0.1:{free_port()}", 1).__aenter__()
