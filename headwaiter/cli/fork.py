import sys

import click

from headwaiter.cli.attending import at_work, report, show
from headwaiter.cli.groups import Exit
from headwaiter.cli.hints import hint
from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.screen import aside, print_json, put, text
from headwaiter.cli.stored import with_records
from headwaiter.cli.teams import load_team
from headwaiter.protocol.views import Run
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.records import Records
from headwaiter.specialists.approval import spell


@click.command("fork")
@click.argument("run_id", metavar="ID")
@click.option("--at", type=int, metavar="SEQ", required=True, help="The last event to keep.")
@click.option(
    "--team", "team_name", metavar="TEAM", help="Run it here, not on a server or the next `resume`."
)
@db_option
@json_option
def command(run_id: str, at: int, team_name: str | None, db: str | None, as_json: bool) -> None:
    """Go on from an earlier event of a run, as a new run under today's team.

    A fork is real: it calls models and tools. A write that its parent has made needs approval to be made
    again. `runs replay` and `runs events` show the numbers for --at.

    \b
    Example:
      headwaiter runs fork run_0655f3 --at 7 --team team.py
    """

    async def fork(records: Records) -> Run:
        run = await records.fork(run_id, at)
        forked = (await records.state(run.id)).forked
        assert forked
        made = [
            f"  {spell(write['tool'], write['arguments'])}: {write['outcome']}" for write in forked.writes
        ]
        warning = ["Its parent has already made these writes. To repeat one needs approval.", *made] * bool(
            made
        )
        await show(
            text(f"Forked as {run.id}."), *(text(words, "yellow") for words in warning), stderr=as_json
        )
        return run

    if team_name is None:
        run = with_records(db, fork)
        print_json(run) if as_json else put(hint("resume TEAM", "unless a server is running"))
        return
    team = load_team(team_name)

    async def carry_on() -> Exit:
        async with at_work(team, db) as runtime:
            return await report(runtime, (await fork(runtime)).id, as_json)

    with aside(as_json):
        sys.exit(run_to_end(carry_on()))
