"""The promises under faults, on real processes. `python -m bench.faults` is the campaign's long form."""

import asyncio
import os
import random
import signal
from contextlib import suppress

import pytest
from websockets import WebSocketException

from bench.faults.campaign import campaign
from bench.faults.checks import overlaps
from bench.faults.fleet import SETUPS, fleet
from bench.faults.world import Write
from headwaiter import Client
from headwaiter.examples.shop.store import Store
from headwaiter.runtime.records import Records
from tests.acceptance import tau2
from tests.bank import events_of, kinds, until
from tests.server.harness import ADMIN, Server

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(params=SETUPS)
def setup(request):
    if request.param != "sqlite":
        request.getfixturevalue("with_postgres")
    if request.param == "temporal":
        request.getfixturevalue("with_temporal")
    return request.param


@pytest.fixture
def hazards(setup, tmp_path):
    env = {"HEADWAITER_API_KEY": ADMIN, "HAZARDS": str(tmp_path)}
    return lambda **sizes: fleet(setup, "tests.acceptance.hazards:team", env, tmp_path, **sizes)


async def test_the_short_campaign_breaks_no_promise(setup, tmp_path):
    outcome = await campaign(setup, runs=60, faults=20, seed=1, folder=tmp_path, lease=4)
    assert outcome.findings.problems == []
    assert outcome.struck.total() >= 12 and outcome.findings.seen["writes"] >= 40
    assert outcome.findings.seen["writes checked for taking turns"] >= 10


def test_the_checker_finds_writes_to_one_resource_that_overlap():
    first, second, late = (Write(at, "refund", {}, key, at + 2) for at, key in enumerate("abc"))
    assert list(overlaps([late, first])) == []
    assert list(overlaps([second, first])) == ["written out of turn: b began before a had ended"]


def has_stopped(process):
    return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)


async def test_a_frozen_holder_that_wakes_after_a_takeover_appends_and_writes_nothing(
    hazards, setup, tmp_path
):
    async with hazards(servers=1 if setup == "temporal" else 2) as cluster, Records(cluster.db) as records:
        async with Client(cluster.urls[0], ADMIN) as client:
            run = await client.start("freeze")
        while not (frozen := next(filter(has_stopped, cluster.processes), None)):
            await asyncio.sleep(0.01)
        if setup == "temporal":  # Or each poll that it left open would swallow a task for five seconds.
            cluster.wires["temporal"][cluster.processes.index(frozen)].cut()
        assert (await records.wait(run.id)).answer == "Done."
        before = await records.history(run.id)

        frozen.signal(signal.SIGCONT)
        while "Another process has taken this run" not in frozen.log.read_text():
            await asyncio.sleep(0.05)
        assert await records.history(run.id) == before
    assert (tmp_path / "ledger").read_text() == "paid\n"


@pytest.mark.parametrize("setup", ["temporal"], indirect=True)
async def test_a_run_that_kills_every_worker_ends_in_the_inbox_and_the_others_finish(hazards):
    async with hazards(servers=1, workers=1) as cluster, Records(cluster.db) as records:
        async with Client(cluster.urls[0], ADMIN) as client:
            others = [await client.start("bystander") for _ in range(3)]
            for run in others:
                await until(records, run.id, "model.started")
            poison = await client.start("poison")
        assert kinds(await records.wait(poison.id)) == ["stuck"]
        for run in others:
            assert (await records.wait(run.id)).answer == "Done."
            assert len(await events_of(records, run, "run.claimed")) > 1


@pytest.mark.parametrize("setup", ["sqlite"], indirect=True)
async def test_the_retail_replay_killed_at_random_leaves_the_same_stores(setup, shared, tmp_path):
    data = shared / "data/tau2-retail/db.json"
    env = {"SHOP_DATA": str(data), "SHOP_CHANGES": str(tmp_path / "served.db")}
    cases, room, dice = tau2.load_cases(data.parent), asyncio.Semaphore(12), random.Random(1)
    # Too far apart for one run to meet so many crashes that it would rightly go to a person.
    omens = {dice.choice(cases[start : start + 5]).id for start in range(0, len(cases), 20)}

    async def play(case):
        async with room:
            if case.id in omens:
                await process.ready.wait()
                await asyncio.sleep(dice.uniform(0, 0.2))
                process.signal(signal.SIGKILL)
            while True:
                await process.ready.wait()
                with suppress(OSError, WebSocketException):
                    async with Server(cluster.urls[0]).socket(keys[case.id]) as socket:
                        return await tau2.converse(socket, case)

    async with fleet(setup, "tests.acceptance.tau2_team:team", env, tmp_path, servers=1) as cluster:
        [process], keys = cluster.processes, await tau2.make_keys(cluster.db, cases)
        played = await asyncio.gather(*map(play, cases))

    def compare():
        stores = Store(data, tmp_path / "served.db"), Store(data, tmp_path / "direct.db")
        return [
            p
            for case, events in zip(cases, played, strict=True)
            for p in tau2.problems(case, events, *stores)
        ]

    assert await asyncio.to_thread(compare) == []
    assert any(event.get("error") == "interrupted" for events in played for event in events)
