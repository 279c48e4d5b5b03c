"""`Team`: the specialists and their supervisor's options. `assembly.py` puts them to work."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.models import Model
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.views import Run
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.specialist import Specialist, repeated
from headwaiter.supervisor.guards import Guard
from headwaiter.supervisor.loop import Supervisor
from headwaiter.supervisor.options import Reviewer, Rule, Step
from headwaiter.supervisor.planner import problem_with_graph
from headwaiter.supervisor.routing import fixed_tasks
from headwaiter.team.assembly import assemble


@dataclass(eq=False)
class Team:
    name: str
    specialists: Sequence[Specialist]
    model: str | Model | None = None
    _: KW_ONLY
    instructions: str = ""
    limits: Limits = field(default_factory=Limits)
    shortcut: bool = True
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    planner_model: str | Model | None = None
    rules: Sequence[Rule] = ()
    plan: Sequence[Step] | None = None
    reviewer: Reviewer | None = None
    input_guards: Sequence[Guard] = ()
    output_guards: Sequence[Guard] = ()
    memory: bool = False
    notify: Sequence[Callable[..., Any]] = ()
    alarms: Sequence[Callable[..., Any]] = ()
    waiting_reply: str = "A colleague is looking at this and will get back to you."

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BadInput(f'Team "{self.name}" {problem}')

    async def run(self, goal: str, *, db: str | os.PathLike[str] | None = None, **options: Any) -> Run:
        """Run one goal until it has ended or only waits for a person. For many, keep a `Runtime` open."""
        async with Runtime(self, db, recover=False) as runtime:
            return await runtime.run(goal, **options)

    def run_sync(self, goal: str, **options: Any) -> Run:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # A notebook already has a loop in this thread.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(run_to_end, self.run(goal, **options)).result()
        return run_to_end(self.run(goal, **options))

    def models(self) -> dict[str, Model]:
        """By who uses them: each specialist's name, "@team", "@planner" and "@reviewer"."""
        default = self.model or os.environ.get("HEADWAITER_MODEL")
        named = {"@team": default, "@planner": self.planner_model or default}
        named |= {specialist.name: specialist.model or default for specialist in self.specialists}
        if self.reviewer:
            named["@reviewer"] = self.reviewer.model or default
        # One object for each name, so that they share its limits and its breaker.
        models = {given: Model.of(given) for given in named.values() if given}
        return {user: models[given] for user, given in named.items() if given}

    def open(self) -> AbstractAsyncContextManager[Supervisor]:
        """Start what the team needs: its lifespan, its tool sources and its models."""
        return assemble(self)

    def _problem(self) -> str | None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            return "needs a name."
        listed = isinstance(self.specialists, list | tuple) and self.specialists
        if not listed or not all(isinstance(specialist, Specialist) for specialist in self.specialists):
            return "needs a list of at least one Specialist."
        names = [specialist.name for specialist in self.specialists]
        if twice := repeated(names):
            return f'has two specialists named "{twice}". Rename one.'
        for rule in self.rules:
            if rule.owner and rule.owner not in names:
                return f'has a rule for "{rule.owner}", but its specialists are: {", ".join(names)}.'
        if self.plan and (problem := problem_with_graph(fixed_tasks(self.plan), names)):
            return f"has an invalid plan. {problem}"
        if self.plan and len(self.plan) > self.limits.tasks:
            return f"has a plan of {len(self.plan)} steps, but Limits.tasks is {self.limits.tasks}. Raise it."
        return None
