"""`run`, `chat` and `resume`: a team at work in this process."""

import asyncio
import secrets
import shlex
import sys

import click

from headwaiter.cli import keyboard
from headwaiter.cli.attending import Conversation, at_work, exit_status, in_place, report, show
from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import Exit, db_option, json_option, option, team_argument
from headwaiter.cli.picture import how_to_decide, spoken, whole
from headwaiter.cli.screen import hint, print_json, put, text
from headwaiter.cli.stored import note_on_new
from headwaiter.cli.teams import load_team, out_of_date
from headwaiter.errors import BadInput
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests

thread_option = option("--thread", metavar="NAME", help="The conversation to begin or continue.")
user_option = option("--user", metavar="NAME", help="Who is asking. Threads and memories are theirs alone.")


@click.command()
@team_argument
@click.argument("goal")
@thread_option
@user_option
@db_option
@json_option
def run(
    team_name: str, goal: str, thread: str | None, user: str | None, db: str | None, as_json: bool
) -> None:
    """Give a team one goal, and print the run. A GOAL of - is read from standard input.

    In a terminal it asks for decisions in place. Elsewhere it exits 3 when the run waits for a person:
    decide with `inbox`, then `resume`.

    \b
    Example:
      headwaiter run support.py:team "Where is #W2378156?"
    """
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * requests.LONGEST_TEXT + 1).decode(errors="replace")
        if len(goal) > requests.LONGEST_TEXT:  # The rest is left unread, so its length is not known.
            raise BadInput(f"The goal has over {requests.LONGEST_TEXT:,} characters, the limit. Shorten it.")
    requests.text("goal", goal)
    team = load_team(team_name)

    async def work() -> Exit:
        async with at_work(team, db) as runtime:
            started = await runtime.start(goal, thread=thread, user=user)
            try:
                return await report(runtime, started.id, as_json)
            except asyncio.CancelledError:
                await show(f"\nStopping. {started.id} is kept:", hint(f"resume {team_name}"), stderr=True)
                raise

    sys.exit(run_command(work()))


@click.command()
@team_argument
@thread_option
@user_option
@db_option
def chat(team_name: str, thread: str | None, user: str | None, db: str | None) -> None:
    """Talk with a team, a line at a time. Ctrl-D ends it.

    You are the user and, where the team needs one, its reviewer too.

    \b
    Example:
      headwaiter chat support.py:team --user ann
    """
    team, thread = load_team(team_name), thread or f"chat-{secrets.token_hex(4)}"
    about = f"Talking with {team.name}. Ctrl-D ends it; --thread {shlex.quote(thread)} takes it up again.\n"

    async def talk() -> None:
        async with at_work(team, db) as runtime:
            await show(text(about, "dim"), stderr=True)
            conversation = Conversation(runtime, thread, user)
            while (said := await keyboard.typed("you> ")) is not None:
                await conversation.catch_up()
                if said:
                    await _turn(conversation, said)

    run_command(talk())


async def _turn(conversation: Conversation, said: str) -> None:
    try:
        watch = await conversation.say(said)
    except BadInput as error:
        await show(text(error, "red"), stderr=True)
        return
    if not keyboard.is_attended():
        await show(spoken("you", said))
    # The user's own confirmations are answered by their next line.
    run = await watch.attend(in_place(conversation.runtime, as_user=False))
    await conversation.reply(run)
    for item in run.inbox:
        if item.approver == "reviewer":
            await show(how_to_decide(item), "")


@click.command()
@team_argument
@db_option
@json_option
def resume(team_name: str, db: str | None, as_json: bool) -> None:
    """Carry on every run that can go on, print them, and exit.

    These are the runs that a crash or Ctrl-C cut short, and those whose inbox items have been decided.

    \b
    Example:
      headwaiter resume support.py:team
    """
    team, notes = load_team(team_name), note_on_new(db)

    async def carry_on() -> list[Run]:
        async with at_work(team, db, recover=True) as runtime:
            runs = await runtime.drain()
            for run in [] if as_json else runs:
                await show(*whole(run, await runtime.state(run.id)), "", hint(f"runs show {run.id}"), "")
            notes.extend(await out_of_date(runtime, runtime.supervisor))
            return runs

    runs = run_command(carry_on())
    put(*(text(note, "yellow") for note in notes), stderr=True)
    if as_json:
        print_json(runs)
    elif not runs:
        put("No run can go on. `headwaiter inbox list` shows those that wait for a person.")
    sys.exit(exit_status(runs))
