"""Drive one system in this process, for `bench.compare`.

Reads a job as a line of JSON, warms up, prints `ready`, waits for another line, then measures and prints
the figures as JSON. A system is a module whose `system(url, db)` is an async context manager that yields
two functions of a goal: one returns the answer, and the other yields its text as it is written.
"""

import asyncio
import importlib
import json
import sys
import time
from functools import partial

import uvloop

from bench.measure import allow_many_sockets, peak_mb, settle_collector, timed
from bench.peers import workload


async def read_stream(stream, goal):
    return "".join([text async for text in stream(goal)])


async def drive(run, runs, at_once, expected):
    """Each run's seconds. The first `at_once` share a start, so waiting for a busy loop counts."""
    tickets, seconds = iter(range(runs)), []

    async def customer(asked):
        for _ in tickets:
            answer = await run(workload.GOAL)
            if answer != expected:
                raise ValueError(f"Wrong answer: {answer!r:.200}")
            answered = time.perf_counter()
            seconds.append(answered - asked)
            asked = answered

    start = time.perf_counter()
    await asyncio.gather(*(customer(start) for _ in range(at_once)))
    return seconds


async def measure(module, url, db, streamed, warm_up, runs, at_once, answer_tokens):
    async with importlib.import_module(f"bench.peers.{module}").system(url, db) as (run, stream):
        ask = partial(read_stream, stream) if streamed else run
        await drive(ask, warm_up, min(warm_up, at_once), workload.answer())
        settle_collector()
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        with timed() as spent:
            seconds = await drive(ask, runs, at_once, workload.answer(answer_tokens))
        return {"cpu": spent.cpu, "seconds": seconds, "peak_mb": peak_mb()}


if __name__ == "__main__":
    allow_many_sockets()
    print(json.dumps(uvloop.run(measure(**json.loads(sys.stdin.readline())))))
