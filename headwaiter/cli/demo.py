import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.text import Text

from headwaiter import examples
from headwaiter.cli.attending import Watch, at_work, show
from headwaiter.cli.chat import Conversation, spoken
from headwaiter.cli.picture import card
from headwaiter.cli.screen import console
from headwaiter.cli.teams import load_team
from headwaiter.errors import BadInput, Conflict
from headwaiter.examples import Scene, Tour
from headwaiter.protocol.events import TaskAccepted
from headwaiter.protocol.inbox import Action, Item, Kind
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.runtime import Runtime
from headwaiter.team import Team


@click.command("demo", epilog=f"The examples: {', '.join(examples.names())}.")
@click.argument("example", default="shop")
@click.option(
    "--serve", is_flag=True, help="Then serve it, with a console where the reviewer's part is yours."
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", default=8420, help="For --serve.")
def command(example: str, serve: bool, port: int) -> None:
    """Watch an example team at work. It needs no key, and leaves nothing behind.

    With HEADWAITER_MODEL set, the team uses that model.

    \b
    Example:
      headwaiter demo shop
    """
    tour, screen = examples.tour_of(example), console()
    if serve and tour.command:
        raise BadInput(f"The {example} example has no team to serve. Leave out --serve.")
    screen.print(Text.assemble((example, "bold"), f": {tour.about}\n"))
    if os.path.isdir(embeddings := os.environ.get("HEADWAITER_EMBEDDINGS", "")):
        os.environ["HEADWAITER_EMBEDDINGS"] = os.path.abspath(embeddings)  # The demo changes folder.
    with TemporaryDirectory(prefix="headwaiter-demo-") as scratch, chdir(scratch):
        os.environ |= {name: value.format(scratch=scratch) for name, value in tour.environment.items()}
        db = os.environ["HEADWAITER_DB"] = str(Path(scratch, "demo.db"))
        if tour.command:
            _run_command(example, tour, Path(scratch))
        else:
            _play_team(f"headwaiter.examples.{example}.team", tour, db, port if serve else None)
    screen.print(Text.assemble("Make it your own: ", (f"headwaiter init {example}", "bold")))


def _run_command(example: str, tour: Tour, scratch: Path) -> None:
    shutil.copytree(examples.FOLDER / example, scratch, dirs_exist_ok=True)
    console().print(Text(f"$ headwaiter {' '.join(tour.command)}\n", "bold"))
    if status := subprocess.call([sys.executable, "-m", "headwaiter", *tour.command], cwd=scratch):
        sys.exit(status)
    click.echo("\nThat was done in a temporary folder, which is gone now.")


def _play_team(team_name: str, tour: Tour, db: str, port: int | None) -> None:
    team = load_team(team_name)
    if tour.needs_model and not team.models():
        console().print(
            "This example needs a language model, and none is named. Set HEADWAITER_MODEL and "
            "OPENAI_API_KEY (or OPENAI_BASE_URL, for a server of your own), and run it again.\n"
        )
        return
    run_to_end(_play(team, tour, db, as_reviewer=port is None))
    if port is not None:
        from headwaiter.cli.serve import command as serve_command

        invoke = click.get_current_context().invoke
        invoke(serve_command, team_name=team_name, db=db, port=port, open_console=True)


async def _play(team: Team, tour: Tour, db: str, *, as_reviewer: bool) -> None:
    async with at_work(team, db) as runtime:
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
