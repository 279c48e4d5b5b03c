"""`demo` plays an example, and `init` copies one."""

import asyncio
import os
import shlex
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import click
from rich.text import Text

from headwaiter import examples
from headwaiter.cli.attending import Conversation, Watch, at_work, show
from headwaiter.cli.interrupts import afterwards, run_command
from headwaiter.cli.options import option, port_option
from headwaiter.cli.picture import card, spoken
from headwaiter.cli.program import program
from headwaiter.cli.screen import put, text
from headwaiter.cli.teams import load_team
from headwaiter.errors import BadInput, Conflict
from headwaiter.examples import Scene, Tour
from headwaiter.protocol.events import TaskAccepted
from headwaiter.protocol.inbox import Action, Item, Kind
from headwaiter.runtime.runtime import Runtime
from headwaiter.team import Team

_CHOICES = f"The examples: {', '.join(examples.names())}."
_NEEDS_MODEL = (
    "This example needs a language model, and none is named. Set HEADWAITER_MODEL and "
    "OPENAI_API_KEY (or OPENAI_BASE_URL, for a server of your own), and run it again.\n"
)


@click.command(epilog=_CHOICES)
@click.argument("example", default="shop")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def init(example: str, folder: Path | None) -> None:
    """Copy an example into a folder, by default one of its own name. No file is overwritten.

    \b
    Example:
      headwaiter init shop my-team
    """
    tour, folder = examples.tour_of(example), folder or Path(example)
    examples.copy(example, folder)
    put(text(f"Copied {example} to {folder}/, where README.md describes each file. Next:\n"))
    if not folder.samefile("."):
        put(text(f"  cd {shlex.quote(str(folder))}"))
    if tour.needs_model:
        put("  export HEADWAITER_MODEL=gpt-5-mini OPENAI_API_KEY=...")
    click.echo(f"  headwaiter {shlex.join(tour.command or ['chat', 'team.py'])}")


@click.command(epilog=_CHOICES)
@click.argument("example", default="shop")
@option("--serve", is_flag=True, help="Then serve it, with a console where the reviewer's part is yours.")
@port_option
def demo(example: str, serve: bool, port: int) -> None:
    """Watch an example team at work. It needs no key, and leaves nothing behind.

    With HEADWAITER_MODEL set, the team uses that model.

    \b
    Example:
      headwaiter demo shop
    """
    tour = examples.tour_of(example)
    if serve and tour.command:
        raise BadInput(f"The {example} example has no team to serve. Leave out --serve.")
    put(Text.assemble((example, "bold"), f": {tour.about}\n"))
    if os.path.isdir(embeddings := os.environ.get("HEADWAITER_EMBEDDINGS", "")):
        os.environ["HEADWAITER_EMBEDDINGS"] = os.path.abspath(embeddings)  # The demo changes folder.
    for name in ("HEADWAITER_DB", *tour.ignores):
        os.environ.pop(name, None)
    scratch = tempfile.mkdtemp(prefix="headwaiter-demo-")
    with afterwards(partial(shutil.rmtree, scratch, ignore_errors=True)), chdir(scratch):
        if tour.command:
            _play_command(example, tour)
        else:
            _play_team(f"headwaiter.examples.{example}.team", tour, port if serve else None)
    put(Text.assemble("Make it your own: ", (f"headwaiter init {example}", "bold")))


def _headwaiter(*arguments: str) -> None:
    """Another command, in this process. If it fails, the demo ends with its status."""
    if status := program.main(arguments, "headwaiter", standalone_mode=False):
        raise SystemExit(status)


def _play_command(example: str, tour: Tour) -> None:
    examples.copy(example, Path())
    put(Text(f"$ headwaiter {shlex.join(tour.command)}\n", "bold"))
    _headwaiter(*tour.command)
    put("\nThat was done in a temporary folder, which is gone now.")


def _play_team(team_name: str, tour: Tour, port: int | None) -> None:
    team = load_team(team_name)
    if tour.needs_model and not team.models():
        put(_NEEDS_MODEL)
        return
    run_command(_play(team, tour, as_reviewer=port is None))
    if port is not None:
        _headwaiter("serve", team_name, "--port", str(port), "--open")


async def _play(team: Team, tour: Tour, *, as_reviewer: bool) -> None:
    async with at_work(team, None) as runtime:
        conversation = Conversation(runtime, "demo", "demo")
        titles = 0
        for scene in tour.scenes:
            if scene.title:
                titles += 1
                await show(Text(f"{titles}. {scene.title}\n", "bold"))
            await show(spoken("user", scene.goal))
            watch = await conversation.say(scene.goal)
            async with asyncio.TaskGroup() as group:
                if scene.add:
                    group.create_task(_add_halfway(runtime, watch, scene.add))
                run = await watch.attend(partial(_review, runtime, scene if as_reviewer else Scene("")))
            await conversation.reply(run)


async def _add_halfway(runtime: Runtime, watch: Watch, words: str) -> None:
    async for update in runtime.events(watch.run_id):
        if isinstance(update, TaskAccepted):
            try:
                await runtime.send(watch.run_id, words)
            except Conflict:
                return
            await show(spoken("user", words))
            return


async def _review(runtime: Runtime, scene: Scene, item: Item) -> bool:
    if item.approver == "user":
        return False
    await show(card(item))
    if scene.approve and item.kind is Kind.APPROVAL:
        action, words = Action.APPROVE, None
    elif scene.answer and item.kind in (Kind.UNROUTABLE, Kind.REQUESTED, Kind.LOW_CONFIDENCE):
        action, words = Action.ANSWER, scene.answer
    else:
        return False
    await show(spoken("reviewer", f"{action}: {words}" if words else action))
    await runtime.resolve(item.id, action, text=words, by="demo")
    return True
