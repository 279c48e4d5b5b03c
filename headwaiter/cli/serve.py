"""`headwaiter serve`: a team behind HTTP and WebSocket."""

import os
import shlex
import sys
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from headwaiter.cli.hosting import keep_open, log_level_option
from headwaiter.cli.options import db_option, team_argument

if TYPE_CHECKING:
    from headwaiter.runtime.runtime import Runtime

SIGN_IN_HOURS = 12
_RELOADED = "HEADWAITER_RELOADED"
_POSITIVE = click.IntRange(min=1)


@click.command("serve")
@team_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 is every interface.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8420,
    show_default=True,
    help="0 is any free one.",
)
@click.option(
    "--origin", "origins", metavar="URL", multiple=True, help="A web origin that may call. Repeatable."
)
@click.option(
    "--concurrency", type=_POSITIVE, metavar="N", default=1000, show_default=True, help="Runs at once."
)
@click.option(
    "--queue",
    type=click.IntRange(min=0),
    metavar="N",
    default=10_000,
    show_default=True,
    help="Queued runs a tenant.",
)
@click.option(
    "--rate",
    type=_POSITIVE,
    metavar="N",
    default=200,
    show_default=True,
    help="Requests a second for each key.",
)
@click.option(
    "--temporal",
    metavar="HOST:PORT",
    help="Only accept and stream. `headwaiter worker` processes do the work.",
)
@log_level_option
@click.option("--open", "open_console", is_flag=True, help="Open the console in a browser, signed in.")
@click.option("--reload", is_flag=True, help="Restart when a Python file changes. For development.")
@db_option
def command(
    team_name: str, concurrency: int, queue: int, log_level: str, reload: bool, db: str | None, **options: Any
) -> None:
    """Serve a team over HTTP and WebSocket, with a console.

    The first start makes an admin key, unless HEADWAITER_API_KEY is one. Logs go to standard error.

    \b
    Example:
      headwaiter serve support.py --origin https://shop.example.com
    """
    if reload and not os.environ.get(_RELOADED):
        _keep_restarting(team_name)
        return
    from headwaiter.cli.teams import load_team
    from headwaiter.runtime.runtime import Runtime

    runtime = Runtime(
        load_team(team_name), db, concurrency=0 if options["temporal"] else concurrency, queue=queue
    )
    keep_open(runtime, log_level, lambda: _serve(runtime, **options))


@asynccontextmanager
async def _serve(
    runtime: "Runtime", temporal: str | None, open_console: bool, **options: Any
) -> AsyncIterator[str]:
    from headwaiter.runtime.temporal import relaying
    from headwaiter.server.app import serving

    admin_key = os.environ.get("HEADWAITER_API_KEY", "").strip()
    async with (
        relaying(runtime, temporal) if temporal else nullcontext(),
        serving(runtime, admin_key=admin_key, **options) as url,
    ):
        yield await _welcome(runtime, url, has_key=bool(admin_key), open_console=open_console)


async def _welcome(runtime: "Runtime", url: str, *, has_key: bool, open_console: bool) -> str:
    from headwaiter.cli.screen import line
    from headwaiter.storage import keys

    lines, write = [f'Serving "{line(runtime.team.name)}" at {url}'], runtime.database.write
    key_id, first_key = (None if has_key else await write(keys.create_first)) or (None, None)
    if first_key:
        lines.append(f"Admin key, shown only this once: {first_key}")
    # Output that nobody is watching ends up in a log, which is no place for a credential.
    if first_key or open_console or sys.stdout.isatty():
        expires_at = time.time() + SIGN_IN_HOURS * 3600
        token = await write(
            lambda sql: keys.create_token(sql, "default", keys.Role.ADMIN, expires_at, key_id=key_id)
        )
        lines.append(f"Console (this link signs in for {SIGN_IN_HOURS} hours): {url}/#key={token}")
        if open_console and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[f"{url}/#key={token}"], daemon=True).start()
    else:
        lines.append(f"Console: {url}/")
    if not any(post.mind.model for post in runtime.supervisor.posts.values()):
        lines.append("No language model is named, so a small local classifier answers. See HEADWAITER_MODEL.")
    return "\n".join(lines)


def _keep_restarting(team_name: str) -> None:
    import watchfiles

    os.environ[_RELOADED] = "1"
    file = Path(team_name.partition(".py")[0] + ".py")
    watchfiles.run_process(
        *{Path.cwd(), file.resolve().parent if file.is_file() else Path.cwd()},
        target=shlex.join([sys.executable, *sys.orig_argv[1:]]),
        target_type="command",
        watch_filter=watchfiles.PythonFilter(),
        callback=lambda changes: click.echo("A file changed. Restarting.", err=True),
        sigint_timeout=60,
    )
