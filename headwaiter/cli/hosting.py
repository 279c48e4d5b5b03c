"""What a long-lived process that holds runs needs: JSON logs, many sockets and a quiet collector."""

import asyncio
import gc
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from headwaiter.runtime.runtime import Runtime

log_level_option = click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)


def keep_open(
    runtime: "Runtime", log_level: str, work: Callable[[], AbstractAsyncContextManager[str]]
) -> None:
    """Open the runtime and then `work`, print what that yields, and go on until Ctrl-C or SIGTERM."""
    from headwaiter.runtime.blocking import run_to_end
    from headwaiter.server.logs import json_logs

    async def main() -> None:
        async with runtime:
            logs.follow(runtime)
            async with work() as greeting:
                _settle_collector()
                click.echo(greeting)
                await asyncio.Event().wait()

    _allow_many_sockets()
    with json_logs(log_level) as logs, suppress(KeyboardInterrupt):
        run_to_end(main())


def _settle_collector() -> None:
    """In a burst, collecting would otherwise take up to half of the CPU, mostly on start-up's objects."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls its hard limit infinite, and then refuses that.
        wanted = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
