"""Offers Temporal whatever the database says can go on. So a lost offer, or a lost Temporal, loses no run."""

import asyncio
import logging
import time

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from headwaiter.errors import BadInput, Unavailable
from headwaiter.runtime.runtime import Runtime
from headwaiter.runtime.temporal.worker import SILENCE, Placement, task_queue
from headwaiter.storage.claims import MOST_SUSPICION, SUSPECT
from headwaiter.storage.database import Sql

log = logging.getLogger("headwaiter")

Offer = tuple[str, int]
"""A run's id and epoch."""
AHEAD = 256
"""Of each tenant's queue, how many runs are with Temporal. The rest keep their order in the database."""
_TICK_SECONDS = 0.05
_AGAIN_SECONDS = 30
_AT_ONCE = 16


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from the SDK's own variables and configuration file."""
    try:
        settings = await asyncio.to_thread(ClientConfig.load_client_connect_config)
        settings["target_host"] = address
        async with asyncio.timeout(15):
            client = await Client.connect(**settings)
    except ValueError as error:
        raise BadInput(f"Temporal's settings cannot be used: {error}. Give --temporal HOST:PORT.") from None
    except (RuntimeError, OSError) as error:
        cause = " ".join(str(error).split())[:200] or "it does not answer"
        raise Unavailable(
            f"Temporal at {address} cannot be reached. Check --temporal and TEMPORAL_*. ({cause})"
        ) from None
    try:
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except RPCError as error:
        raise BadInput(f"Temporal refused: {error} Check TEMPORAL_NAMESPACE and TEMPORAL_API_KEY.") from None
    return client


class Relay:
    def __init__(self, runtime: Runtime, client: Client) -> None:
        self._runtime, self._client = runtime, client
        self._offered: dict[Offer, float] = {}

    async def keep_relaying(self) -> None:
        failing = False
        while True:
            try:
                await self._relay()
                failing = False
            except* (RPCError, Unavailable) as trouble:
                if not failing:
                    log.error("Runs stay queued until they can be relayed: %s", trouble.exceptions[0])
                failing = True
            await asyncio.sleep(1 if failing else _TICK_SECONDS)

    async def _relay(self) -> None:
        in_line, long_ago = (
            await self._runtime.database.read(self._in_line),
            time.monotonic() - _AGAIN_SECONDS,
        )
        self._offered = {offer: at for offer in in_line if (at := self._offered.get(offer)) and at > long_ago}
        due = [offer for offer in in_line if offer not in self._offered]
        for start in range(0, len(due), _AT_ONCE):
            async with asyncio.TaskGroup() as group:
                for offer in due[start : start + _AT_ONCE]:
                    group.create_task(self._offer(*offer))

    async def _in_line(self, sql: Sql) -> list[Offer]:
        team, found = self._runtime.team.name, []
        for line in await sql("tenants_in_line", team=team):
            # Suspects wait for each other on the workers, so too many of them would leave no room.
            for crashes, limit in ((SUSPECT - 1, AHEAD), (2**30, MOST_SUSPICION)):
                found += await sql(
                    "next_in_line", team=team, tenant=line["tenant"], crashes=crashes, limit=limit
                )
        return list(dict.fromkeys((row["id"], row["epoch"]) for row in found))

    async def _offer(self, run_id: str, epoch: int) -> None:
        await self._client.start_workflow(
            Placement.run,
            args=[run_id, epoch],
            id=f"{run_id}-{epoch}",
            task_queue=task_queue(self._runtime),
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,  # Another server has offered it.
            task_timeout=SILENCE,
            rpc_timeout=4 * SILENCE,
        )
        self._offered[run_id, epoch] = time.monotonic()
