import secrets
import shlex

import click
from rich.text import Text

from headwaiter.cli import keyboard
from headwaiter.cli.attending import Watch, at_work, in_place, show
from headwaiter.cli.hints import how_to_decide
from headwaiter.cli.options import db_option, team_argument, thread_options
from headwaiter.cli.screen import text
from headwaiter.cli.teams import load_team
from headwaiter.errors import BadInput
from headwaiter.protocol.state import ENDED
from headwaiter.protocol.views import Run
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.runtime import Runtime


@click.command("chat")
@team_argument
@thread_options
@db_option
def command(team_name: str, thread: str | None, user: str | None, db: str | None) -> None:
    """Talk with a team, a line at a time. Ctrl-D ends it.

    You are the user and, where the team needs one, its reviewer too.

    \b
    Example:
      headwaiter chat support.py:team --user ann
    """
    team = load_team(team_name)
    thread = thread or f"chat-{secrets.token_hex(4)}"

    async def chat() -> None:
        async with at_work(team, db) as runtime:
            about = (
                f"Talking with {team.name}. Ctrl-D ends it; --thread {shlex.quote(thread)} takes it up again."
            )
            await show(text(f"{about}\n", "dim"), stderr=True)
            conversation = Conversation(runtime, thread, user)
            while (said := await keyboard.typed("you> ")) is not None:
                await conversation.catch_up()
                if said:
                    await _turn(conversation, said)

    run_to_end(chat())


async def _turn(conversation: "Conversation", said: str) -> None:
    if not keyboard.is_attended():
        await show(spoken("you", said))
    try:
        watch = await conversation.say(said)
    except BadInput as error:
        await show(text(error, "red"), stderr=True)
        return
    # The user's own confirmations are answered by their next line.
    run = await watch.attend(in_place(conversation.runtime, as_user=False))
    await conversation.reply(run)
    for item in run.inbox:
        if item.approver == "reviewer":
            await show(how_to_decide(item), "")


class Conversation:
    """A thread on the screen."""

    def __init__(self, runtime: Runtime, thread: str, user: str | None) -> None:
        self.runtime, self._thread, self._user = runtime, thread, user
        self._open: dict[str, Watch] = {}

    async def say(self, words: str) -> Watch:
        run = await self.runtime.start(words, thread=self._thread, user=self._user)
        return self._open.setdefault(run.id, Watch(self.runtime, run.id))

    async def reply(self, run: Run) -> None:
        if run.status in ENDED:
            del self._open[run.id]
        await show(spoken(run.team, run.answer or run.error or f"({run.status})"), "")

    async def catch_up(self) -> None:
        """Give the answers that reviewers elsewhere have brought about since."""
        for run_id in list(self._open):
            if (run := await self.runtime.get(run_id)).status in ENDED:
                await self.reply(run)


def spoken(by: str, words: str) -> Text:
    return Text.assemble(text(f"{by}> ", "bold magenta"), text(words))
