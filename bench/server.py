"""What `headwaiter serve` costs, with a scripted model on loopback.

python -m bench.server run        CPU of a run through a WebSocket, against the library's
python -m bench.server delta      CPU of relaying a word, against a bare relay's
python -m bench.server sockets    5,000 sockets, with 500 runs streaming
python -m bench.server waiting    100,000 runs that wait for people, against 1,000
"""

import asyncio
import os
import re
import sqlite3
import statistics
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import orjson
import psutil

from bench.load import scratch_database
from bench.measure import allow_many_sockets, figure, settle_collector, spread, table, timed
from bench.mock import running_mock
from bench.peers import workload
from bench.standard import make_team
from headwaiter import Limits, Runtime
from headwaiter.runtime.blocking import run_to_end

KEY = "a-key-for-this-benchmark"
AT_ONCE = 50
ROUNDS = 5


@dataclass
class Server:
    url: str
    pid: int

    @property
    def megabytes(self):
        return psutil.Process(self.pid).memory_info().rss / 2**20


@contextmanager
def started(mock, *command):
    environment = os.environ | {"OPENAI_BASE_URL": mock.url, "HEADWAITER_API_KEY": KEY}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield Server(re.search(r"http\S+", process.stdout.readline())[0], process.pid)
        finally:
            process.terminate()


def serve(mock, db):
    """With its defaults, logs included, except for the rate."""
    program = Path(sys.executable).with_name("headwaiter")
    return started(mock, program, "serve", "bench.standard:team", "--port=0", f"--db={db}", "--rate=100000")


def session():
    headers = {"Authorization": f"Bearer {KEY}"}
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))


@asynccontextmanager
async def sockets_to(server, count):
    async with session() as client, AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(client.ws_connect(f"{server.url}/v1/ws")) for _ in range(count)
        ]


async def one_run(socket, tokens=workload.ANSWER_TOKENS, on_text=lambda: None):
    """How many frames the answer came in."""
    await socket.send_str(orjson.dumps({"id": 1, "op": "start", "goal": workload.GOAL}).decode())
    pieces = []
    while True:
        frame = orjson.loads(await socket.receive_str())
        assert "error" not in frame, frame
        event = frame.get("event", {})
        if event.get("type") == "text.delta":
            if not pieces:
                on_text()
            pieces.append(event["text"])
        elif event.get("type") == "run.finished":
            assert "".join(pieces) == workload.answer(tokens)
            return len(pieces)


def report(unit, figures):
    print(table(["", unit], [(name, spread(values)) for name, values in figures.items()]))
    print(f"\nRatio: {spread([b / a for a, b in zip(*figures.values(), strict=True)])}")


async def run(each=6):
    async def repeat(work, *arguments):
        for _ in range(each):
            await work(*arguments)

    async def by_library():
        assert (await runtime.run(workload.GOAL)).answer == workload.answer()

    figures = {"Library": [], "serve and a WebSocket": []}
    with (
        running_mock() as mock,
        scratch_database() as ours,
        scratch_database() as db,
        serve(mock, db) as server,
    ):
        async with Runtime(make_team(mock.url), ours) as runtime, sockets_to(server, AT_ONCE) as sockets:
            for _ in range(ROUNDS + 1):
                with timed() as library:
                    await asyncio.gather(*(repeat(by_library) for _ in range(AT_ONCE)))
                with timed(server.pid) as served:
                    await asyncio.gather(*(repeat(one_run, socket) for socket in sockets))
                for values, spent in zip(figures.values(), (library, served), strict=True):
                    values.append(spent.cpu * 1000 / (each * AT_ONCE))
                settle_collector()
    report("CPU ms a run", {name: values[1:] for name, values in figures.items()})


async def delta(short=10, long=410):
    """The cost of a long answer less that of a short one, for each word more."""

    async def cost(server, sockets, tokens):
        mock.reset(answer_tokens=tokens, token_gap=0.02)
        with timed(server.pid) as spent:
            frames = await asyncio.gather(*(one_run(socket, tokens) for socket in sockets))
        return spent.cpu, sum(frames)

    figures, shares = {"Bare relay": [], "serve": []}, []
    with (
        running_mock() as mock,
        scratch_database() as db,
        started(mock, sys.executable, "-m", "bench.relay") as bare,
        serve(mock, db) as ours,
    ):
        async with sockets_to(bare, AT_ONCE) as to_bare, sockets_to(ours, AT_ONCE) as to_ours:
            await cost(ours, to_ours, short)
            for _ in range(3):
                for values, pair in zip(figures.values(), [(bare, to_bare), (ours, to_ours)], strict=True):
                    (little, _), (much, frames) = await cost(*pair, short), await cost(*pair, long)
                    values.append((much - little) * 1e6 / (AT_ONCE * (long - short)))
                shares.append(frames / (AT_ONCE * long))
    report("CPU µs a word", figures)
    print(f"Frames a word, from serve: {spread(shares)}")


