"""`headwaiter copy`: from SQLite to PostgreSQL."""

import click

from headwaiter.cli.options import json_option


@click.command("copy")
@click.argument("source", metavar="FILE")
@click.argument("target", metavar="URL")
@json_option
def command(source: str, target: str, as_json: bool) -> None:
    """Copy the SQLite database FILE into the empty PostgreSQL database at URL.

    Everything goes along: runs that wait or were under way, the inbox, threads, jobs and keys. Stop the
    server first. If the copy fails, the target stays empty.

    \b
    Example:
      headwaiter copy .headwaiter/headwaiter.db postgresql://localhost/headwaiter
    """
    from headwaiter.cli.screen import print_json
    from headwaiter.runtime.blocking import run_to_end
    from headwaiter.storage.copy import copy

    rows = run_to_end(copy(source, target))
    if as_json:
        print_json(rows)
        return
    click.echo(f"Copied {sum(rows.values()):,} rows. Runs: {rows['runs']:,}. Events: {rows['events']:,}.")
    click.echo("Now set HEADWAITER_DB to the URL. Do not serve the file again: its runs would go on twice.")
