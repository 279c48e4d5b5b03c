"""`doctor`: what is wrong with a team, its database or its models, and how to fix it."""

import asyncio
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from typing import Literal

import click
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import Exit, db_option, json_option
from headwaiter.cli.screen import console, count, line, result
from headwaiter.cli.teams import NO_MODEL, describe, load_team, out_of_date
from headwaiter.errors import HeadwaiterError, Unavailable
from headwaiter.models import Model
from headwaiter.models.probe import probe
from headwaiter.runtime.records import Records
from headwaiter.specialists.knowledge import SearchTool
from headwaiter.specialists.specialist import Specialist
from headwaiter.storage.connect import locate
from headwaiter.storage.database import Sql
from headwaiter.storage.runs import Scope
from headwaiter.supervisor.loop import Supervisor
from headwaiter.team import Team
from headwaiter.testing import ScriptedModel

#: The cosine from which two names, each with its description, say the same thing.
ALIKE = 0.7
_MARKS = {"ok": ("✓", "green"), "advice": ("!", "yellow"), "problem": ("✗", "red")}


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    level: Literal["ok", "advice", "problem"]
    what: str
    fix: str = ""


@click.command("doctor")
@click.argument("team_name", metavar="[TEAM]", required=False)
@db_option
@json_option
def command(team_name: str | None, db: str | None, as_json: bool) -> None:
    """Check a team, its database and its models, and say how to fix what is wrong.

    Each model gets a few short calls. With no TEAM it checks the one that HEADWAITER_MODEL names. It exits
    1 if it finds a problem; advice alone does not count.

    \b
    Example:
      headwaiter doctor support.py:team
    """
    team = load_team(team_name) if team_name else None
    with console(stderr=True).status("Checking"):
        checks = run_command(_examine(team, db))
    result(as_json, checks, _shown(checks))
    sys.exit(Exit.FAILED if any(check.level == "problem" for check in checks) else Exit.DONE)


async def _examine(team: Team | None, db: str | None) -> list[Check]:
    if team is None:
        named = os.environ.get("HEADWAITER_MODEL")
        return [await _database(db), *await _models([Model.of(named)] if named else [])]
    start, supervisor = await _start(team)
    specialists = [post.specialist for post in supervisor.posts.values()] if supervisor else team.specialists
    checks = [
        start,
        *await asyncio.to_thread(_descriptions, team, specialists),
        database := await _database(db),
    ]
    if supervisor and database.level == "ok":
        async with Records(db) as records:
            stale = await out_of_date(records, supervisor, Scope(team=team.name))
        fix = "Decide as usual, or keep the old tool beside the new one until none is left."
        checks += [Check(database.subject, "advice", what, fix) for what in stale]
    return checks + await _models(list(team.models().values()))


async def _start(team: Team) -> tuple[Check, Supervisor | None]:
    subject = f"Team {team.name}"
    try:
        async with team.open() as supervisor:
            posts = supervisor.posts.values()
    except HeadwaiterError as error:
        return Check(subject, "problem", "It does not start.", str(error)), None
    except Exception as error:  # noqa: BLE001 - the team's lifespan is the user's own code
        return Check(
            subject, "problem", f"It does not start. {describe(error)}", "Mend its lifespan or tools."
        ), None
    tools = {tool for post in posts for tool in post.tools.values()}
    return Check(
        subject, "ok", f"It starts: {count(len(posts), 'specialist')}, {count(len(tools), 'tool')}."
    ), supervisor


def _descriptions(team: Team, specialists: Sequence[Specialist]) -> list[Check]:
    subject = f"Team {team.name}"
    try:
        doubts = dict(_doubts(specialists, modelled=list(team.models())))
    except Unavailable as error:
        doubts = {"Its descriptions could not be compared.": str(error)}
    fine = Check(subject, "ok", "Its specialists and tools are described, and no two alike.")
    return [Check(subject, "advice", what, fix) for what, fix in doubts.items()] or [fine]


