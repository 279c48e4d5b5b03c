"""CLINC150 as a team with no language model: 10 specialists of 15 tools, each tool with a few examples.

Every request of the split goes through `Runtime` and its journal. It is handled if its run ends with no
person, and by the right tool if that tool, and no other, was called.

    python -m bench.routing
"""

import asyncio
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click

from bench.router import Intents, read_clinc
from headwaiter import Runtime, Specialist, Team, ToolContext, tool
from headwaiter.runtime.blocking import run_to_end
from headwaiter.specialists.tools import Tool

AT_ONCE = 16
TARGETS = {"in scope, handled": 0.80, "of those, by the right tool": 0.92, "out of scope, to a person": 0.92}


def make_team(intents: Intents, examples: int, seed: int, called: dict[str, set[str]]) -> Team:
    """`called` collects the tools that each run calls."""
    chance = random.Random(seed)

    def make_tool(name: str) -> Tool:
        async def serve(ctx: ToolContext) -> str:
            called[ctx.run_id].add(name)
            return name

        texts = chance.sample(intents.examples[name], examples)
        return tool(serve, name=name, description=name.replace("_", " "), read_only=True, examples=texts)

    specialists = [
        Specialist(domain, domain.replace("_", " "), tools=[make_tool(name) for name in names])
        for domain, names in intents.domains.items()
    ]
    return Team("clinc", specialists)


async def measure(intents: Intents, examples: int, seed: int, db: Path) -> bool:
    called: dict[str, set[str]] = defaultdict(set)
    requests = [(text, name) for name, texts in intents.requests.items() for text in texts]
    requests += [(text, "") for text in intents.out_of_scope]
    handled, right, escalated = [], [], []

    async def send(runtime: Runtime, share: list[tuple[str, str]]) -> None:
        for text, name in share:
            run = await runtime.run(text)
            if not name:
                escalated.append(bool(run.inbox))
                continue
            handled.append(run.status == "done")
            if run.status == "done":
                right.append(called[run.id] == {name})

    start = time.process_time()
    async with Runtime(make_team(intents, examples, seed, called), db) as runtime:
        ready = time.process_time()
        await asyncio.gather(*(send(runtime, requests[n::AT_ONCE]) for n in range(AT_ONCE)))
        each = (time.process_time() - ready) / len(requests)

    print(f"{len(requests):,} requests; CPU {ready - start:.1f} s to start, {1000 * each:.1f} ms a run")
    shares = dict(zip(TARGETS, map(statistics.mean, (handled, right, escalated)), strict=True))
    for title, share in shares.items():
        verdict = "met" if share >= TARGETS[title] else "MISSED"
        print(f"{title:>28}: {share:.1%}  (target {TARGETS[title]:.0%}: {verdict})")
    return all(share >= TARGETS[title] for title, share in shares.items())


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), default="../shared/data"
)
@click.option("--split", type=click.Choice(["test", "val"]), default="test", help="Tune on val only.")
@click.option("--examples", type=click.IntRange(0, 100), default=10, help="For each tool.")
@click.option("--seed", default=0, help="Chooses the examples.")
def main(data: Path, split: str, examples: int, seed: int) -> None:
    os.environ.pop("HEADWAITER_MODEL", None)
    with tempfile.TemporaryDirectory() as scratch:
        met = run_to_end(measure(read_clinc(data, split), examples, seed, Path(scratch, "runs.db")))
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
