"""`Team`: the specialists and their supervisor's options, and how the parts are put together."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.models import Gateway, Model
from headwaiter.protocol.events import Stage
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.redaction import Redactor, secrets_in
from headwaiter.protocol.views import Run
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.desk import Desk, Office
from headwaiter.specialists.mcp import McpServer
from headwaiter.specialists.mind import ModelMind
from headwaiter.specialists.post import Mind, Post
from headwaiter.specialists.specialist import Specialist, repeated
from headwaiter.specialists.tools import Tool
from headwaiter.storage.ids import digest
from headwaiter.supervisor.conversation import Conversations
from headwaiter.supervisor.learning.thresholds import Thresholds
from headwaiter.supervisor.loop import Supervisor
from headwaiter.supervisor.options import Guard, Reviewer, Rule, Step
from headwaiter.supervisor.planner import ModelPlanner, Planner, problem_with_graph
from headwaiter.supervisor.review import ModelReviewer, Review, guard_input
from headwaiter.supervisor.routing import Precedents, Routing, Shortcut, fixed_tasks
from headwaiter.supervisor.write_up import WriteUp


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

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Supervisor]:
        """Start what the team needs: its lifespan, its tool sources and its models."""
        models = await asyncio.to_thread(self._ready_models)
        async with AsyncExitStack() as stack:
            secrets = secrets_in(os.environ) + [
                s for model in models.values() for m in model.chain for s in m.secrets
            ]
            sources = [source for specialist in self.specialists for source in specialist.tools]
            secrets += [s for source in sources if isinstance(source, McpServer) for s in source.secrets]
            office = Office(
                deps=await stack.enter_async_context(self.lifespan()) if self.lifespan else None,
                gateway=await stack.enter_async_context(Gateway()),
                limits=self.limits,
                redact=Redactor(secrets),
                teaches=self.shortcut,
                reviews_answers=bool(self.reviewer or self.output_guards),
            )
            specialists = await _with_tools(self.specialists, stack)
            yield await asyncio.to_thread(self._supervisor, office, specialists, models)

    def _ready_models(self) -> dict[str, Model]:
        models = self.models()
        if self.reviewer and "@reviewer" not in models:
            raise BadInput(
                f'Team "{self.name}" has a reviewer, which needs a model. Set model= or HEADWAITER_MODEL.'
            )
        for specialist in self.specialists:
            if specialist.output and not specialist.tools and specialist.name not in models:
                raise BadInput(
                    f'Specialist "{specialist.name}" writes its output itself, which needs a model. '
                    "Set model= or HEADWAITER_MODEL."
                )
        for model in set(models.values()):
            model.check()
            model.warm()
            for link in model.chain:
                if self.limits.needs_prices and not link.priced:
                    raise BadInput(
                        f'The price of "{link.name}" is unknown, so a dollar limit cannot be kept. '
                        f'Give it with Model("{link.name}", price=(input, output)), '
                        "in dollars a million tokens."
                    )
        return models

    def _supervisor(
        self, office: Office, specialists: list[Specialist], models: dict[str, Model]
    ) -> Supervisor:
        """Slow: it may fit the local router."""
        local: Any = None
        if any(name not in models for name in ("@planner", *(s.name for s in specialists))):
            from headwaiter.local import LocalTier

            local = LocalTier(specialists)
        posts = {}
        for specialist in specialists:
            instructions = f"{self.instructions}\n\n{specialist.instructions}".strip()
            model = models.get(specialist.name)
            mind: Mind = (
                ModelMind(model, specialist, specialists, instructions) if model else local.mind(specialist)
            )
            posts[specialist.name] = Post(specialist, mind, instructions)
        planner: Planner = Precedents(local, specialists)
        if planning := models.get("@planner"):
            planner = ModelPlanner(planning, specialists, self.instructions, self.limits.tasks)
        routing = Routing(
            rules=self.rules,
            fixed=self.plan,
            shortcut=Shortcut(specialists) if planning and self.shortcut and not self.plan else None,
            planner=planner,
            conversations=Conversations(models.get("@team"), self.memory),
        )
        version = self._version(specialists, models)
        return Supervisor(
            office=office,
            posts=posts,
            stages={Stage.PLAN: routing, **self._optional_stages(models)},
            thresholds=Thresholds(self.name, version, list(posts), self.limits),
            version=version,
            waiting_reply=self.waiting_reply,
        )

    def _optional_stages(self, models: dict[str, Model]) -> dict[Stage, Callable[[Desk], Awaitable[None]]]:
        stages: dict[Stage, Callable[[Desk], Awaitable[None]]] = {}
        if self.input_guards:
            stages[Stage.GUARD] = partial(guard_input, self.input_guards)
        if writer := models.get("@team") or models.get("@planner"):
            stages[Stage.WRITE_UP] = WriteUp(writer, self.instructions)
        if self.reviewer or self.output_guards:
            reviewer = None
            if self.reviewer:
                reviewer = ModelReviewer(models["@reviewer"], self.reviewer.criteria, self.instructions)
            stages[Stage.REVIEW] = Review(reviewer, self.output_guards)
        return stages

    def _version(self, specialists: list[Specialist], models: dict[str, Model]) -> str:
        """A hash of the prompts, tools and models."""
        return digest(
            [
                self.instructions,
                self.reviewer and self.reviewer.criteria,
                self.plan and fixed_tasks(self.plan),
            ],
            [(rule.compiled.pattern, rule.reply, rule.owner) for rule in self.rules],
            [(s.name, s.description, s.instructions, [t.shape for t in s.ready_tools]) for s in specialists],
            {user: model.name for user, model in models.items()},
        )[:12]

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


async def _with_tools(specialists: Sequence[Specialist], stack: AsyncExitStack) -> list[Specialist]:
    """A source that specialists share is opened once: one server's process, or one index."""
    tools: dict[int, Sequence[Tool]] = {}
    for source in (source for specialist in specialists for source in specialist.tools):
        if isinstance(source, Tool):
            tools[id(source)] = [source]
        elif id(source) not in tools:
            tools[id(source)] = await stack.enter_async_context(source.open())
    return [replace(s, tools=[tool for source in s.tools for tool in tools[id(source)]]) for s in specialists]
