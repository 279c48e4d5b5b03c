"""`Records`: the half of `Runtime` that needs no team, which commands such as `inbox` use alone.

It reads runs and stores signals. Whichever process holds the run acts on them.
"""

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, Self

from headwaiter.errors import BadInput, Conflict
from headwaiter.journal import restore
from headwaiter.journal.inbox import new_item
from headwaiter.protocol.codec import decode, decode_event
from headwaiter.protocol.events import Event, FeedbackGiven, InboxOpened, RunStopped, Update, UserSent
from headwaiter.protocol.inbox import Approver, Item, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import ENDED, RunStatus, State
from headwaiter.protocol.views import Run, view
from headwaiter.runtime import forks, requests
from headwaiter.runtime.feeds import Feeds
from headwaiter.runtime.following import follow
from headwaiter.runtime.stored import Stored, listed
from headwaiter.storage import runs, signals
from headwaiter.storage.connect import connect
from headwaiter.storage.database import Database, Row, Sql, Work
from headwaiter.storage.runs import Key, Page, Scope

ALL = Scope()
LATER_GOALS = 20
_NO_LIMIT = 2**31 - 2


class _Unopened:
    """Stands for an attribute until `_open` sets it."""

    def __get__(self, instance: object, owner: type) -> Self:
        if instance is None:
            return self
        raise BadInput("The database is not open. Use a Runtime only inside its `async with`.")


UNOPENED: Any = _Unopened()


