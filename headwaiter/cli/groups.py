"""Groups of commands that load on use, and how an error becomes one line and an exit status."""

from collections.abc import Mapping
from enum import IntEnum
from importlib import import_module
from typing import Any

import click

from headwaiter.errors import BadInput, HeadwaiterError, NotFound, unwrap


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    INTERRUPTED = 130


class LazyGroup(click.Group):
    """`modules` has a line of help for each module of this package whose `command` belongs to the group."""

    def __init__(self, *arguments: Any, modules: Mapping[str, str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Stand-ins, which are enough for the list in --help and for "did you mean".
        self._stand_ins = {name: click.Command(name, short_help=line) for name, line in modules.items()}
        self.commands.update(self._stand_ins)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self.commands, key=self._stand_ins.__contains__)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in self._stand_ins:
            return args[0], import_module(f"headwaiter.cli.{args[0]}").command, args[1:]
        return super().resolve_command(ctx, args)


class Program(LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(Exit.INTERRUPTED)
        except (HeadwaiterError, ExceptionGroup) as raised:
            from headwaiter.cli.screen import line

            error = unwrap(raised)
            if not isinstance(error, HeadwaiterError):
                raise
            click.echo(f"Error: {line(error)}", err=True)
            ctx.exit(Exit.BAD_INPUT if isinstance(error, BadInput | NotFound) else Exit.FAILED)
