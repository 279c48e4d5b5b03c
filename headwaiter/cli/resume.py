import sys

import click

from headwaiter.cli.attending import at_work, exit_status, show, whole
from headwaiter.cli.options import db_option, json_option, team_argument
from headwaiter.cli.screen import aside, print_json
from headwaiter.cli.stored import note_on_new
from headwaiter.cli.teams import load_team
from headwaiter.protocol.views import Run
from headwaiter.runtime.blocking import run_to_end


@click.command("resume")
@team_argument
@db_option
@json_option
def command(team_name: str, db: str | None, as_json: bool) -> None:
    """Carry on every run that can go on, print them, and exit.

    These are the runs that a crash or Ctrl-C cut short, and those whose inbox items have been decided.

    \b
    Example:
      headwaiter resume support.py:team
    """
    team, note = load_team(team_name), note_on_new(db)

    async def resume() -> list[Run]:
        async with at_work(team, db, recover=True) as runtime:
            runs = await runtime.drain()
            for run in [] if as_json else runs:
                await show(*whole(await runtime.state(run.id)), "")
            return runs

    with aside(as_json):
        runs = run_to_end(resume())
    if note:
        click.echo(note, err=True)
    if as_json:
        print_json(runs)
    elif not runs:
        click.echo("No run can go on. `headwaiter inbox list` shows those that wait for a person.")
    sys.exit(exit_status(runs))
