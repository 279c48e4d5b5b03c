"""The arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

team_argument = click.argument("team_name", metavar="TEAM")
db_option = click.option(
    "--db",
    metavar="PATH|URL",
    help="A SQLite file or a postgresql:// URL.  [default: HEADWAITER_DB, else .headwaiter/headwaiter.db]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def thread_options(command: Callable[..., Any]) -> Callable[..., Any]:
    thread = click.option("--thread", metavar="NAME", help="The conversation to begin or continue.")
    user = click.option(
        "--user", metavar="NAME", help="Who is asking. Threads and memories are theirs alone."
    )
    return thread(user(command))
