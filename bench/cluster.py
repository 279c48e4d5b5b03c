"""The three set-ups as real processes, on a scripted model: cost a run, scaling, and time to take over."""

import asyncio
import signal
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import click
import psutil
import uvloop

from bench.faults.fleet import SETUPS, Fleet, fleet
from bench.measure import figure, table
from bench.mock import Mock, running_mock
from bench.peers import workload
from headwaiter import Client

KEY = "bench-admin-key-0123456789"
RUNS, AT_ONCE = 200, 50
A_WORKER, WAVES = 10, 4


@asynccontextmanager
async def standard(setup: str, mock: Mock, **sizes: int) -> AsyncIterator[tuple[Fleet, Client]]:
    env = {"OPENAI_BASE_URL": mock.url, "HEADWAITER_API_KEY": KEY}
    with tempfile.TemporaryDirectory() as folder:
        async with (
            fleet(setup, "bench.standard:team", env, Path(folder), faulty=False, **sizes) as cluster,
            Client(cluster.urls[0], KEY) as client,
        ):
            mock.reset()
            await drive(client, 20, 20)
            yield cluster, client


async def drive(client: Client, runs: int, at_once: int) -> None:
    tickets = iter(range(runs))

    async def customer() -> None:
        for _ in tickets:
            if (run := await client.run(workload.GOAL)).answer != workload.answer():
                raise click.ClickException(f"Run {run.id} is {run.status}, and has the wrong answer.")

    await asyncio.gather(*(customer() for _ in range(at_once)))


def cpu_seconds(cluster: Fleet) -> Counter[str]:
    def of(pid: int) -> float:
        family = [parent := psutil.Process(pid), *parent.children()]
        return sum(sum(member.cpu_times()[:4]) for member in family)

    ours = {role: sum(of(process.pid) for process in cluster.having(role)) for role in ("serve", "worker")}
    return Counter(ours | {name: of(service.process.pid) for name, service in cluster.services.items()})


async def cost(mock: Mock) -> str:
    parts, rows = ("serve", "worker", "postgres", "temporal"), []
    for setup in SETUPS:
        async with standard(setup, mock, servers=1, workers=1) as (cluster, client):
            before = cpu_seconds(cluster)
            await drive(client, RUNS, AT_ONCE)
            spent = cpu_seconds(cluster) - before
            rows.append(
                [setup, *(figure(spent[part] * 1000 / RUNS) if spent[part] else "" for part in parts)]
            )
    return f"CPU ms a standard run, {AT_ONCE} at a time\n\n" + table(["Set-up", *parts], rows)


async def scaling(mock: Mock) -> str:
    async def runs_a_second(setup: str, workers: int) -> float:
        sizes = {"servers": 1, "workers": workers} if setup == "temporal" else {"servers": workers}
        async with standard(setup, mock, concurrency=A_WORKER, **sizes) as (_, client):
            mock.reset(delay=1.0)
            runs, began = workers * A_WORKER * WAVES, time.monotonic()
            await drive(client, runs, runs)
            return runs / (time.monotonic() - began)

    rows = []
    for setup in ("postgres", "temporal"):
        one, four = await runs_a_second(setup, 1), await runs_a_second(setup, 4)
        rows.append([setup, figure(one), figure(four), figure(four / one)])
    title = f"Runs a second, with 1 s a model call and {A_WORKER} runs a process"
    return f"{title}\n\n" + table(["Set-up", "One", "Four", "Ratio"], rows)


async def takeover(mock: Mock) -> str:
    async def seconds(setup: str, how: signal.Signals) -> float:
        async with standard(setup, mock) as (cluster, client), Client(cluster.urls[1], KEY) as other:
            mock.reset(delay=1.0)
            runs = await asyncio.gather(*(client.start(workload.GOAL) for _ in range(20)))
            await asyncio.sleep(2)
            struck = datetime.now(UTC)
            cluster.processes[0].signal(how)
            await asyncio.gather(*(other.wait(run.id) for run in runs))
            events = [event for run in runs for event in await other.history(run.id)]
            return max((event.at - struck).total_seconds() for event in events if event.type == "run.claimed")

    rows = [
        [setup, *[figure(await seconds(setup, how)) for how in (signal.SIGKILL, signal.SIGSTOP)]]
        for setup in SETUPS
    ]
    title = "Seconds until the last of a holder's runs goes on"
    return f"{title}\n\n" + table(["Set-up", "Killed", "Frozen"], rows)


SCENARIOS = {scenario.__name__: scenario for scenario in (cost, scaling, takeover)}


@click.command(epilog="Example: python -m bench.cluster cost")
@click.argument("names", type=click.Choice(SCENARIOS), nargs=-1)
def main(names) -> None:
    """Measure the set-ups. It starts a PostgreSQL and a Temporal of its own."""
    with running_mock() as mock:
        for name in names or SCENARIOS:
            print(uvloop.run(SCENARIOS[name](mock)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