class Records:
    """`async with Records(db) as records`. Each method takes the `scope` that its caller may see."""

    database: Database = UNOPENED

    def __init__(self, db: str | os.PathLike[str] | None = None) -> None:
        self.feeds = Feeds()
        self._db = db
        self._team: str | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._open(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _open(self, stack: AsyncExitStack) -> None:
        self.database = await stack.enter_async_context(connect(self._db))
        self.database.on_change = self.feeds.changed_elsewhere
        self.database.on_text = self.feeds.text_elsewhere

    # Reading

    async def get(self, run_id: str, *, scope: Scope = ALL) -> Run:
        return await (await self._look_up(run_id, scope)).view()

    async def wait(self, run_id: str, timeout: float | None = None, *, scope: Scope = ALL) -> Run:
        """The run, once it has ended or only waits for a person, or else after `timeout` seconds."""
        await self._authorise(run_id, scope)
        with self.feeds.watch(run_id, closely=False) as flag, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    flag.clear()
                    feed = self.feeds.live.get(run_id)
                    if not feed or feed.at_rest:
                        stored = await self._look_up(run_id, scope)
                        if stored.is_at_rest(run := await stored.view()):
                            return run
                    await flag.wait()
                    if feed and feed.at_rest and feed.journal.state.finished and not feed.journal.signalled:
                        return view(feed.journal.state)
        return await self.get(run_id, scope=scope)

    async def events(
        self, run_id: str, after: int = 0, *, through_waits: bool = False, scope: Scope = ALL
    ) -> AsyncGenerator[Update]:
        """Every event after `after`, then live ones and the answer's text, until `wait` would return.

        With `through_waits`, it goes on until the run has ended.
        """
        requests.number("after", after, 0)
        await self._authorise(run_id, scope)
        async with aclosing(
            follow(self.database, self.feeds, run_id, after, through_waits=through_waits)
        ) as updates:
            async for update in updates:
                yield update

    async def history(
        self, run_id: str, after: int = 0, limit: int = _NO_LIMIT, *, scope: Scope = ALL
    ) -> list[Event]:
        """The events stored so far."""
        requests.number("after", after, 0)
        requests.number("limit", limit, 1)
        await self._authorise(run_id, scope)
        return list(
            map(decode_event, await self.database.read(lambda sql: runs.bodies(sql, run_id, after, limit)))
        )

    async def state(self, run_id: str, *, scope: Scope = ALL) -> State:
        async def read(sql: Sql) -> list[bytes]:
            await runs.find(sql, run_id, self._within(scope))
            return await runs.bodies(sql, run_id)

        return await restore(await self.database.read(read))

    async def past(self, run_id: str, *, scope: Scope = ALL) -> forks.Past:
        return await forks.recall(self.database, run_id, self._within(scope))

    async def runs(
        self,
        *,
        thread: str | None = None,
        status: str | None = None,
        kind: str | None = None,
        search: str | None = None,
        after: str | None = None,
        limit: int = 50,
        scope: Scope = ALL,
    ) -> Page[Run]:
        """Newest first. A run under way is listed as it stood when it started or last waited."""
        if status is not None and status not in tuple(RunStatus):
            raise BadInput(f'There is no status "{status}". Use one of: {", ".join(RunStatus)}.')
        requests.number("limit", limit, 1)
        requests.short("search", search, requests.LONGEST_SEARCH)
        equal = {"thread": thread, "status": status, "kind": kind}
        rows = await self.database.read(
            lambda sql: runs.newest(sql, self._within(scope), after, limit + 1, search or None, **equal)
        )
        return Page(map(listed, rows[:limit]), rows[limit - 1]["id"] if len(rows) > limit else None)

    async def inbox(
        self,
        *,
        kind: str | None = None,
        approver: Approver = "reviewer",
        after: str | None = None,
        limit: int = _NO_LIMIT,
        scope: Scope = ALL,
    ) -> Page[Item]:
        """The open items: the most urgent first, then the oldest."""
        if kind is not None and kind not in tuple(Kind):
            raise BadInput(f'There is no kind of item "{kind}". Use one of: {", ".join(Kind)}.')
        requests.number("limit", limit, 1)
        rows = await self.database.read(
            lambda sql: signals.open_items(sql, self._within(scope), approver, kind, after or "", limit + 1)
        )
        items = [self._shown(decode(Item, row["body"])) for row in rows[:limit]]
        for item, row in zip(items, rows, strict=False):
            if row["has_later_goals"]:
                await self._add_later_goals(item)
        return Page(items, rows[limit - 1]["place"] if len(rows) > limit else None)

    async def item(self, item_id: str, *, approver: Approver | None = None, scope: Scope = ALL) -> Item:
        """An open item. With `approver`, one that is for someone else is not found."""
        row = await self._find_item(item_id, approver, scope)
        if not row["is_open"]:
            raise signals.already_closed(row)
        await self._add_later_goals(item := self._shown(decode(Item, row["body"])))
        return item

    async def _add_later_goals(self, item: Item) -> None:
        """The user may have taken the request back since, in a goal that became a run of its own."""
        if item.approver == "reviewer" and item.kind is not Kind.AUDIT:
            goals = await self.database.read(lambda sql: signals.later_goals(sql, item.run_id, LATER_GOALS))
            if goals:
                item.details["messages"] = [
                    *item.details.get("messages", ()),
                    *(clip(g, 2000) for g in goals),
                ]

    def _shown(self, item: Item) -> Item:
        """With no team, nothing more is known of it."""
        return item

    # Signalling. With a `key`, the same request again stores nothing and returns the run.

    async def resolve(
        self,
        item_id: str,
        action: str,
        *,
        text: str | None = None,
        arguments: dict[str, Any] | None = None,
        owner: str | None = None,
        by: str = "reviewer",
        approver: Approver | None = None,
        key: str | None = None,
        scope: Scope = ALL,
    ) -> Run:
        """Decide an item. The first decision wins, and a second is a `Conflict`."""
        item = decode(Item, (await self._find_item(item_id, approver, scope))["body"])
        decision = requests.decision(item, action, by, text, arguments, owner)
        once = requests.key(key, [item_id, by], [action, decision.text, decision.arguments, decision.owner])
        return await self._signal(
            item.run_id, partial(signals.decide, run_id=item.run_id, decision=decision), once
        )

    async def cancel(
        self, run_id: str, *, by: str | None = None, key: str | None = None, scope: Scope = ALL
    ) -> Run:
        requests.short("name in `by`", by)
        await self._authorise(run_id, scope)
        work = partial(signals.send, run_id=run_id, event=RunStopped(by=by), live=True)
        return await self._signal(run_id, work, requests.key(key, [run_id, by], ["cancel"]))

    async def send(self, run_id: str, text: str, *, key: str | None = None, scope: Scope = ALL) -> Run:
        """Add to a run under way. If it waits for the user to confirm something, this answers that."""
        state, text = await self.state(run_id, scope=scope), requests.text("message", text)
        if state.started.job is not None:
            raise BadInput("A job takes no messages. Cancel it and start another.")
        items = await self.database.read(lambda sql: signals.items_of(sql, run_id))
        asked = next((item["id"] for item in items if item["approver"] == "user"), None)

        async def work(sql: Sql) -> None:
            if asked:
                await signals.decide(sql, run_id, requests.confirmation(asked, text, state.started.user))
            else:
                await signals.send(sql, run_id, UserSent(text=text), live=True)
                requests.messages([*state.requests[1:], *await signals.messages(sql, run_id)])

        return await self._signal(run_id, work, requests.key(key, [run_id], ["send", text]))

    async def feedback(
        self,
        run_id: str,
        good: bool,
        text: str | None = None,
        *,
        by: str | None = None,
        key: str | None = None,
        scope: Scope = ALL,
    ) -> Run:
        """A thumbs-down takes the run out of its user's memory, and its holder then opens an `audit` item."""
        requests.short("name in `by`", by)
        run = await self.get(run_id, scope=scope)
        if run.status not in ENDED:
            raise Conflict("This run has no answer to judge yet. Send feedback once it has ended.")
        given = FeedbackGiven(good=good, text=requests.text("feedback", text) if text else None, by=by)
        summary = f'The user gave a thumbs-down to "{clip(run.answer or "", 200)}"'
        summary += f' and said "{clip(text, 300)}"' if text else ""
        details = {"reason": "feedback", "goal": clip(run.goal, 2000), "answer": run.answer, "text": text}
        audit = InboxOpened(item=new_item(run_id, None, Kind.AUDIT, summary, details))

        async def work(sql: Sql) -> None:
            await signals.send(sql, run_id, given)
            if not good and not await signals.has_feedback_item(sql, run_id):
                await signals.send(sql, run_id, audit)

        return await self._signal(
            run_id, work, requests.key(key, [run_id, by], ["feedback", good, given.text])
        )

    async def fork(self, run_id: str, at: int, *, key: str | None = None, scope: Scope = ALL) -> Run:
        """Queue a new run that goes on from event number `at` of this one, under today's team."""
        made = await asyncio.to_thread(forks.fork, await self.past(run_id, scope=scope), at)
        return await self._signal(made.state.id, made.store, requests.key(key, [run_id], ["fork", at]))

    async def _signal(self, run_id: str, work: Work[None], key: Key | None = None) -> Run:
        """The run is read in the same transaction, so no error can come after the signal is stored."""

        async def store(sql: Sql) -> str:
            await work(sql)
            return run_id

        async def store_and_read(sql: Sql) -> Stored:
            return await Stored.read(sql, await runs.once(sql, key, store), ALL)

        return await (await self._change(store_and_read)).view()

    async def _change(self, work: Work[Stored]) -> Stored:
        stored = await self.database.write(work)
        self.feeds.inbox_changed()
        return stored

    # Deleting

    async def prune(self, older_than: float, *, scope: Scope = ALL) -> int:
        """Delete the runs that ended more than this many seconds ago and have no open item, or are jobs."""
        work = partial(runs.prune, scope=self._within(scope), before=time.time() - older_than, limit=200)
        total = 0
        while deleted := await self.database.write(work):
            total += deleted
        return total

    async def erase(self, user: str, tenant: str = "default") -> int:
        """Delete one user's runs, under way too, threads, memories and cached reads, and their rows of jobs.

        Returns how many runs were deleted or, being jobs, lost rows.
        """
        scope = self._within(Scope(requests.name("tenant", tenant), requests.name("user", user)))
        erased = await self.database.write(partial(runs.erase, scope=scope))
        erasing = await asyncio.to_thread(import_module, "headwaiter.batch.erasing")
        erased += int(await erasing.erase_rows(self.database, scope))
        await self.database.scrub()
        self.database.on_change(None)
        return erased

    def _within(self, scope: Scope) -> Scope:
        return replace(scope, team=self._team) if self._team else scope

    async def _authorise(self, run_id: str, scope: Scope) -> None:
        if not (feed := self.feeds.live.get(run_id)):
            await self.database.read(lambda sql: runs.find(sql, run_id, self._within(scope)))
        elif not scope.covers(feed.journal.state.started):
            raise runs.no_such_run(run_id)

    async def _look_up(self, run_id: str, scope: Scope) -> Stored:
        return await self.database.read(lambda sql: Stored.read(sql, run_id, self._within(scope)))

    async def _find_item(self, item_id: str, approver: Approver | None, scope: Scope) -> Row:
        return await self.database.read(
            lambda sql: signals.find_item(sql, item_id, self._within(scope), approver)
        )
