"""Puts a team's parts together into a supervisor that is ready to work."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from headwaiter.errors import BadInput
from headwaiter.models import Gateway, Model
from headwaiter.protocol.events import Stage
from headwaiter.protocol.redaction import Redactor, secrets_in
from headwaiter.specialists.desk import Office
from headwaiter.specialists.mcp import McpServer
from headwaiter.specialists.mind import ModelMind
from headwaiter.specialists.post import Post
from headwaiter.specialists.specialist import Specialist
from headwaiter.specialists.tools import Tool
from headwaiter.storage.ids import digest
from headwaiter.supervisor.conversation import Conversations
from headwaiter.supervisor.dispatch import Duty, Work
from headwaiter.supervisor.guards import guard_input, guarded
from headwaiter.supervisor.learning.thresholds import Thresholds
from headwaiter.supervisor.loop import Supervisor
from headwaiter.supervisor.planner import ModelPlanner, Planner
from headwaiter.supervisor.review import ModelReviewer, Review
from headwaiter.supervisor.routing import Precedents, Routing, Shortcut, fixed_tasks
from headwaiter.supervisor.write_up import WriteUp

if TYPE_CHECKING:
    from headwaiter.local import LocalTier
    from headwaiter.team import Team


@asynccontextmanager
async def assemble(team: "Team") -> AsyncIterator[Supervisor]:
    models = await asyncio.to_thread(_ready_models, team)
    async with AsyncExitStack() as stack:
        deps = await stack.enter_async_context(team.lifespan()) if team.lifespan else None
        gateway = await stack.enter_async_context(Gateway())
        specialists = await _with_tools(team.specialists, stack)
        office = Office(
            deps=deps,
            gateway=gateway,
            tool_names=frozenset(tool.name for specialist in specialists for tool in specialist.ready_tools),
            limits=team.limits,
            redact=Redactor(_secrets(team, models)),
            teaches=team.shortcut,
            reviews_answers=bool(team.reviewer or team.output_guards),
            guard_output=partial(guarded, team.output_guards) if team.output_guards else None,
        )
        stack.callback(office.close)
        yield await asyncio.to_thread(_Parts(team, specialists, models).supervisor, office)


def _ready_models(team: "Team") -> dict[str, Model]:
    models = team.models()
    name_one = "which needs a model. Set model= or HEADWAITER_MODEL."
    if team.reviewer and "@reviewer" not in models:
        raise BadInput(f'Team "{team.name}" has a reviewer, {name_one}')
    for specialist in team.specialists:
        if specialist.output and not specialist.tools and specialist.name not in models:
            raise BadInput(f'Specialist "{specialist.name}" writes its output itself, {name_one}')
    for model in set(models.values()):
        model.check()
        model.warm()
        for link in model.chain:
            if team.limits.needs_prices and not link.priced:
                raise BadInput(
                    f'The price of "{link.name}" is unknown, so a dollar limit cannot be kept. '
                    f'Give it with Model("{link.name}", price=(input, output)), in dollars a million tokens.'
                )
    return models


def _secrets(team: "Team", models: dict[str, Model]) -> Iterator[str]:
    yield from secrets_in(os.environ)
    for model in models.values():
        for link in model.chain:
            yield from link.secrets
    for specialist in team.specialists:
        for source in specialist.tools:
            if isinstance(source, McpServer):
                yield from source.secrets


async def _with_tools(specialists: Sequence[Specialist], stack: AsyncExitStack) -> list[Specialist]:
    """A source that specialists share is opened once: one server's process, or one index."""
    tools: dict[int, Sequence[Tool]] = {}
    for source in (source for specialist in specialists for source in specialist.tools):
        if isinstance(source, Tool):
            tools[id(source)] = [source]
        elif id(source) not in tools:
            tools[id(source)] = await stack.enter_async_context(source.open())
    return [replace(s, tools=[tool for source in s.tools for tool in tools[id(source)]]) for s in specialists]


@dataclass
class _Parts:
    team: "Team"
    specialists: list[Specialist]
    """With their sources opened into tools."""
    models: dict[str, Model]

    def supervisor(self, office: Office) -> Supervisor:
        """Slow: it may fit a router."""
        team, version = self.team, self._version()
        posts = {specialist.name: self._post(specialist) for specialist in self.specialists}
        return Supervisor(
            office=office,
            posts=posts,
            stages={stage: Duty(work, team.limits.deadline) for stage, work in self._stages()},
            thresholds=Thresholds(team.name, version, list(posts), team.limits),
            version=version,
            waiting_reply=team.waiting_reply,
        )

    @cached_property
    def _local(self) -> "LocalTier":
        """It stands in wherever no model is named. A team that has no use for it never loads it."""
        from headwaiter.local import LocalTier

        return LocalTier(self.specialists)

    def _post(self, specialist: Specialist) -> Post:
        instructions = f"{self.team.instructions}\n\n{specialist.instructions}".strip()
        if model := self.models.get(specialist.name):
            return Post(
                specialist, ModelMind(model, specialist, self.specialists, instructions), instructions
            )
        return Post(specialist, self._local.mind, instructions)

    def _stages(self) -> Iterator[tuple[Stage, Work]]:
        team, models = self.team, self.models
        if team.input_guards:
            yield Stage.GUARD, partial(guard_input, team.input_guards)
        yield Stage.PLAN, self._routing()
        if writer := models.get("@team") or models.get("@planner"):
            yield Stage.WRITE_UP, WriteUp(writer, team.instructions)
        if team.reviewer or team.output_guards:
            reviewer = None
            if team.reviewer:
                reviewer = ModelReviewer(models["@reviewer"], team.reviewer.criteria, team.instructions)
            outputs = {specialist.name: specialist.output for specialist in self.specialists}
            yield Stage.REVIEW, Review(reviewer, team.output_guards, outputs)

    def _routing(self) -> Routing:
        team, model = self.team, self.models.get("@planner")
        planner: Planner = (
            ModelPlanner(model, self.specialists, team.instructions, team.limits.tasks)
            if model
            else Precedents(self._local, self.specialists)
        )
        return Routing(
            rules=team.rules,
            fixed=team.plan,
            shortcut=Shortcut(self.specialists) if model and team.shortcut and not team.plan else None,
            planner=planner,
            conversations=Conversations(self.models.get("@team"), team.memory),
        )

    def _version(self) -> str:
        """A hash of the prompts, tools and models."""
        team = self.team
        return digest(
            [
                team.instructions,
                team.reviewer and team.reviewer.criteria,
                team.plan and fixed_tasks(team.plan),
            ],
            [(rule.compiled.pattern, rule.reply, rule.owner) for rule in team.rules],
            [
                (s.name, s.description, s.instructions, [t.shape for t in s.ready_tools])
                for s in self.specialists
            ],
            {user: model.name for user, model in self.models.items()},
        )[:12]
