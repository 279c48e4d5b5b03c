"""The supervisor's loop.

A run is made of tasks. Most belong to specialists. The supervisor's own (guarding, planning, writing up,
reviewing) are called stages. The loop does none of them itself: it starts a worker for each that is ready,
and sleeps until something changes.
"""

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
from headwaiter.supervisor import recovery
from headwaiter.supervisor.collect import collect
from headwaiter.supervisor.dispatch import Duty, Workers, unowned
from headwaiter.supervisor.ending import come_to_rest
from headwaiter.supervisor.learning.thresholds import Thresholds
from headwaiter.supervisor.stages import next_stage


@dataclass(slots=True, kw_only=True)
class Supervisor:
    """One for each team in a process. It keeps nothing of any run: that is all in the run's journal."""

    office: Office
    """What the team's runs share: models, limits, `ctx.deps`."""
    posts: Mapping[str, Post]
    """Each specialist, by name, ready to work."""
    stages: dict[Stage, Duty]
    """How each stage is done. One that the team has no use for is left out."""
    thresholds: Thresholds
    """The confidence that each specialist needs, where it has been learned."""
    version: str
    waiting_reply: str

    async def advance(self, journal: Journal) -> None:
        """Take a run as far as it can go, then let go of it.

        Starting, resuming after a crash and resuming after a decision are all this one path: look at the
        state, do the next thing that it lacks, and record that.
        """
        state = journal.state
        journal.thresholds = await self.thresholds.of(journal)
        self._mark_running(journal)
        recovery.close_interrupted_calls(journal)
        async with asyncio.TaskGroup() as group:
            workers = Workers(group, journal, self.office, owners=list(self.posts))
            while True:
                # Take in what has happened.
                if state.status is RunStatus.WAITING:  # It came to rest, but was held for a late write.
                    self._mark_running(journal)
                if journal.signalled:  # A decision, a cancellation or a message from the user.
                    await journal.take_signals()
                for task in state.having(TaskStatus.REPORTED):
                    collect(journal, self.office, task, self.posts)
                workers.cancel_unwanted()
                recovery.tidy_inbox(journal, self.office.limits)

                # Start what can be started.
                if stage := next_stage(journal, self.stages):
                    workers.start(stage, self._duty(stage))
                for task in state.ready():
                    workers.start(task, self._duty(task))

                # Wait for more, or let the run go.
                if journal.signalled:  # Another came while those were being read.
                    continue
                if workers.busy:
                    await journal.changed()
                elif await come_to_rest(journal, self.office, self.waiting_reply):
                    return

    def _mark_running(self, journal: Journal) -> None:
        """This also frees the tasks that an earlier holder left running, to be started again."""
        if not journal.state.finished:
            journal.record(RunClaimed(version=self.version, guarded=Stage.GUARD in self.stages))

    def _duty(self, task: Task) -> Duty:
        deadline = self.office.limits.deadline
        if task.stage and task.stage in self.stages:
            return self.stages[task.stage]
        if post := self.posts.get(task.owner):
            return Duty(partial(work, post), post.specialist.deadline or deadline)
        return Duty(unowned, deadline)
