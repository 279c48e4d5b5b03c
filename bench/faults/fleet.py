"""A set-up as real processes: servers, workers, PostgreSQL and Temporal, and the wires between them."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench.faults.wires import Wire, Wires
from bench.peers.systems import ROOT, variables
from tests.services import PATIENCE, Postgres, Temporal, free_port

SETUPS = ("sqlite", "postgres", "temporal")


class Process:
    """A command that is started again whenever it ends, as a service manager would."""

    def __init__(self, arguments: list[str], env: dict[str, str], log: Path) -> None:
        self.role, self.log = arguments[0], log
        self.ready = asyncio.Event()
        self.ready_at = 0.0
        self.frozen = False
        self._command, self._env = [sys.executable, "-m", "headwaiter", *arguments], variables() | env

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Process"]:
        task = asyncio.create_task(self._keep_running())
        try:
            yield self
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _keep_running(self) -> None:
        with self.log.open("ab", buffering=0) as log:
            while True:
                self._child = await asyncio.create_subprocess_exec(
                    *self._command, cwd=ROOT, env=self._env, stdout=asyncio.subprocess.PIPE, stderr=log
                )
                try:
                    while await self._child.stdout.readline():
                        self.ready.set()
                        self.ready_at = time.monotonic()
                    await self._child.wait()
                finally:
                    self.signal(signal.SIGKILL)
                    await self._child.wait()
                await asyncio.sleep(0.1)

    @property
    def pid(self) -> int:
        return self._child.pid

    def signal(self, number: signal.Signals) -> None:
        self.frozen = number == signal.SIGSTOP
        if number in (signal.SIGKILL, signal.SIGTERM):
            self.ready.clear()
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    @property
    def is_well(self) -> bool:
        return self.ready.is_set() and not self.frozen


@dataclass
class Fleet:
    db: str = ""
    """With no proxy in the way."""
    processes: list[Process] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    services: dict[str, Postgres | Temporal] = field(default_factory=dict)
    wires: dict[str, list[Wire]] = field(default_factory=dict)

    def having(self, role: str) -> list[Process]:
        return [process for process in self.processes if process.role == role]


@asynccontextmanager
async def fleet(
    setup: str,
    team: str,
    env: dict[str, str],
    folder: Path,
    *,
    servers: int = 2,
    workers: int = 2,
    concurrency: int = 200,
    faulty: bool = True,
) -> AsyncIterator[Fleet]:
    """In a `faulty` one, every connection goes through a proxy, and PostgreSQL does not wait for the disk."""
    made = Fleet(db=str(folder / "headwaiter.db"))
    async with AsyncExitStack() as stack:
        wires = stack.enter_context(Wires()) if faulty else None

        def wire(name: str, port: int) -> int:
            if not wires:
                return port
            made.wires.setdefault(name, []).append(wires.to(port))
            return made.wires[name][-1].port()

        async def start(role: str, *options: str) -> None:
            db, options = made.db, (*options, f"--concurrency={concurrency}")
            if postgres := made.services.get("postgres"):
                db = postgres.url(port=wire("postgres", postgres.port))
            if temporal := made.services.get("temporal"):
                options += (f"--temporal=127.0.0.1:{wire('temporal', temporal.port)}",)
            options += ("--log-level=warning",) if faulty else ()
            log = folder / f"{role}-{len(made.processes)}.log"
            process = Process([role, team, f"--db={db}", *options], env, log)
            made.processes.append(await stack.enter_async_context(process.running()))

        if setup != "sqlite":
            postgres = await asyncio.to_thread(Postgres, durable=not faulty)
            made.services["postgres"], made.db = await _enter(stack, postgres), postgres.url()
        if setup == "temporal":
            made.services["temporal"] = await _enter(stack, Temporal())
            for _ in range(workers):
                await start("worker")
        for port in (free_port() for _ in range(servers)):
            await start("serve", f"--port={port}", "--rate=100000")
            made.urls.append(f"http://127.0.0.1:{wire('clients', port)}")
        await _until_ready(made.processes)
        yield made


async def _enter(stack: AsyncExitStack, service: AbstractContextManager):
    stack.push_async_callback(asyncio.to_thread, service.__exit__)
    return await asyncio.to_thread(service.__enter__)


async def _until_ready(processes: list[Process]) -> None:
    for process in processes:
        try:
            await asyncio.wait_for(process.ready.wait(), PATIENCE)
        except TimeoutError:
            raise RuntimeError(f"{process.role} did not start:\n{process.log.read_text()[-2000:]}") from None
