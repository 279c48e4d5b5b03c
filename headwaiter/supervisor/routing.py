"""The cheapest route that is sure enough wins: a rule, then one specialist, and only then a plan."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from headwaiter.protocol.events import PlanMade, Planned, Route
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import WHOLE_GOAL
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.specialist import Specialist
from headwaiter.supervisor.conversation import Conversations, carry_on
from headwaiter.supervisor.learning.lessons import Routers, fit_router
from headwaiter.supervisor.options import Rule, Step
from headwaiter.supervisor.planner import Planner, begun, new_tasks
from headwaiter.text.requests import is_one_request

_PERSON = (
    r"(?:(?:a|an|the|your|some) )?(?:(?:real|live|actual|human) )?"
    r"(?:human|person|agent|representative|operator|manager|supervisor|someone|somebody)\b(?!['-]| resources)"
)
_LEAD = (
    r"(?:^|[.!?,]\s*|\b(?:(?:can|could|may) (?:i|you)|let me|please|just"
    r"|(?:i|i'd|would|really|just) (?:want|need|like|demand) to) )"
)
_VERB = r"(?:(?:speak|talk|chat) (?:to|with)|(?:connect|transfer|put) me (?:through )?(?:to|with))"
_WANTS_A_PERSON = re.compile(
    rf"{_LEAD}{_VERB} {_PERSON}"
    rf"|{_LEAD}get me {_PERSON}\s*(?:$|[.!?,]|(?:agent|being|now|right|please|who|that|to|on|or)\b)"
    r"|\bi (?:want|need) an? (?:real |live )?(?:human|person|representative)(?: agent| being)?"
    r"\s*(?:$|[.!,]|now|please)"
    rf"|^\W*{_PERSON}(?:,? please)?\W*$|转人工|人工客服",
    re.IGNORECASE,
)


class Shortcut:
    """Finds the one specialist that a goal clearly belongs to."""

    def __init__(self, specialists: Sequence[Specialist]) -> None:
        """Slow: it may fit a router to the specialists' examples."""
        self.only = specialists[0].name if len(specialists) == 1 else None
        self._router = None if self.only else fit_router(specialists)
        self._routers = Routers(specialists)

    async def owner(self, desk: Desk, goal: str) -> str | None:
        # Lessons only add to a router that was fitted at the start, so no run waits for a download.
        if not self._router or not is_one_request(goal):
            return self.only
        router = (await self._routers.of(desk.journal)).router or self._router
        match = await asyncio.to_thread(router.match, goal)
        return match.owner if match else None


class Precedents:
    """With no language model, a goal that no tool clearly serves goes where a reviewer sent its like."""

    def __init__(self, planner: Planner, specialists: Sequence[Specialist]) -> None:
        self._planner, self._routers = planner, Routers(specialists, examples_needed=0)

    async def plan(self, desk: Desk) -> PlanMade:
        try:
            return await self._planner.plan(desk)
        except Halt:
            goal = desk.state.heard[-1]
            if len(desk.state.heard) == 1 and is_one_request(goal):
                taught = await self._routers.of(desk.journal)
                if owner := await asyncio.to_thread(taught.precedent, goal):
                    return _to_one(desk, "shortcut", owner)
            raise


@dataclass(slots=True, kw_only=True)
class Routing:
    rules: Sequence[Rule]
    fixed: Sequence[Step] | None
    shortcut: Shortcut | None
    planner: Planner
    conversations: Conversations

    async def __call__(self, desk: Desk) -> None:
        desk.journal.record(await self._route(desk))

    async def _route(self, desk: Desk) -> PlanMade:
        state, goal = desk.state, desk.state.heard[-1]
        is_first = state.route is None and len(state.heard) == 1
        # The middle of a long goal is pasted material, not the user's request.
        if _WANTS_A_PERSON.search(goal if len(goal) < 4000 else f"{goal[:2000]} {goal[-2000:]}"):
            raise Halt(Kind.REQUESTED, f'The user asks for a person: "{clip(goal, 300)}"')
        rule = next((rule for rule in self.rules if is_first and rule.compiled.search(goal)), None)
        if rule and rule.reply is not None:
            return PlanMade(task_id=desk.task.id, route="rule", reply=rule.reply)

        await self.conversations.catch_up(desk)
        # A person may have given the goal an owner, with no route.
        if state.route is None and not state.work and (tasks := await carry_on(desk)):
            return PlanMade(task_id=desk.task.id, route="thread", tasks=tasks)
        if rule and rule.owner:
            return _to_one(desk, "rule", rule.owner)
        if self.fixed:
            return PlanMade(task_id=desk.task.id, route="fixed", tasks=_fixed(desk, self.fixed))
        if (
            self.shortcut
            and (is_first or self.shortcut.only)
            and (owner := await self.shortcut.owner(desk, goal))
        ):
            return _to_one(desk, "shortcut", owner)
        return await self.planner.plan(desk)


def _to_one(desk: Desk, route: Route, owner: str) -> PlanMade:
    after = [task.id for task in begun(desk.state)]
    instruction = "Deal with what the user added, and answer for the whole goal." if after else WHOLE_GOAL
    task = Planned(desk.state.free_id(f"t{len(after) + 1}"), owner, instruction, after)
    return PlanMade(task_id=desk.task.id, route=route, tasks=[task])


def fixed_tasks(steps: Sequence[Step]) -> list[Planned]:
    default = 'Do your part, "{}", of what the user asks.'
    return [Planned(s.id, s.owner, s.instruction or default.format(s.id), list(s.after)) for s in steps]


def _fixed(desk: Desk, steps: Sequence[Step]) -> list[Planned]:
    """If the user adds something after the last step has begun, that step is done once more."""
    tasks = fixed_tasks(steps)
    again = Planned(f"{tasks[-1].id}.{desk.state.seq}", tasks[-1].owner, tasks[-1].instruction)
    again.after = [task.id for task in begun(desk.state)]
    return new_tasks(desk.state, [task for task in tasks if task.id not in again.after]) or [again]
