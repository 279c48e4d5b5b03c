"""The `headwaiter` command. Each subcommand is a module here, imported only when it is run."""

import io
import sys

import click

from headwaiter.cli.groups import Program

COMMANDS = {
    "demo": "Watch an example team at work. Needs no key.",
    "init": "Copy an example into a folder, to make it your own.",
    "run": "Give a team one goal.",
    "chat": "Talk with a team.",
    "serve": "Serve a team over HTTP and WebSocket, with a console.",
    "worker": "Do a team's work for a Temporal cluster.",
    "resume": "Carry on every run that can go on.",
    "inbox": "See and decide what waits for a person.",
    "runs": "Look into, replay and delete runs.",
    "classify": "Label the rows of a table, and report on them.",
    "eval": "Score a team on test cases.",
    "keys": "Create, list and revoke a server's keys.",
    "copy": "Copy one database into another.",
    "doctor": "Check a team, its database and its models.",
}


@click.group(cls=Program, modules=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="headwaiter", message="headwaiter %(version)s")
def main() -> None:
    """Give a goal to a team of specialists, and bring in a person when it should not go on alone.

    Exit status: 0 done, 1 failed, 2 bad usage or input, 3 waiting for a person.

    \b
    Example:
      headwaiter demo
      headwaiter init shop && cd shop && headwaiter chat team.py
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show every character.
