"""`python -m bench.faults`: the long form. The short one is tests/acceptance/test_faults.py."""

import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click
import uvloop

from bench.faults.campaign import campaign
from bench.faults.fleet import SETUPS
from bench.measure import allow_many_sockets, table
from headwaiter.storage.claims import LEASE_SECONDS


@click.command(epilog="Example: python -m bench.faults --setup postgres --runs 300 --faults 30")
@click.option(
    "--setup", "setups", type=click.Choice(SETUPS), multiple=True, default=SETUPS, help="Repeatable."
)
@click.option("--runs", type=click.IntRange(1), default=3400, show_default=True, help="For each set-up.")
@click.option("--faults", type=click.IntRange(0), default=340, show_default=True, help="For each set-up.")
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--lease", default=LEASE_SECONDS, show_default=True, help="Seconds. A shorter one saves waiting."
)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for the processes' logs.")
def main(setups, runs, faults, seed, lease, keep) -> None:
    """Break things while runs are under way, then check the promises. Exits 1 if one was broken."""
    allow_many_sockets()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    columns, problems = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for setup in setups:
            (folder := Path(keep or scratch, setup)).mkdir(parents=True)
            outcome = uvloop.run(campaign(setup, runs, faults, seed, folder, lease))
            found = outcome.findings
            problems += [f"{setup}: {problem}" for problem in found.problems]
            totals = {"Runs": runs, "Faults": outcome.struck.total(), "Broken promises": len(found.problems)}
            columns.append(
                Counter(totals | {"Seconds": round(outcome.seconds)} | outcome.struck | found.seen)
            )
    names = sorted({name for column in columns for name in column})
    print(table(["", *setups], [[name, *(f"{column[name]:,}" for column in columns)] for name in names]))
    print(*problems[:100], sep="\n")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
