"""The CPU that `eval` adds to its runs: the same goals through an eval, and straight through a `Runtime`.

The model is scripted and instant. The eval's figure includes reading its YAML and writing its JSON and XML.

    python -m bench.evals
"""

import asyncio
import statistics
import tempfile
from pathlib import Path

import click
import orjson

from bench.measure import spread, table, timed
from headwaiter import Runtime, Specialist, Team, tool
from headwaiter.evals.cases import read_cases
from headwaiter.evals.report import as_junit
from headwaiter.evals.running import Settings, evaluate
from headwaiter.runtime.blocking import run_to_end
from headwaiter.testing import ScriptedModel, call, finish

CASE = """\
- goal: Where is order {}?
  expect: {{owners: [orders], tools: [get_order], contains: [shipped], excludes: [refund], escalates: false}}
"""


@tool(read_only=True)
async def get_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} has shipped"


def make_team() -> Team:
    model = ScriptedModel(orders=[call("get_order", order_id="A1"), finish("It has shipped.")])
    return Team("bench", [Specialist("orders", "Order status", [get_order])], model)


async def plainly(cases: int, db: Path) -> None:
    goals = iter(range(cases))

    async def keep_running() -> None:
        for number in goals:
            assert (await runtime.run(f"Where is order {number}?")).status == "done"

    async with Runtime(make_team(), db) as runtime:
        await asyncio.gather(*(keep_running() for _ in range(Settings.concurrency)))


def one_round(cases: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "cases.yaml")
        file.write_text("".join(map(CASE.format, range(cases))))
        with timed() as outside:
            run_to_end(plainly(cases, Path(scratch, "plain.db")))
        with timed() as inside:
            report = run_to_end(evaluate(make_team(), read_cases(file), Path(scratch, "eval.db")))
            assert report.pass_rate == 1 and orjson.dumps(report) and as_junit(report)
    return outside.cpu, inside.cpu


@click.command(help=__doc__)
@click.option("--cases", default=1000)
@click.option("--rounds", default=3)
def main(cases: int, rounds: int) -> None:
    one_round(5)
    outside, inside = zip(*(one_round(cases) for _ in range(rounds)), strict=True)
    ratios = [b / a for a, b in zip(outside, inside, strict=True)]
    row = [f"{cases:,}", spread(outside), spread(inside), spread(ratios)]
    print(table(["Cases", "Outside eval, CPU s", "In eval, CPU s", "Ratio (target 2)"], [row]))
    raise SystemExit(0 if statistics.median(ratios) <= 2 else 1)


if __name__ == "__main__":
    main()
