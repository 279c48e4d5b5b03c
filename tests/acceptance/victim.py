"""Processes to kill. For each input line, `[DB, LEDGER, MOMENT, OPTION...]`, one starts or resumes a run.

Each is a fork of this process, which saves importing everything again. Its exit status ends its output.
"""

import asyncio
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from headwaiter import Limits, Runtime, ToolContext, tool
from headwaiter.runtime.blocking import run_to_end
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import forever, solo


def fork_for_each_line():
    """Returns only in a child, with its line."""
    for name in ("uvloop", "asyncpg"):
        import_module(name)
    for line in sys.stdin:
        if not (child := os.fork()):
            signal.alarm(120)
            return json.loads(line)
        print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


db, ledger, moment, *options = fork_for_each_line()


def die_if(now):
    if now == moment:
        os.kill(os.getpid(), signal.SIGKILL)


@tool(approval=False, idempotent="idempotent" in options)
def pay(ctx: ToolContext) -> str:
    die_if("before the payment")
    with Path(ledger).open("a") as file:
        print(ctx.idempotency_key, file=file)
    die_if("after the payment")
    return "Paid"


@tool(read_only=True)
def block() -> None:
    threading.Event().wait()


@tool(read_only=True)
async def refuse_to_stop() -> None:
    while True:
        with suppress(asyncio.CancelledError):
            await forever()


def script(asked):
    if "innocent" in asked.text:
        return finish("Fine.")
    if moment in ("block", "refuse_to_stop"):
        return call(moment)
    die_if(("before the write", "after the write")[asked.step])
    return (call("pay"), finish("Paid."))[asked.step]


async def main():
    limits = Limits(deadline=0.5 if moment in ("block", "refuse_to_stop") else 60)
    async with Runtime(solo(ScriptedModel(script), pay, block, refuse_to_stop, limits=limits), db) as runtime:
        if not await runtime.runs():
            goals = ["Pay", "innocent"] if "crowd" in options else ["Pay"]
            await asyncio.gather(*map(runtime.start, goals))
            die_if("once accepted")
        for run in reversed(await runtime.runs()):
            run = await runtime.wait(run.id)
            print(run.status, *[item.kind for item in run.inbox])


run_to_end(main())
