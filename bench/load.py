"""Drives a `Runtime` with the standard run, for the benchmarks that have no peer."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import timed
from bench.peers import workload
from headwaiter import Run, Runtime

AT_ONCE = 50


@contextmanager
def scratch_database() -> Iterator[Path]:
    """Beside the checkout, since /tmp may be in memory."""
    folder = Path(__file__).parent / ".envs"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as inside:
        yield Path(inside) / "bench.db"


async def many(runtime: Runtime, count: int, goal: str = workload.GOAL) -> list[Run]:
    runs: list[Run] = []
    left = iter(range(count))

    async def one_after_another() -> None:
        for _ in left:
            runs.append(await runtime.run(goal))

    await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
    return runs


async def cpu_ms_a_run(runtime: Runtime, count: int) -> float:
    with timed() as spent:
        runs = await many(runtime, count)
    assert all(run.answer == workload.answer() for run in runs)
    return spent.cpu * 1000 / count
