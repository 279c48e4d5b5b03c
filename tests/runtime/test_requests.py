"""What a caller in Python gets wrong is refused in one line, before anything is stored."""

from functools import reduce

import pytest

from headwaiter import Runtime
from headwaiter.errors import BadInput
from headwaiter.runtime.records import Records
from headwaiter.testing import ScriptedModel
from tests.bank import PAY, solo


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


async def test_a_request_past_a_limit_names_it(bank):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund())) as runtime:
        run = await runtime.run("Refund A1", context=nested(250))
        [item], long = run.inbox, "x" * 257
        refused = [
            ("`limit` must", lambda: runtime.runs(limit=-1)),
            ("`limit` must", lambda: runtime.inbox(limit=10**30)),
            ("`after` must", lambda: runtime.history(run.id, after=10**30)),
            ("`after` must", lambda: anext(runtime.events(run.id, after=-1))),
            ("limit is 2,000", lambda: runtime.runs(search="x" * 100_000)),
            ("limit is 256", lambda: runtime.resolve(item.id, "approve", by=long)),
            ("limit is 256", lambda: runtime.cancel(run.id, by=long)),
            ("1 to 256", lambda: runtime.send(run.id, "Hello", key=long)),
            ("at most 250 deep", lambda: runtime.start("Hello", context=nested(251))),
        ]
        for says, ask in refused:
            with pytest.raises(BadInput, match=says):
                await ask()
        assert (await runtime.runs(), await runtime.inbox()) == ([run], [item])


@pytest.mark.parametrize(("size", "fit"), [(1, 100), (50_000, 4)])
async def test_a_run_takes_only_so_many_messages_whether_or_not_they_are_recorded_yet(bank, size, fit):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund())) as runtime:
        run = await runtime.run("Refund A1")
        await runtime.send(run.id, "x" * size)
        await runtime.wait(run.id)
    async with Records() as records:
        for _ in range(fit - 1):
            await records.send(run.id, "x" * size)
        with pytest.raises(BadInput, match="100 messages, of 200,000 characters"):
            await records.send(run.id, "x")
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund())) as runtime:
        assert len((await runtime.wait(run.id)).inbox[0].details["messages"]) == fit


async def test_a_runtime_used_outside_its_block_says_so(db):
    runtime = Runtime(solo(ScriptedModel()), db)
    for _ in ("before", "after"):
        for use in (runtime.runs, runtime.inbox, lambda: runtime.run("Hello")):
            with pytest.raises(BadInput, match="only inside its `async with`"):
                await use()
        async with runtime:
            pass
