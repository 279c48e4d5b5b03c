import asyncio
import sys

import click

from headwaiter.cli.attending import at_work, report, show
from headwaiter.cli.groups import Exit
from headwaiter.cli.hints import hint
from headwaiter.cli.options import db_option, json_option, team_argument, thread_options
from headwaiter.cli.screen import aside
from headwaiter.cli.teams import load_team
from headwaiter.runtime import requests
from headwaiter.runtime.blocking import run_to_end


@click.command("run")
@team_argument
@click.argument("goal")
@thread_options
@db_option
@json_option
def command(team_name: str, goal: str, db: str | None, as_json: bool, **who: str | None) -> None:
    """Give a team one goal, and print the run. A GOAL of - is read from standard input.

    In a terminal it asks for decisions in place. Elsewhere it exits 3 when the run waits for a person:
    decide with `inbox`, then `resume`.

    \b
    Example:
      headwaiter run support.py:team "Where is #W2378156?"
    """
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * requests.LONGEST_TEXT + 1).decode(errors="replace")
    requests.text("goal", goal)
    team = load_team(team_name)

    async def run() -> Exit:
        async with at_work(team, db) as runtime:
            started = await runtime.start(goal, thread=who["thread"], user=who["user"])
            try:
                return await report(runtime, started.id, as_json)
            except asyncio.CancelledError:
                await show(f"\nStopping. {started.id} is kept:", hint(f"resume {team_name}"), stderr=True)
                raise

    with aside(as_json):
        sys.exit(run_to_end(run()))
