"""The arguments, options and exit statuses that several commands share."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial, wraps
from typing import Any

import click

from headwaiter.cli.screen import aside


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3


option: Callable[..., Callable[[Any], Any]] = partial(click.option, show_default=True)
team_argument = click.argument("team_name", metavar="TEAM")
run_argument = click.argument("run_id", metavar="ID")
db_option = option(
    "--db",
    metavar="PATH|URL",
    help="A SQLite file or a postgresql:// URL.  [default: HEADWAITER_DB, else .headwaiter/headwaiter.db]",
)
tenant_option = option("--tenant", metavar="NAME", help="Only this tenant's.")
port_option = option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8420, help="0 is any free one."
)


def json_option(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
    @wraps(command)
    def with_json(**options: Any) -> Any:
        with aside(options["as_json"]):
            return command(**options)

    return with_json
