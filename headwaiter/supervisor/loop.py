"""The supervisor's loop."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import RunClaimed, Stage
from headwaiter.protocol.state import RunStatus, Task, TaskStatus
from headwaiter.specialists.desk import Office
from headwaiter.specialists.loop import work
from headwaiter.specialists.post import Post
from headwaiter.supervisor import ending, recovery
from headwaiter.supervisor.collect import collect
from headwaiter.supervisor.dispatch import Duty, Workers, unowned
from headwaiter.supervisor.learning.thresholds import Thresholds


@dataclass(slots=True, kw_only=True)
class Supervisor:
    office: Office
    posts: Mapping[str, Post]
    stages: dict[Stage, Duty]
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
                    workers.start(stage, self._duty(stage))
                for task in list(state.ready()):
                    workers.start(task, self._duty(task))

                if journal.signalled:
                    continue
                if workers.busy:
                    await journal.changed()
                elif await ending.come_to_rest(journal, self.office, self.waiting_reply):
                    return

    def _claim(self, journal: Journal) -> None:
        if not journal.state.finished:
            journal.record(RunClaimed(version=self.version, guarded=Stage.GUARD in self.stages))

    def _duty(self, task: Task) -> Duty:
        deadline = self.office.limits.deadline
        if task.stage and task.stage in self.stages:
            return self.stages[task.stage]
        if post := self.posts.get(task.owner):
            return Duty(partial(work, post), post.specialist.deadline or deadline)
        return Duty(unowned, deadline)
