"""Random replies, failures, decisions, messages and crashes, in any order, break no promise.

The choices are seeded, but their timing is not: every order of events must pass. RANDOM_WALKS sets
how many walks are taken.
"""

import asyncio
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from headwaiter import Escalate, Limits, Reviewer, Runtime, Specialist, Step, Team, ToolError, tool
from headwaiter.errors import Conflict
from headwaiter.journal.journal import Superseded
from headwaiter.protocol.fold import fold
from headwaiter.protocol.state import ENDED, TaskStatus
from headwaiter.runtime.records import Records
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task

WALKS = int(os.environ.get("RANDOM_WALKS", "3"))
DEADLINE = 0.3
WORDS = ["Refund it", "yes", "yes", "no", "darn", "Also this", "Let me talk to a person"]


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["x", "y", "z"][: self.pick(1, 3, 3)]
        self.written = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def one_in(self, n):
        return not self.random.randrange(n)

    async def dawdle(self):
        await asyncio.sleep(1.2 * DEADLINE if self.one_in(20) else self.pick(0, 0, 0.003, 0.03))

    def tool(self, name, **options):
        async def act(ctx, n: int):
            await self.dawdle()
            if self.one_in(6):
                raise self.pick(
                    Escalate("Help."), *(ToolError("No.", kind=k) for k in ("fix", "retry", "fatal"))
                )
            self.written.append((name, ctx.idempotency_key, n))
            if self.one_in(4):
                raise ConnectionError
            return {"n": n}

        return tool(act, name=name, description=name, **options)

    def guard(self, text, ctx):
        if "darn" in text:
            raise Escalate("It swears.")
        return text

    def plan(self):
        if self.one_in(6):
            return plan(decision=self.pick("reply", "ask_human"), text=self.pick("Which?", "Hello."))
        ids = self.random.sample("abcd", self.pick(1, 2, 3))
        return plan(
            *(
                task(
                    id,
                    self.pick(*self.names),
                    self.pick("Do", "Check"),
                    [i for i in ids[:n] if self.one_in(2)],
                )
                for n, id in enumerate(ids)
            )
        )

    def step(self, tools):
        if self.one_in(2):
            return calls(call(self.pick(*tools), n=self.pick(1, 2, 3)) for _ in range(self.pick(1, 2, 3)))
        return finish(
            self.pick("Fine.", "Fine.", "Oh darn."),
            self.pick("done", "done", "done", "not_mine", "need_input", "cannot"),
            self.pick(0.9, 0.9, 0.2),
            suggest=self.pick(None, *self.names),
        )

    async def reply(self, asked):
        await self.dawdle()
        if self.one_in(20):
            return self.pick(fail(400), fail(500), "Just text.")
        if asked.kind == "specialist":
            return self.step([name for name in asked.tools if name != "finish"])
        replies = {"plan": self.plan(), "review": {"passed": self.one_in(2), "problems": ["Thin."]}}
        return replies.get(asked.kind, "Written up.")

    def team(self):
        tools = [
            self.tool("read", read_only=True),
            self.tool("free", approval=False, resource="{n}"),
            self.tool("keyed", approval=False, idempotent=True),
            self.tool("reviewed", resource="{n}"),
            self.tool("confirmed", approver="user", resource="{n}"),
        ]
        return Team(
            "walk",
            [Specialist(name, name, tools) for name in self.names],
            ScriptedModel(self.reply, max_output_tokens=200),
            limits=Limits(deadline=DEADLINE, steps=6, tokens=self.pick(None, None, 6000)),
            plan=[Step("a", "x"), Step("b", self.names[-1], ["a"])] if self.one_in(5) else None,
            reviewer=self.pick(None, Reviewer("Sources.")),
            input_guards=self.pick([], [self.guard]),
            output_guards=self.pick([], [self.guard]),
        )

    async def decide(self, runtime, item):
        action = "cancel" if self.one_in(30) else self.pick(*item.actions[:-1])
        await runtime.resolve(item.id, action, text="So be it.", owner=self.pick(*self.names))

    async def meddle(self, runtime, runs, thread):
        if not runs or (run := await runtime.get(runs[-1])).status in ENDED:
            runs.append((await runtime.start(self.pick(*WORDS), thread=thread)).id)
        elif self.one_in(80):
            await runtime.cancel(run.id)
        elif self.one_in(20):
            await runtime.send(run.id, self.pick(*WORDS))
        elif run.inbox:
            await self.decide(runtime, self.pick(*run.inbox))

    async def visit(self, runtime, runs, thread):
        for _ in range(40):
            with suppress(Conflict):
                await self.meddle(runtime, runs, thread)
            await asyncio.sleep(self.pick(0, 0.002, 0.01, 0.03))


def check_end(state):
    assert state.status != "failed", state.finished.error
    if state.status == "waiting":
        assert state.items, "it waits for nobody"
    if state.status == "done":
        assert state.finished.answer and (state.finished.needs_input or not state.having(TaskStatus.PENDING))


def check_writes(world, events):
    """Each write that really happened was started as such, approved if it must be, and not made twice."""
    items = {event.item.id: event.item for event in events if event.type == "inbox.opened"}
    decided = Counter(
        (items[event.item_id].call_id, items[event.item_id].approver, event.action)
        for event in events
        if event.type == "inbox.resolved"
    )
    started = {(e.tool, e.call_id, e.arguments["n"]) for e in events if e.type == "tool.started"}
    for (name, key, n), times in Counter(world.written).items():
        run_id, _, call_id = key.rpartition("-")
        if run_id == events[0].run_id and name != "read":
            assert (name, call_id, n) in started
            assert name == "keyed" or times <= 1 + decided[call_id, "reviewer", "retry"]
            assert name != "reviewed" or decided[call_id, "reviewer", "approve"]
            assert name != "confirmed" or decided[call_id, "user", "approve"]


@pytest.mark.parametrize("seed", range(WALKS))
async def test_a_random_walk_breaks_no_promise(seed, no_backoff):
    world = World(seed)
    team, visitors = world.team(), [([], world.pick(None, f"thread {n}")) for n in range(6)]
    for _ in range(3):
        async with Runtime(team) as runtime:
            await asyncio.gather(*(world.visit(runtime, *visitor) for visitor in visitors))
            if world.one_in(2):  # As in a crash, what is not yet on disk is lost.
                for feed in runtime.feeds.live.values():
                    feed.journal.abandon(Superseded())

    run_ids = {id for runs, _ in visitors for id in runs}
    async with Runtime(team) as runtime:
        for run_id in run_ids:
            assert (await runtime.wait(run_id, timeout=60)).status in (*ENDED, "waiting")
    async with Records() as records:
        for run_id in run_ids:
            events = await records.history(run_id)
            check_end(fold(events))
            check_writes(world, events)
