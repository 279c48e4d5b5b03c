"""A goal that needed a planner or a reviewer, and then ended well, is a routing example for its tenant."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from headwaiter.errors import Unavailable
from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import RunFinished, RunWaiting
from headwaiter.protocol.state import SUCCEEDED
from headwaiter.specialists.desk import Office
from headwaiter.specialists.specialist import Specialist
from headwaiter.storage import learning
from headwaiter.storage.database import Database
from headwaiter.storage.learning import Lesson
from headwaiter.text.requests import is_one_request, is_vague

if TYPE_CHECKING:
    from headwaiter.text.router import Route, Router

log = logging.getLogger("headwaiter")

EXAMPLES_NEEDED = 3
LONGEST_GOAL = 500
MOST_TENANTS = 32
GROWTH = 0.1
"""A router is fitted again when its lessons have grown by this share, or a reviewer has added one."""
PATIENCE_SECONDS = 3
"""How long after that begins goals wait for it. They then go on with what was known before."""


def note_lesson(journal: Journal, office: Office, ending: RunWaiting | RunFinished | None) -> None:
    state, thread = journal.state, journal.thread
    if not isinstance(ending, RunFinished) or ending.status != "done":
        return
    if not office.teaches or state.forked or len(state.work) != 1:
        return
    task, goal = state.work[0], state.heard[0]
    by_reviewer = task.reassigned
    if not (by_reviewer or (state.route == "model" and not ending.needs_input)) or task.by_person:
        return
    # The planner read the conversation too, and the router will see only the goal.
    stands_alone = len(state.requests) == 1 and (by_reviewer or not (thread.turns or thread.before))
    if stands_alone and len(goal) <= LONGEST_GOAL and not is_vague(goal) and is_one_request(goal):
        used = [call.tool for step in task.steps for call in step.calls if call.outcome in SUCCEEDED]
        tool = next((name for name in reversed(used) if name != "finish"), None)
        journal.also(learning.lesson(state.started, Lesson(goal, task.owner, tool), by_reviewer=by_reviewer))


def routes(specialists: Sequence[Specialist], lessons: Iterable[Lesson] = ()) -> "list[Route]":
    """One for each specialist and each tool. A lesson whose specialist has left the team is dropped."""
    from headwaiter.text.router import Route

    texts: dict[tuple[str, str | None], list[str]] = {
        (s.name, None): [s.description, *s.examples] for s in specialists
    }
    # A tool that several specialists share goes to the first, or it would be its own rival.
    for tool, owner in {tool: s.name for s in reversed(specialists) for tool in s.ready_tools}.items():
        texts[owner, tool.name] = [tool.description or tool.name.replace("_", " "), *tool.examples]
    for lesson in lessons:
        if known := texts.get((lesson.owner, lesson.tool)) or texts.get((lesson.owner, None)):
            known.append(lesson.goal)
    return [Route(owner, tool, own) for (owner, tool), own in texts.items()]


def _has_examples(specialists: Sequence[Specialist], needed: int) -> bool:
    return all(len(s.examples) + sum(len(t.examples) for t in s.ready_tools) >= needed for s in specialists)


def fit_router(
    specialists: Sequence[Specialist], lessons: Sequence[Lesson] = (), examples_needed: int = EXAMPLES_NEEDED
) -> "Router | None":
    """Slow. None if some specialist has too few examples, or the embedding model cannot be loaded."""
    if not _has_examples(specialists, examples_needed):
        return None
    from headwaiter.text.router import Router

    try:
        return Router(routes(specialists, lessons))
    except Unavailable as error:
        log.warning("Goals will be planned, not routed. %s", error)
        return None


@dataclass(frozen=True, slots=True)
class Taught:
    """A router, and which of a tenant's lessons it was fitted to."""

    router: "Router | None" = None
    lessons: Sequence[Lesson] = ()
    first: str = ""
    last: str = ""

    def precedent(self, goal: str) -> str | None:
        """The goal's owner, if it is clear and the goal is matched to a tool that has a lesson. It blocks."""
        match = self.router.match(goal) if self.router else None
        taught = {(lesson.owner, lesson.tool) for lesson in self.lessons}
        return match.owner if match and (match.owner, match.tool) in taught else None


class Routers:
    """One for each of the tenants that were heard from last."""

    def __init__(self, specialists: Sequence[Specialist], examples_needed: int = EXAMPLES_NEEDED) -> None:
        self._fit_router = partial(fit_router, specialists, examples_needed=examples_needed)
        self._taught: OrderedDict[str, Taught] = OrderedDict()
        self._fitting: dict[str, tuple[float, asyncio.Task[None]]] = {}
        """Each with the time until which goals wait for it."""
        self._one_at_a_time = asyncio.Lock()

    async def of(self, journal: Journal) -> Taught:
        """The database is asked each time, so a lesson that any process deletes stops counting at once."""
        started = journal.state.started
        database, team, tenant = journal.database, started.team, started.tenant
        if not await self._is_fresh(database, team, tenant):
            if tenant not in self._fitting:
                fit = asyncio.create_task(self._fit(database, team, tenant))
                self._fitting[tenant] = time.monotonic() + PATIENCE_SECONDS, fit
            until, fit = self._fitting[tenant]
            await asyncio.wait([fit], timeout=max(0, until - time.monotonic()))
            await self._is_fresh(database, team, tenant)  # One may have been deleted during the fit.
        return self._taught.get(tenant, Taught())

    async def _is_fresh(self, database: Database, team: str, tenant: str) -> bool:
        """It drops a router that has learned from a lesson that is gone."""
        taught = self._taught.get(tenant, Taught())
        since = await database.read(
            lambda sql: learning.changes(sql, team, tenant, taught.first, taught.last)
        )
        if since.kept != len(taught.lessons):
            self._taught.pop(tenant, None)
            return False
        if tenant in self._taught:
            self._taught.move_to_end(tenant)
        return not since.corrections and since.added <= GROWTH * since.kept

    async def _fit(self, database: Database, team: str, tenant: str) -> None:
        try:
            async with self._one_at_a_time:
                with suppress(Unavailable):  # The next goal tries again.
                    if found := await database.read(lambda sql: learning.lessons(sql, team, tenant)):
                        lessons = list(found.values())
                        router = await asyncio.to_thread(self._fit_router, lessons)
                        self._taught[tenant] = Taught(router, lessons, min(found), max(found))
        finally:
            del self._fitting[tenant]
        while len(self._taught) > MOST_TENANTS:
            self._taught.popitem(last=False)
