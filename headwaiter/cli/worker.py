"""`headwaiter worker`: does the work that a `serve --temporal` accepts."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from headwaiter.cli.options import db_option, team_argument

if TYPE_CHECKING:
    from headwaiter.team import Team


@click.command("worker")
@team_argument
@click.option("--temporal", metavar="HOST:PORT", required=True, help="The Temporal server.")
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    metavar="N",
    default=200,
    show_default=True,
    help="The most runs to hold at once.",
)
@db_option
def command(team_name: str, temporal: str, concurrency: int, db: str | None) -> None:
    """Work on the runs that `serve --temporal` accepts, as Temporal hands them out.

    Give it the same database as the server. TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_* apply.
    Ctrl-C or SIGTERM lets writes finish, then hands its runs back.

    \b
    Example:
      headwaiter worker team.py --temporal localhost:7233 --db postgresql://localhost/headwaiter
    """
    from headwaiter.cli.teams import load_team
    from headwaiter.runtime.blocking import run_to_end

    team = load_team(team_name)
    with suppress(KeyboardInterrupt):
        run_to_end(_work(team, temporal, concurrency, db))


async def _work(team: Team, temporal: str, concurrency: int, db: str | None) -> None:
    import asyncio

    from headwaiter.runtime.runtime import Runtime
    from headwaiter.runtime.temporal import working

    async with Runtime(team, db, concurrency=0) as runtime, working(runtime, temporal, concurrency):
        ready = f'Working for team "{team.name}" on Temporal at {temporal}, {concurrency} runs at most.'
        await asyncio.to_thread(click.echo, ready)
        await asyncio.Event().wait()
