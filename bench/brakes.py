"""What the brakes cost, and what they save. A scripted model on loopback. `python -m bench.brakes`"""

import asyncio
import logging
import random
import statistics
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from unittest.mock import patch

import orjson

from bench.load import cpu_ms_a_run, many, scratch_database
from bench.measure import figure, settle_collector, spread, table
from bench.mock import running_mock
from bench.standard import make_team
from headwaiter import Limits, Runtime, Specialist, Team, tool
from headwaiter.models import estimate_tokens
from headwaiter.runtime.blocking import run_to_end
from headwaiter.testing import ScriptedModel, call, finish

FAIL_RATE = 0.2
WINDOW = 8000
STEPS = 200


async def under_failures(url):
    chance = random.Random(0)

    def flaky(function):
        @wraps(function)
        async def sometimes(**arguments):
            if chance.random() < FAIL_RATE:
                raise ConnectionResetError
            return await function(**arguments)

        return sometimes

    team = make_team(url)
    for specialist in team.specialists:
        specialist.tools = [replace(each, function=flaky(each.function)) for each in specialist.tools]
    with scratch_database() as db:
        async with Runtime(team, db) as runtime, asyncio.timeout(600):
            runs = await many(runtime, 1000)
    endings = Counter(run.inbox[0].kind.value if run.inbox else run.status.value for run in runs)
    print(f"1,000 standard runs with {FAIL_RATE:.0%} of model calls and of reads failing: {dict(endings)}\n")


async def long_task():
    @tool(read_only=True)
    async def page(number: int) -> str:
        """Read one page."""
        return f"Page {number}. " + "Some words on the page. " * 30

    clock, tokens = [], []

    def script(asked):
        clock.append(time.process_time())
        tokens.append(estimate_tokens(orjson.dumps(asked.body).decode()))
        return call("page", number=len(clock)) if len(clock) <= STEPS else finish("Read.")

    model = ScriptedModel(script, context_window=WINDOW)
    team = Team("long", [Specialist("reader", "Reads", [page])], model, limits=Limits(steps=2 * STEPS))
    with scratch_database() as db:
        async with Runtime(team, db) as runtime:
            run = await runtime.run("Read the book")
            assert run.status == "done"
            sizes = []
            for event in await runtime.history(run.id):
                sizes += [0] if event.type == "model.started" else []
                sizes[-1:] = [size + len(orjson.dumps(event)) for size in sizes[-1:]]
    rows = [
        (
            f"{a + 1}–{a + 50}",
            figure((clock[a + 50] - clock[a]) * 20),
            sum(sizes[a : a + 50]) // 50,
            max(tokens[a : a + 50]),
        )
        for a in range(0, STEPS, 50)
    ]
    print(f"A task of {STEPS} steps, with a window of {WINDOW:,} tokens (the model's CPU included):\n")
    print(table(["Steps", "CPU ms a step", "Bytes a step", "Largest prompt, tokens"], rows), "\n")


@contextmanager
def without_brakes():
    """The product has no switch for them, so they are patched out."""

    async def room(meter, most):
        return None

    def unfitted(mind, desk, offered):
        return mind.request(desk.state, desk.journal.thread, desk.task, offered, 128_000)

    patches = {
        "journal.budget.Meter._make_room": room,
        "journal.budget.Meter._free": lambda *_: None,
        "specialists.progress.check": lambda desk: None,
        "specialists.mind.ModelMind._fitted": unfitted,
        "protocol.redaction.Redactor.__call__": lambda redactor, text: text,
        "protocol.redaction.Redactor.split": lambda redactor, text: (text, ""),
        "models.Breaker.allows": lambda breaker: True,
        "models.Breaker.succeeded": lambda breaker: None,
    }
    with ExitStack() as stack:
        for name, stand_in in patches.items():
            stack.enter_context(patch(f"headwaiter.{name}", stand_in))
        yield


async def overhead(url):
    on, off = [], []
    with scratch_database() as db:
        async with Runtime(make_team(url), db) as runtime:
            await many(runtime, 100)
            settle_collector()
            for _ in range(15):
                on.append(await cpu_ms_a_run(runtime, 150))
                with without_brakes():
                    off.append(await cpu_ms_a_run(runtime, 150))
    print(table(["The standard run", "CPU ms"], [("With brakes", spread(on)), ("Without", spread(off))]))
    print(f"\nThe brakes add {statistics.median(a / b for a, b in zip(on, off, strict=True)) - 1:.1%}.")


if __name__ == "__main__":
    logging.getLogger("headwaiter").setLevel(logging.ERROR)
    with running_mock(fail_rate=FAIL_RATE) as mock:
        run_to_end(under_failures(mock.url))
        run_to_end(long_task())
        mock.reset()
        run_to_end(overhead(mock.url))