def _doubts(specialists: Sequence[Specialist], modelled: list[str]) -> Iterator[tuple[str, str]]:
    for specialist in specialists:
        for tool in specialist.ready_tools:
            if not tool.description.strip():
                yield f"{tool.name} has no description.", "Give it a docstring that says when to use it."
            elif specialist.name not in modelled and not (
                tool.examples or tool.needs_model or isinstance(tool, SearchTool)
            ):
                yield (
                    f"{tool.name} has no examples, so with no language model few requests will reach it.",
                    "Give it examples=[...]: three or more requests, as users put them.",
                )
    for specialist in specialists:
        for pair in _alike({tool.name: tool.description for tool in specialist.ready_tools}):
            yield (
                f"A model may confuse the tools {pair}: their descriptions say much the same.",
                "Say in each when to use it and not the other, or merge them.",
            )
    for pair in _alike({specialist.name: specialist.description for specialist in specialists}):
        yield (
            f"The planner may confuse the specialists {pair}: their descriptions say much the same.",
            "Say in each what it alone handles.",
        )


def _alike(descriptions: dict[str, str]) -> Iterator[str]:
    described = {name: words for name, words in descriptions.items() if words.strip()}
    if len(described) < 2:
        return
    from headwaiter.text.embedder import load_embedder

    embedder = load_embedder()
    texts = [f"{name.replace('_', ' ')}: {words}" for name, words in described.items()]
    vectors = dict(zip(described, embedder.embed(texts), strict=True))
    for first, second in combinations(described, 2):
        # One that names the other has told them apart. Text that the model cannot read all looks alike to it.
        told_apart = _names(described[first], second) or _names(described[second], first)
        likeness = vectors[first] @ vectors[second] * embedder.reads(described[first] + described[second])
        if described[first] == described[second] or (likeness >= ALIKE and not told_apart):
            yield f"{first} and {second}"


def _names(description: str, name: str) -> bool:
    """A name that is an ordinary word counts only in backticks or after "use"."""
    return (
        name in description
        if "_" in name
        else f"`{name}`" in description or f"use {name}" in description.lower()
    )


async def _database(db: str | None) -> Check:
    place = locate(db)
    subject = "Database" if "://" in place else f"Database {place}"  # A URL may hold a password.

    async def nothing(sql: Sql) -> None:
        """An empty transaction still takes the lock for writing."""

    try:
        async with Records(db) as records:
            await records.database.write(nothing)
            waiting = len(await records.inbox())
    except HeadwaiterError as error:
        return Check(subject, "problem", "It cannot be used.", str(error))
    return Check(subject, "ok", f"It can be read and written. Its inbox holds {count(waiting, 'item')}.")


async def _models(models: list[Model]) -> list[Check]:
    if not models:
        what, _, fix = NO_MODEL.partition(". ")
        return [Check("Models", "advice", f"{what}.", fix)]
    links = dict.fromkeys(link for model in models for link in model.chain)
    return [check for checks in await asyncio.gather(*map(_model, links)) for check in checks]


async def _model(model: Model) -> list[Check]:
    subject = f"Model {model.name}"
    if isinstance(model, ScriptedModel):
        what = "It is scripted, so it says only what it was told to, and was not tried."
        return [Check(subject, "advice", what, "Check again with the real model before you serve the team.")]
    findings = await probe(model)
    checks = [Check(subject, "ok" if each.ok else "problem", each.what, each.fix) for each in findings]
    # The last finding is about its price, which a model can work without.
    if len(checks) > 1 and not findings[-1].ok:
        checks[-1] = replace(checks[-1], level="advice")
    return checks


def _shown(checks: list[Check]) -> Iterator[RenderableType]:
    for subject, group in groupby(checks, lambda check: check.subject):
        rows = Table.grid(padding=(0, 1))
        rows.add_column(no_wrap=True)
        rows.add_column(overflow="fold")
        for check in group:
            mark, style = _MARKS[check.level]
            rows.add_row(Text(f"  {mark}", style), line(check.what))
            if check.fix:
                rows.add_row("", Text.assemble(("Fix: ", "bold"), line(check.fix)))
        yield from (Text(line(subject), "bold"), rows)
