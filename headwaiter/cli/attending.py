"""Stays with a run: draws it as it goes, asks for decisions in place, and prints how it came out."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.segment import SegmentLines
from rich.text import Text

from headwaiter.cli import keyboard
from headwaiter.cli.options import Exit
from headwaiter.cli.picture import card, finished, outcome, picture, spoken, totals
from headwaiter.cli.screen import console, hint, print_json, put, text
from headwaiter.cli.teams import NO_MODEL, opened
from headwaiter.errors import Conflict
from headwaiter.protocol.events import Event, RunStarted, TextDelta, TextReset
from headwaiter.protocol.fold import apply, fold
from headwaiter.protocol.inbox import Item, Kind
from headwaiter.protocol.state import ENDED, Call, RunStatus, State, Task
from headwaiter.protocol.views import Run
from headwaiter.runtime.records import Records
from headwaiter.runtime.runtime import Runtime
from headwaiter.team import Team

FRAMES_A_SECOND = 10
_EXITS = {RunStatus.DONE: Exit.DONE, RunStatus.WAITING: Exit.WAITING}

Decide = Callable[[Item], Awaitable[bool]]
"""Settles an item, or returns False to leave it open."""


@asynccontextmanager
async def at_work(team: Team, db: str | None, *, recover: bool = False) -> AsyncIterator[Runtime]:
    async with opened(Runtime(team, db, recover=recover)) as runtime:
        if not team.models():
            await show(Text(f"{NO_MODEL}\n", "dim"))
        yield runtime


async def show(*parts: RenderableType, stderr: bool = False) -> None:
    """A slow pipe or a paused terminal must not hold up the runs."""
    await asyncio.to_thread(put, *parts, stderr=stderr)


class Watch:
    """One run on the screen. After a wait it draws only what is new."""

    def __init__(self, records: Records, run_id: str) -> None:
        self._records, self.run_id = records, run_id
        self._seen: set[Task | Call] = set()
        self._answer = ""
        self.state: State | None = None

    async def attend(self, decide: Decide | None) -> Run:
        """Until the run has ended, or waits for a decision that is not made here."""
        while True:
            state = await self._follow()
            if (tree := picture(state, self._seen)).children or (state.route and not self._seen):
                await show(tree)
            self._seen |= finished(state)
            run = await self._records.get(self.run_id)
            waiting = run.inbox if run.status is RunStatus.WAITING else []
            if not decide or not any([await self._offer(decide, item) for item in waiting]):
                await show(totals(state))
                return run

    async def _offer(self, decide: Decide, item: Item) -> bool:
        try:
            return await decide(await self._records.item(item.id))
        except Conflict as error:  # Somebody else was quicker.
            await show(text(error, "yellow"))
            return True

    async def _follow(self) -> State:
        after = self.state.seq if self.state else 0
        async with self._animated(), aclosing(self._records.events(self.run_id, after)) as updates:
            async for update in updates:
                match update:
                    case RunStarted():
                        self.state = fold([update])
                    case Event() if self.state:
                        apply(self.state, update)
                    case TextDelta():
                        self._answer = self._answer[: update.offset] + update.text
                    case TextReset():
                        self._answer = ""
        assert self.state
        return self.state

    @asynccontextmanager
    async def _animated(self) -> AsyncIterator[None]:
        screen = console()
        if not screen.is_terminal:
            yield
            return
        live = Live(console=screen, transient=True, refresh_per_second=FRAMES_A_SECOND)

        async def draw() -> None:
            # On the loop, where the state cannot change halfway. Live's own thread does the writing.
            while True:
                if state := self.state:
                    tree = picture(state, self._seen, moving=True)
                    live.update(_Tail(Group(tree, totals(state), text(self._answer[-4000:]))))
                await asyncio.sleep(1 / FRAMES_A_SECOND)

        drawing = asyncio.create_task(draw())
        try:
            await asyncio.to_thread(live.start)
            yield
        finally:
            drawing.cancel()
            live.update("")
            await asyncio.to_thread(live.stop)


class _Tail:
    """The last lines of a picture that is taller than the terminal: that is where things happen."""

    def __init__(self, whole: RenderableType) -> None:
        self._whole = whole

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> RenderResult:
        lines = screen.render_lines(self._whole, options, pad=False)
        yield SegmentLines(lines[-max(1, screen.height - 2) :], new_lines=True)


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


def in_place(records: Records, *, as_user: bool = True) -> Decide | None:
    """Decisions by whoever sits at the terminal, if anybody does."""
    return partial(_ask, records, as_user) if keyboard.is_attended() else None


async def _ask(records: Records, as_user: bool, item: Item) -> bool:
    if item.kind is Kind.AUDIT or (item.approver == "user" and not as_user):
        return False
    if item.approver == "reviewer":
        await show(card(item))
        return await keyboard.decide(records, item)
    await show(text(f"\n{item.summary}", "yellow"))
    if said := await keyboard.typed("you> "):
        await records.item(item.id)  # If it has been settled meanwhile, these words must not join the run.
        await records.send(item.run_id, said)
    return bool(said)


async def report(records: Records, run_id: str, as_json: bool) -> Exit:
    """Follow a run until it comes to rest, and print it."""
    if as_json:
        run = await records.wait(run_id)
        await asyncio.to_thread(print_json, run)
    else:
        run = await Watch(records, run_id).attend(in_place(records))
        await show(*outcome(run), "", hint(f"runs show {run.id}"))
    return exit_status([run])


def exit_status(runs: list[Run]) -> Exit:
    statuses = {_EXITS.get(run.status, Exit.FAILED) for run in runs}
    return next((status for status in (Exit.FAILED, Exit.WAITING) if status in statuses), Exit.DONE)
