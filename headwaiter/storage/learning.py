"""What runs teach: answers with reviewers' verdicts on them, and who turned out to own a goal."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from headwaiter.protocol.events import RunStarted
from headwaiter.protocol.inbox import Action
from headwaiter.protocol.state import State
from headwaiter.storage.database import Sql, Work
from headwaiter.storage.ids import digest, new_id
from headwaiter.storage.index import statement

MOST_ANSWERS = 50_000
MOST_LESSONS = 2_000
LESSONS_A_USER = 5
"""Besides those that reviewers give. A planner can be talked into a choice, so no one user teaches much."""

_IS_WRONG = {Action.APPROVE: False, Action.REJECT: True, Action.ANSWER: True}


class Answers(NamedTuple):
    """So many answers had this confidence and this verdict. `wrong` is None if nobody has judged them."""

    confidence: float
    wrong: bool | None
    times: int


def answer(state: State, owner: str, confidence: float, item_id: str | None) -> Work[object]:
    return statement(
        "save_answer",
        id=new_id("answer"),
        run_id=state.id,
        series=digest(state.started.tenant, state.started.team, state.version),
        owner=owner,
        confidence=float(confidence),
        item_id=item_id,
    )


async def answers(sql: Sql, tenant: str, team: str, version: str, owner: str) -> list[Answers]:
    series = digest(tenant, team, version)
    return [
        Answers(
            row["confidence"],
            _IS_WRONG.get(orjson.loads(row["decision"] or b"{}").get("action")),
            row["times"],
        )
        for row in await sql("answers_by_verdict", series=series, owner=owner, limit=MOST_ANSWERS)
    ]


@dataclass(frozen=True, slots=True)
class Lesson:
    goal: str
    owner: str
    tool: str | None


class Changes(NamedTuple):
    """Of the lessons from one id to another, how many are left; and how many have come since."""

    kept: int
    added: int
    corrections: int


def lesson(started: RunStarted, taught: Lesson, *, by_reviewer: bool) -> Work[object]:
    row = {"run_id": started.run_id, "team": started.team, "tenant": started.tenant}

    async def work(sql: Sql) -> None:
        if started.user and not by_reviewer:
            theirs = await sql("lessons_of_user", team=started.team, tenant=started.tenant, user=started.user)
            if len(theirs) >= LESSONS_A_USER:
                return
        # The id is made in the transaction, so that ids follow the order in which lessons appear.
        await sql(
            "save_lesson", id=new_id("lesson"), by_reviewer=int(by_reviewer), body=orjson.dumps(taught), **row
        )

    return work


async def lessons(sql: Sql, team: str, tenant: str) -> dict[str, Lesson]:
    """The latest, by id, newest first."""
    rows = await sql("lessons", team=team, tenant=tenant, limit=MOST_LESSONS)
    return {row["id"]: Lesson(**orjson.loads(row["body"])) for row in rows}


async def changes(sql: Sql, team: str, tenant: str, first: str, last: str) -> Changes:
    return Changes(*(await sql("lessons_since", team=team, tenant=tenant, first=first, last=last))[0])
