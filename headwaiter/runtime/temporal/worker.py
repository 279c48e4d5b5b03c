"""The workflow and its one activity. A run's id and epoch are all that Temporal is ever told."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from headwaiter.errors import Unavailable
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.invoke import log_fault
from headwaiter.storage.claims import MOST_SUSPICION, suspicion

SILENCE = timedelta(seconds=5)
"""How long a worker may keep a task with no sign of life. Well under a lease, so it adds nothing to one."""


def task_queue(runtime: Runtime) -> str:
    return f"headwaiter-{runtime.team.name}"


@workflow.defn(name="headwaiter.run")
class Placement:
    """One claim of one run. If the run has more to do later, that is another epoch and another workflow."""

    @workflow.run
    async def run(self, run_id: str, epoch: int) -> None:
        await workflow.execute_activity(
            "headwaiter.advance",
            args=[run_id, epoch],
            start_to_close_timeout=timedelta(days=365),  # The run's own deadlines are the limit.
            heartbeat_timeout=SILENCE,
            retry_policy=RetryPolicy(timedelta(seconds=0.2), maximum_interval=SILENCE),
        )


class Activities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tolerance = MOST_SUSPICION

    @activity.defn(name="headwaiter.advance")
    async def advance(self, run_id: str, epoch: int) -> None:
        """If it is cancelled, as when Temporal restarts, the run goes on: the lease says who holds it."""
        beating = asyncio.create_task(_beat())
        try:
            await self._advance(run_id, epoch)
            return
        except (Unavailable, asyncio.CancelledError):
            pass
        except Exception as error:  # noqa: BLE001 - logged here, since its text must stay out of the history
            log_fault("Claiming a run", error, run_id)
        finally:
            beating.cancel()
        raise ApplicationError(
            "The worker could not see this through.", category=ApplicationErrorCategory.BENIGN
        )

    async def _advance(self, run_id: str, epoch: int) -> None:
        runtime = self._runtime
        offered = {"id": run_id, "team": runtime.team.name, "epoch": epoch}
        # A claim passes over a run whose row is locked, as it is while a signal is stored.
        while rows := await runtime.database.read(lambda sql: sql("still_in_line", **offered)):
            async with self._tolerating(suspicion(rows[0]["crashes"])):
                await runtime.advance(run_id)
            await asyncio.sleep(0.01)

    @asynccontextmanager
    async def _tolerating(self, share: int) -> AsyncIterator[None]:
        while share > self._tolerance:
            await asyncio.sleep(0.1)
        self._tolerance -= share
        try:
            yield
        finally:
            self._tolerance += share


async def _beat() -> None:
    while True:
        await asyncio.sleep(1)
        activity.heartbeat()


def make_worker(runtime: Runtime, client: Client, concurrency: int) -> Worker:
    return Worker(
        client,
        task_queue=task_queue(runtime),
        workflows=[Placement],
        activities=[Activities(runtime).advance],
        max_concurrent_activities=concurrency,
        max_heartbeat_throttle_interval=SILENCE / 3,
        # The workflow is one call, so the sandbox has nothing to guard, and a cache would only tie it to a
        # worker that may die.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,
        # A busy worker that took the usual hundred would let them time out in hand, and be given them again.
        max_concurrent_workflow_tasks=4,
        # Each poll that a frozen worker left open swallows a task for SILENCE.
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
    )
