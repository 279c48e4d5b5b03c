"""Whether cost stays flat as fan-out, the database and time grow. A scripted model on loopback.

python -m bench.scale fan-out
python -m bench.scale database [RUNS]    a million by default, which takes about 22 GB of disk
python -m bench.scale soak [MINUTES]     30 by default, at 20 runs a second
"""

import asyncio
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil

from bench.load import cpu_ms_a_run, many, scratch_database
from bench.measure import figure, settle_collector, spread, table
from bench.mock import running_mock
from bench.standard import make_team
from headwaiter import Runtime
from headwaiter.runtime.blocking import run_to_end
from headwaiter.storage.ids import first_id

ROUNDS = 9


async def compare(cases, unit):
    """`cases` are (name, runtime, runs, divisor), measured in turn."""
    figures = {name: [] for name, *_ in cases}
    for _, runtime, *_ in cases:
        await many(runtime, 100)
    settle_collector()
    for _ in range(ROUNDS):
        for name, runtime, runs, divisor in cases:
            figures[name].append(await cpu_ms_a_run(runtime, runs) / divisor)
    print(table(["", f"CPU ms a {unit}"], [(name, spread(values)) for name, values in figures.items()]))
    print(f"\nRatio: {statistics.median(b / a for a, b in zip(*figures.values(), strict=True)):.2f}")


async def fan_out():
    with running_mock() as four, running_mock(fan_out=16) as sixteen, scratch_database() as db:
        async with (
            Runtime(make_team(four.url), db) as narrow,
            Runtime(make_team(sixteen.url, 16), db.with_name("wide.db")) as wide,
        ):
            await compare([("4 tasks", narrow, 200, 4), ("16 tasks", wide, 100, 16)], "task")


def fill(db, count):
    """Copy the database's one run, with all its events, under ids from the past month."""
    start = time.time() - 30 * 86_400
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TEMP TABLE ids (id TEXT);"
            "CREATE TEMP TABLE one AS SELECT * FROM runs; CREATE TEMP TABLE its AS SELECT * FROM events"
        )
        columns = [name for _, name, *_ in connection.execute("PRAGMA table_info(runs)")]
        values = ", ".join("ids.id" if name in ("id", "lane") else f"one.{name}" for name in columns)
        ids = ((first_id("run", start + number) + "0" * 12,) for number in range(count))
        with connection:
            connection.executemany("INSERT INTO ids VALUES (?)", ids)
            connection.execute(f"INSERT INTO runs SELECT {values} FROM ids CROSS JOIN one")
            connection.execute("INSERT INTO events SELECT ids.id, seq, body FROM ids CROSS JOIN its")


async def database(count=1_000_000):
    with running_mock() as mock, scratch_database() as db:
        team = make_team(mock.url)
        async with Runtime(team, db) as runtime:
            await many(runtime, 1)
        fill(db, count)
        print(f"The full database is {db.stat().st_size / 1e9:.1f} GB.\n")
        async with Runtime(team, db.with_name("empty.db")) as empty, Runtime(team, db) as full:
            await compare([("Empty", empty, 200, 1), (f"{count:,} runs", full, 200, 1)], "run")


async def soak(minutes=30):
    process, rows, total = psutil.Process(), [], 0
    with running_mock(delay=0.1) as mock, scratch_database() as db:
        async with Runtime(make_team(mock.url), db) as runtime:
            await many(runtime, 100)
            settle_collector()
            began = time.monotonic()
            for part in range(1, 7):
                log_size = 0
                while time.monotonic() < began + minutes * 10 * part:
                    runs, _ = await asyncio.gather(many(runtime, 50), asyncio.sleep(2.5))
                    assert all(run.status == "done" for run in runs)
                    total, log_size = total + 50, max(log_size, Path(f"{db}-wal").stat().st_size)
                memory = process.memory_info().rss / 2**20
                rows.append(
                    (
                        f"{minutes * part / 6:g}",
                        total,
                        figure(memory),
                        process.num_fds(),
                        figure(log_size / 2**20),
                    )
                )
    print(table(["Minute", "Runs", "Memory, MB", "Open files", "Write-ahead log, MB"], rows))


if __name__ == "__main__":
    scenarios = {"fan-out": fan_out, "database": database, "soak": soak}
    if len(sys.argv) < 2 or sys.argv[1] not in scenarios:
        raise SystemExit(__doc__)
    run_to_end(scenarios[sys.argv[1]](*map(int, sys.argv[2:])))