async def sockets(count=5000, streaming=500, tokens=100):
    now = most = 0

    def began():
        nonlocal now, most
        now += 1
        most = max(most, now)

    async def stream(socket):
        nonlocal now
        await one_run(socket, tokens, began)
        now -= 1

    async def ask(socket):
        await socket.send_str('{"op": "me"}')
        assert "result" in await socket.receive_json()

    with running_mock() as mock, scratch_database() as db, serve(mock, db) as server:
        async with sockets_to(server, 1) as (first,):
            await one_run(first)
        empty = server.megabytes
        mock.reset(answer_tokens=tokens, token_gap=0.2)
        async with sockets_to(server, count) as held:
            await asyncio.gather(*map(ask, held))
            idle = server.megabytes
            answering = [asyncio.create_task(socket.receive()) for socket in held[streaming:]]  # For pings.
            await asyncio.gather(*map(stream, held[:streaming]))
            rows = [
                ("Sockets still open at the end", f"{sum(not socket.closed for socket in held):,}"),
                ("KB an idle socket", figure((idle - empty) * 1024 / count)),
                ("Answers streaming at once", most),
                ("MB in all, afterwards", figure(server.megabytes)),
            ]
            for task in answering:
                task.cancel()
            await asyncio.wait(answering)
    print(table(["", "serve"], rows))


def copy_run(db, run_id, item_id, copies):
    """Rows of one real run, copied under new ids."""
    with closing(sqlite3.connect(db)) as raw, raw:
        for name in ("runs", "events", "inbox"):
            columns = raw.execute(f"PRAGMA table_info({name})").fetchall()
            renamed = f"replace({{}}, '{run_id}', printf('run_%025x', n))"
            renamed = f"replace({renamed}, '{item_id}', printf('item_%025x', n))"
            values = [
                {"TEXT": renamed, "BYTEA": f"CAST({renamed} AS BLOB)"}.get(kind, "{}").format(
                    f"{name}.{column}"
                )
                for _, column, kind, *_ in columns
            ]
            raw.execute(
                f"WITH RECURSIVE ns (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ns WHERE n < {copies}) "
                f"INSERT INTO {name} SELECT {', '.join(values)} FROM ns CROSS JOIN {name} "
                f"WHERE {name}.{'id' if name == 'runs' else 'run_id'} = '{run_id}'"
            )


async def fill(mock, db, count):
    """A run whose budget is too small for its plan waits for a person."""
    team = make_team(mock.url)
    team.limits = Limits(tokens=1)
    waits = await team.run(workload.GOAL, db=db)
    copy_run(db, waits.id, waits.inbox[0].id, count - 1)


async def first_page(server, requests=300):
    async with session() as client:
        with timed(server.pid) as spent:
            for _ in range(requests):
                async with client.get(f"{server.url}/v1/inbox") as reply:
                    assert len({item["run_id"] for item in (await reply.json())["data"]}) == 50
    return spent.cpu * 1000 / requests


async def counting(server, items, requests=30):
    async with session() as client:
        with timed(server.pid) as spent:
            for _ in range(requests):
                async with client.get(f"{server.url}/v1/inbox/count") as reply:
                    assert await reply.json() == {"open": items}
    return spent.cpu * 1000 / requests


async def waiting(counts=(1000, 100_000)):
    names = ["Start-up, CPU s", "Memory, MB", "First page of the inbox, CPU ms", "Its count, CPU ms"]
    figures = {count: [] for count in counts}
    with running_mock() as mock, scratch_database() as few, scratch_database() as many:
        databases = dict(zip(counts, (few, many), strict=True))
        for count, db in databases.items():
            await fill(mock, db, count)
        for count, db in [*databases.items()] * 3:
            with serve(mock, db) as server:
                start_up = sum(psutil.Process(server.pid).cpu_times()[:2])
                page = await first_page(server)
                figures[count].append((start_up, server.megabytes, page, await counting(server, count)))
    medians = [map(statistics.median, zip(*rounds, strict=True)) for rounds in figures.values()]
    rows = [(name, figure(a), figure(b), figure(b / a)) for name, a, b in zip(names, *medians, strict=True)]
    print(table(["", *(f"{count:,} waiting" for count in counts), "Ratio"], rows))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (run, delta, sockets, waiting)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    allow_many_sockets()
    run_to_end(parts[sys.argv[1]]())
