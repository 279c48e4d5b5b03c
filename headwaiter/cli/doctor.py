import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Literal

import click
from rich.table import Table
from rich.text import Text

from headwaiter.cli.attending import NO_MODEL
from headwaiter.cli.groups import Exit
from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.picture import count
from headwaiter.cli.screen import aside, console, line, print_json
from headwaiter.cli.teams import describe, load_team
from headwaiter.errors import HeadwaiterError, Unavailable
from headwaiter.models import Model
from headwaiter.models.probe import probe
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.records import Records
from headwaiter.specialists.knowledge import SearchTool
from headwaiter.specialists.specialist import Specialist
from headwaiter.storage.connect import locate
from headwaiter.storage.database import Sql
from headwaiter.team import Team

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

    async def examine() -> list[Check]:
        checks = [check async for check in _team(team)] if team else []
        named = os.environ.get("HEADWAITER_MODEL")
        models = list(team.models().values()) if team else [Model.of(named)] if named else []
        return [*checks, await _database(db), *await _models(models)]

    with aside(as_json), console(stderr=True).status("Checking"):
        checks = run_to_end(examine())
    if as_json:
        print_json(checks)
    else:
        _print(checks)
    sys.exit(Exit.FAILED if any(check.level == "problem" for check in checks) else Exit.DONE)


async def _team(team: Team) -> AsyncIterator[Check]:
    subject, specialists = f"Team {team.name}", team.specialists
    try:
        async with team.open() as supervisor:
            specialists = [post.specialist for post in supervisor.posts.values()]
    except HeadwaiterError as error:
        yield Check(subject, "problem", "It does not start.", str(error))
    except Exception as error:  # noqa: BLE001 - the team's lifespan is the user's own code
        yield Check(
            subject, "problem", f"It does not start. {describe(error)}", "Mend its lifespan or tools."
        )
    else:
        tools = {tool for specialist in specialists for tool in specialist.ready_tools}
        yield Check(
            subject, "ok", f"It starts: {count(len(specialists), 'specialist')}, {count(len(tools), 'tool')}."
        )
    try:
        doubts = await asyncio.to_thread(lambda: dict(_doubts(specialists, modelled=list(team.models()))))
    except Unavailable as error:
        doubts = {"Its descriptions could not be compared.": str(error)}
    for what, fix in doubts.items():
        yield Check(subject, "advice", what, fix)
    if not doubts:
        yield Check(subject, "ok", "Its specialists and tools are described, and no two alike.")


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
    links = list(dict.fromkeys(link for model in models for link in model.chain))
    checks = []
    for model, findings in zip(links, await asyncio.gather(*map(probe, links)), strict=True):
        for finding in findings:
            # The last finding is about its price, which a model can work without.
            fault: Literal["advice", "problem"] = (
                "advice" if finding is findings[-1] and findings[1:] else "problem"
            )
            checks.append(
                Check(f"Model {model.name}", "ok" if finding.ok else fault, finding.what, finding.fix)
            )
    return checks


def _print(checks: list[Check]) -> None:
    screen = console()
    for subject, group in groupby(checks, lambda check: check.subject):
        rows = Table.grid(padding=(0, 1))
        rows.add_column(no_wrap=True)
        rows.add_column(overflow="fold")
        for check in group:
            mark, style = _MARKS[check.level]
            rows.add_row(Text(f"  {mark}", style), line(check.what))
            if check.fix:
                rows.add_row("", Text.assemble(("Fix: ", "bold"), line(check.fix)))
        screen.print(Text(line(subject), "bold"), rows, sep="\n")
