"""`serve` and `worker`: a team in a process that stays up."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing, nullcontext, suppress
from pathlib import Path
from typing import Any

import click

from headwaiter.cli import interrupts
from headwaiter.cli.options import db_option, option, port_option, team_argument
from headwaiter.cli.screen import line
from headwaiter.cli.teams import NO_MODEL, load_team, opened, out_of_date
from headwaiter.runtime.runtime import Runtime
from headwaiter.runtime.temporal import relaying, working
from headwaiter.server.app import serving
from headwaiter.server.logs import json_logs
from headwaiter.storage import keys

SIGN_IN_HOURS = 12
_RELOADED = "HEADWAITER_RELOADED"
_POSITIVE = click.IntRange(min=1)

log_level_option = option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"
)


@click.command()
@team_argument
@option("--host", default="127.0.0.1", help="0.0.0.0 is every interface.")
@port_option
@option("--origin", "origins", metavar="URL", multiple=True, help="A web origin that may call. Repeatable.")
@option("--concurrency", type=_POSITIVE, metavar="N", default=1000, help="Runs at once.")
@option("--queue", type=click.IntRange(min=0), metavar="N", default=10_000, help="Queued runs a tenant.")
@option("--rate", type=_POSITIVE, metavar="N", default=200, help="Requests a second for each key.")
@option("--temporal", metavar="HOST:PORT", help="Only accept and stream. `headwaiter worker` does the work.")
@log_level_option
@option("--open", "open_console", is_flag=True, help="Open the console in a browser, signed in.")
@option("--reload", is_flag=True, help="Restart when a Python file changes. For development.")
@db_option
def serve(
    team_name: str,
    concurrency: int,
    queue: int,
    temporal: str | None,
    log_level: str,
    open_console: bool,
    reload: bool,
    db: str | None,
    **options: Any,
) -> None:
    """Serve a team over HTTP and WebSocket, with a console.

    The first start makes an admin key, unless HEADWAITER_API_KEY is one. Logs go to standard error.

    \b
    Example:
      headwaiter serve support.py --origin https://shop.example.com
    """
    if reload and not os.environ.get(_RELOADED):
        _until_stopped(_keep_restarting(team_name))
        return
    runtime = Runtime(load_team(team_name), db, concurrency=0 if temporal else concurrency, queue=queue)
    admin_key = os.environ.get("HEADWAITER_API_KEY", "").strip()

    async def work() -> None:
        async with (
            relaying(runtime, temporal) if temporal else nullcontext(),
            serving(runtime, admin_key=admin_key, **options) as url,
        ):
            lines = await _ways_in(runtime, url, has_key=bool(admin_key), open_console=open_console)
            await _stay(runtime, f'Serving "{runtime.team.name}" at {url}', *lines)

    _host(runtime, log_level, work)


@click.command()
@team_argument
@option("--temporal", metavar="HOST:PORT", required=True, help="The Temporal server.")
@option("--concurrency", type=_POSITIVE, metavar="N", default=200, help="Runs at once.")
@log_level_option
@db_option
def worker(team_name: str, temporal: str, concurrency: int, log_level: str, db: str | None) -> None:
    """Work on the runs that `serve --temporal` accepts, as Temporal hands them out.

    Give it the same database as the server. TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_* apply.
    Ctrl-C or SIGTERM lets writes finish, then hands its runs back.

    \b
    Example:
      headwaiter worker team.py --temporal localhost:7233 --db postgresql://localhost/headwaiter
    """
    runtime = Runtime(load_team(team_name), db, concurrency=0)

    async def work() -> None:
        async with working(runtime, temporal, concurrency):
            await _stay(runtime, f'Working for "{runtime.team.name}" on Temporal at {temporal}')

    _host(runtime, log_level, work)


def _host(runtime: Runtime, log_level: str, work: Callable[[], Awaitable[None]]) -> None:
    async def main() -> None:
        async with opened(runtime):
            logs.follow(runtime)
            await work()

    _allow_many_sockets()
    with json_logs(log_level) as logs:
        _until_stopped(main())


def _until_stopped(main: Coroutine[Any, Any, None]) -> None:
    try:
        interrupts.run_command(main)
    except KeyboardInterrupt:
        # SIGTERM is how a service is meant to end, and its supervisor takes any status but 0 for a failure.
        if interrupts.received != signal.SIGTERM:
            raise


async def _stay(runtime: Runtime, *greeting: str) -> None:
    notes = [] if runtime.team.models() else [NO_MODEL]
    notes += await out_of_date(runtime, runtime.supervisor)
    # In a burst, collecting would otherwise take up to half of the CPU, mostly on start-up's objects.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    click.echo("\n".join(map(line, [*greeting, *notes])))
    await asyncio.Event().wait()


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls its hard limit infinite, and then refuses that.
        wanted = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _ways_in(runtime: Runtime, url: str, *, has_key: bool, open_console: bool) -> list[str]:
    write = runtime.database.write
    key_id, first_key = (None if has_key else await write(keys.create_first)) or (None, None)
    # Output that nobody is watching ends up in a log, which is no place for a credential.
    if not (first_key or open_console or sys.stdout.isatty()):
        return [f"Console: {url}/"]
    expires_at = time.time() + SIGN_IN_HOURS * 3600
    token = await write(
        lambda sql: keys.create_token(sql, "default", keys.Role.ADMIN, expires_at, key_id=key_id)
    )
    link = f"{url}/#key={token}"
    if open_console and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    lines = [f"Admin key, shown only this once: {first_key}"] if first_key else []
    return [*lines, f"Console (this link signs in for {SIGN_IN_HOURS} hours): {link}"]


async def _keep_restarting(team_name: str) -> None:
    from watchfiles import PythonFilter, awatch

    file = Path(team_name.partition(".py")[0] + ".py")
    folders = {Path.cwd(), file.resolve().parent if file.is_file() else Path.cwd()}
    command, environment = [sys.executable, *sys.orig_argv[1:]], os.environ | {_RELOADED: "1"}
    async with aclosing(awatch(*folders, watch_filter=PythonFilter())) as changes:
        while True:
            server = await asyncio.create_subprocess_exec(*command, env=environment)
            try:
                await anext(changes)
                click.echo("A file changed. Restarting.", err=True)
            finally:
                with suppress(ProcessLookupError):  # A team that did not import has ended it already.
                    server.terminate()
                await server.wait()
