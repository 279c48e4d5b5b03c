"""`headwaiter worker`: does the work that a `serve --temporal` accepts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from headwaiter.cli.hosting import keep_open, log_level_option
from headwaiter.cli.options import db_option, team_argument


@click.command("worker")
@team_argument
@click.option("--temporal", metavar="HOST:PORT", required=True, help="The Temporal server.")
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="Runs at once.",
)
@log_level_option
@db_option
def command(team_name: str, temporal: str, concurrency: int, log_level: str, db: str | None) -> None:
    """Work on the runs that `serve --temporal` accepts, as Temporal hands them out.

    Give it the same database as the server. TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_* apply.
    Ctrl-C or SIGTERM lets writes finish, then hands its runs back.

    \b
    Example:
      headwaiter worker team.py --temporal localhost:7233 --db postgresql://localhost/headwaiter
    """
    from headwaiter.cli.screen import line
    from headwaiter.cli.teams import load_team
    from headwaiter.runtime.runtime import Runtime
    from headwaiter.runtime.temporal import working

    @asynccontextmanager
    async def work() -> AsyncIterator[str]:
        async with working(runtime, temporal, concurrency):
            yield f'Working for "{line(runtime.team.name)}" on Temporal at {temporal}'

    runtime = Runtime(load_team(team_name), db, concurrency=0)
    keep_open(runtime, log_level, work)
