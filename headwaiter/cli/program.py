"""The commands, each imported only when it is run, and how an error becomes one line and an exit status."""

import io
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from headwaiter.cli import interrupts
from headwaiter.errors import BadInput, HeadwaiterError, NotFound, unwrap

#: Each command's module in this package, and its line in --help.
COMMANDS = {
    "demo": ("examples", "Watch an example team at work. Needs no key."),
    "init": ("examples", "Copy an example into a folder, to make it your own."),
    "run": ("running", "Give a team one goal."),
    "chat": ("running", "Talk with a team."),
    "serve": ("serving", "Serve a team over HTTP and WebSocket, with a console."),
    "worker": ("serving", "Do a team's work for a Temporal cluster."),
    "resume": ("running", "Carry on every run that can go on."),
    "inbox": ("inbox", "See and decide what waits for a person."),
    "runs": ("runs", "Look into, replay and delete runs."),
    "classify": ("classify", "Label the rows of a table, and report on them."),
    "corrections": ("corrections", "List and delete the corrections that classify keeps."),
    "eval": ("eval", "Score a team on test cases."),
    "keys": ("keys", "Create, list and revoke a server's keys."),
    "copy": ("stored", "Copy one database into another."),
    "doctor": ("doctor", "Check a team, its database and its models."),
}


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, elsewhere: Mapping[str, tuple[str, str]], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._elsewhere = elsewhere
        # Stand-ins, which are enough for the list in --help and for "did you mean".
        for name, (_, line) in elsewhere.items():
            self.add_command(click.Command(name, short_help=line))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self.commands, key=self._elsewhere.__contains__)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self._elsewhere:
            return super().resolve_command(ctx, args)
        module = import_module(f"headwaiter.cli.{self._elsewhere[args[0]][0]}")
        commands = {each.name: each for each in vars(module).values() if isinstance(each, click.Command)}
        return args[0], commands[args[0]], args[1:]


class Program(LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            interrupts.leave()
        except (HeadwaiterError, ExceptionGroup) as raised:
            from headwaiter.cli.options import Exit
            from headwaiter.cli.screen import line

            error = unwrap(raised)
            if not isinstance(error, HeadwaiterError):
                raise
            click.echo(f"Error: {line(error)}", err=True)
            ctx.exit(Exit.BAD_INPUT if isinstance(error, BadInput | NotFound) else Exit.FAILED)


@click.group(cls=Program, elsewhere=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="headwaiter", message="headwaiter %(version)s")
def program() -> None:
    """Give a goal to a team of specialists, and bring in a person when it should not go on alone.

    Exit status: 0 done, 1 failed, 2 bad usage or input, 3 waiting for a person, 130 interrupted.

    \b
    Example:
      headwaiter demo
      headwaiter init shop && cd shop && headwaiter chat team.py
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show every character.
