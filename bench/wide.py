"""Unusual loads, each at one size and at ten times that. A scripted model, whose CPU is included.

python -m bench.wide
"""

import asyncio
import io
import itertools
import os
import resource
import statistics
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import orjson
from pydantic import create_model
from xlsxwriter import Workbook

from bench.load import scratch_database
from bench.measure import figure, table, timed
from headwaiter import Client, Limits, Runtime, Specialist, Team, tool
from headwaiter.batch.files import read_table
from headwaiter.runtime.blocking import run_to_end
from headwaiter.server.app import serving
from headwaiter.testing import ScriptedModel, call, calls, finish, plan, task

KEY = "bench-key-0123456789abcdef"
ROOMY = Limits(steps=10_000, tokens=None, cost_usd=None, tasks=100)


@asynccontextmanager
async def running(model, *specialists):
    with scratch_database() as db:
        async with Runtime(Team("wide", specialists, model, limits=ROOMY), db) as runtime:
            yield runtime


async def cpu_ms(runtime, goal="Go"):
    """In Python, over HTTP, and with every event sent over a WebSocket. The client is in this process too."""
    async with (
        serving(runtime, admin_key=KEY) as url,
        Client(url, KEY) as client,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as http,
        http.ws_connect(f"{url}/v1/ws") as socket,
    ):

        async def over_socket(goal):
            await socket.send_json({"id": 1, "op": "start", "goal": goal})
            async for frame in socket:
                if (event := orjson.loads(frame.data).get("event", {})).get("type") == "run.finished":
                    return SimpleNamespace(**event)
            return None

        return [await median_ms(run, goal) for run in (runtime.run, client.run, over_socket)]


async def median_ms(run, goal):
    figures = []
    for _ in range(7):
        with timed() as spent:
            assert (await run(goal)).status == "done"
        figures.append(spent.cpu * 1000)
    return statistics.median(figures[2:])


async def large_result(kilobytes):
    rows = [
        {"id": number, "name": f"Item number {number}", "note": "n" * 52} for number in range(kilobytes * 10)
    ]
    fetch = tool(lambda: rows, name="fetch", read_only=True)
    model = ScriptedModel(clerk=[call("fetch"), finish("Read.", evidence=["Item number 1"])])
    async with running(model, Specialist("clerk", "Reads", [fetch])) as runtime:
        return await cpu_ms(runtime)


async def long_goal(kilobytes):
    async with running(ScriptedModel(clerk=finish("Read.")), Specialist("clerk", "Reads")) as runtime:
        return await cpu_ms(runtime, "My parcel 12 is late, and I want to know why. " * (kilobytes * 21))


async def big_schemas(fields):
    Form = create_model("Form", **{f"field_{number}": (str, "") for number in range(fields)})

    async def file(form: Form) -> str:
        return "Filed"

    tools = [tool(file, name=f"file_{number}", read_only=True) for number in range(15)]
    model = ScriptedModel(clerk=[call("file_0", form={"field_0": "x"}), finish("Filed.")])
    async with running(model, Specialist("clerk", "Files", tools)) as runtime:
        return await cpu_ms(runtime)


async def many_specialists(count):
    specialists = [Specialist(f"desk{number}", f"Keeps records of kind {number}") for number in range(count)]
    graph = plan(*[task(f"t{number}", f"desk{number}", "Report") for number in range(count)])
    async with running(
        ScriptedModel(finish("Fine."), plan=graph, write_up="All fine."), *specialists
    ) as runtime:
        return await cpu_ms(runtime)


async def many_calls(count):
    async def look(number: int) -> str:
        return f"Record {number}"

    model = ScriptedModel(clerk=[calls(call("look", number=n) for n in range(count)), finish("Seen.")])
    async with running(model, Specialist("clerk", "Looks", [tool(look, read_only=True)])) as runtime:
        return await cpu_ms(runtime)


async def resuming(steps):
    async def look(number: int) -> str:
        return f"Record {number}"

    numbers = itertools.count()

    def script(asked):
        number = next(numbers)
        return (
            call("look", number=number)
            if number < steps
            else call("pay")
            if number == steps
            else finish("Paid.")
        )

    tools = [tool(look, read_only=True), tool(lambda: "Paid", name="pay")]
    async with running(ScriptedModel(script), Specialist("clerk", "Pays", tools)) as runtime:
        run = await runtime.run("Go")
        await runtime.history(run.id)
        with timed() as spent:
            await runtime.resolve(run.inbox[0].id, "approve")
            assert (await runtime.wait(run.id)).status == "done"
    return [spent.cpu * 1000]


async def wide_workbook(columns):
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", *(f"column {number}" for number in range(columns))])
        for row in range(1, 201):
            sheet.write_row(row, 0, [f"Parcel {row} came late", *range(row, row + columns)])
    with timed() as spent:
        assert len(read_table(file.getvalue(), "wide.xlsx")) == 200
    return [spent.cpu * 1000]


LOADS = {
    "A tool's result, KB": (large_result, 100),
    "A goal, KB": (long_goal, 20),
    "15 tools, fields each": (big_schemas, 20),
    "Specialists, each with a task": (many_specialists, 5),
    "Calls in one turn": (many_calls, 20),
    "Approving and finishing a run of this many steps": (resuming, 100),
    "Reading a workbook of 200 rows, columns": (wide_workbook, 100),
}
COMMANDS = [
    "--help",
    "inbox list",
    "runs list",
    "keys list",
    "doctor",
    "run headwaiter.examples.shop.team:team hello",
    "demo",
]


def command_cpu_ms(command, db):
    environment = {**os.environ, "HEADWAITER_DB": str(db), "PYTHONDONTWRITEBYTECODE": ""}
    figures = []
    for _ in range(4):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        line = [sys.executable, "-m", "headwaiter", *command.split()]
        subprocess.run(line, env=environment, cwd=db.parent, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures.append((after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000)
    return statistics.median(figures[1:])


async def main():
    rows = []
    for name, (load, size) in LOADS.items():
        for label, times in ((name, 1), ("", 10)):
            figures = [*map(figure, await load(times * size)), "", ""]
            rows.append((label, f"{times * size:,}", *figures[:3]))
    print(table(["Load", "Size", "CPU ms in Python", "Over HTTP", "Over a WebSocket"], rows), "\n")
    with scratch_database() as db:
        rows = [(f"`{c}`", figure(await asyncio.to_thread(command_cpu_ms, c, db))) for c in COMMANDS]
    print(table(["Command", "CPU ms"], rows))


if __name__ == "__main__":
    run_to_end(main())
