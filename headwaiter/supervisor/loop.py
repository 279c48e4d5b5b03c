"""The supervisor's loop."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import RunClaimed, Stage
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import RunStatus, Task, TaskStatus
from headwaiter.specialists.desk import Desk, Office
from headwaiter.specialists.loop import work
from headwaiter.specialists.post import Post
from headwaiter.supervisor import ending, recovery
from headwaiter.supervisor.collect import collect
from headwaiter.supervisor.dispatch import Workers, unowned
from headwaiter.supervisor.learning.thresholds import Thresholds


@dataclass(slots=True, kw_only=True)
class Supervisor:
    office: Office
    posts: Mapping[str, Post]
    stages: Mapping[Stage, Callable[[Desk], Awaitable[None]]]
    thresholds: Thresholds
    version: str
    waiting_reply: str

    async def advance(self, journal: Journal) -> None:
        """Take a run as far as it can go, then let go of it.

        Starting, resuming after a crash and resuming after a decision are all this one path: look at the
        state, do the next thing that it lacks, and record that.
        """
        state = journal.state
        journal.thresholds = await self.thresholds.of(journal)
        self._claim(journal)
        recovery.close_interrupted_calls(journal)
        async with asyncio.TaskGroup() as group:
            workers = Workers(group, journal, self.office, owners=list(self.posts))
            while True:
                if state.status is RunStatus.WAITING:
                    self._claim(journal)
                if journal.signalled:
                    await journal.take_signals()
                for task in state.having(TaskStatus.REPORTED):
                    collect(journal, self.office, task, self.posts)
                workers.recall_unwanted()
                recovery.tidy_inbox(journal, self.office.limits)

                if stage := ending.next_stage(journal, self.stages):
                    self._start(workers, Task(f"@{stage}.{state.seq}", SUPERVISOR, stage=stage))
                for task in list(state.ready()):
                    self._start(workers, task)

                if journal.signalled:
                    continue
                if workers.busy:
                    await journal.changed()
                elif await ending.come_to_rest(journal, self.office, self.waiting_reply):
                    return

    def _claim(self, journal: Journal) -> None:
        if not journal.state.finished:
            journal.record(RunClaimed(version=self.version, guarded=Stage.GUARD in self.stages))

    def _start(self, workers: Workers, task: Task) -> None:
        seconds = self.office.limits.deadline
        if task.stage:
            workers.start(
                task, self.stages.get(task.stage, unowned), None if task.stage is Stage.JOB else seconds
            )
        elif post := self.posts.get(task.owner):
            workers.start(task, partial(work, post), post.specialist.deadline or seconds)
        else:
            workers.start(task, unowned, seconds)
