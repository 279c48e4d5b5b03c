import asyncio

import pytest

from headwaiter.examples.shop.store import Store
from tests.acceptance import tau2
from tests.server.harness import Process


@pytest.fixture
def data(shared):
    return shared / "data/tau2-retail/db.json"


@pytest.fixture
def cases(data):
    return tau2.load_cases(data.parent)


@pytest.fixture
def stores(data, tmp_path):
    return Store(data, tmp_path / "served.db"), Store(data, tmp_path / "direct.db")


@pytest.fixture
def server(data, db, tmp_path):
    env = {"SHOP_DATA": str(data), "SHOP_CHANGES": str(tmp_path / "served.db")}
    with Process("tests.acceptance.tau2_team:team", db, tmp_path, env=env) as server:
        yield server


async def test_every_task_over_websocket_leaves_the_store_as_direct_calls_do(server, db, cases, stores):
    keys, room = await tau2.make_keys(db, cases), asyncio.Semaphore(12)

    async def play(case):
        async with room, server.socket(keys[case.id]) as socket:
            events = await tau2.converse(socket, case)
        return await asyncio.to_thread(tau2.problems, case, events, *stores)

    found = await asyncio.gather(*map(play, cases))

    assert [problem for problems in found for problem in problems] == []
    assert (len(cases), sum(case.transfers for case in cases)) == (114, 4)


def test_only_the_reference_writes_that_break_the_policy_fail_and_the_rest_change_the_store(cases, stores):
    store, refused, written = stores[1], [], 0
    for case in cases:
        made = zip(case.calls, tau2.call_directly(case, store), strict=True)
        writes = [(name, outcome) for (name, _), outcome in made if not tau2.TOOLS[name].read_only]
        refused += [(case.id, name) for name, outcome in writes if outcome != "ok"]
        succeeded = sum(outcome == "ok" for _, outcome in writes)
        written += succeeded
        assert bool(tau2.changes(store, case)) == bool(succeeded)

    # The first exchanges from an order that is still pending; the second pays $21.10 with a $17 gift card.
    assert refused == [("64", "exchange_delivered_order_items"), ("105", "exchange_delivered_order_items")]
    assert written == 174
