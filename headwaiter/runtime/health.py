"""Six figures that say whether a version of a team is doing well, and the watch that is kept on them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from headwaiter.errors import BadInput, Unavailable
from headwaiter.storage import health as stored
from headwaiter.storage.database import Database, Row
from headwaiter.storage.runs import Scope

log = logging.getLogger("headwaiter")

HOUR, DAY = 3600, 86_400
MOST_DAYS = 3660
LEAST_RUNS = 20
"""Fewer say too little for anyone to be notified."""
WATCH_SECONDS = 60
_STEPS = (300, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)
_MOST_POINTS = 125


@dataclass(frozen=True, slots=True)
class Threshold:
    name: str
    label: str
    unit: Literal["share", "number", "usd"]
    limit: float
    good: Literal["above", "below"]

    def is_crossed(self, value: float | None) -> bool:
        return value is not None and (value < self.limit if self.good == "above" else value > self.limit)

    def spell(self, value: float) -> str:
        if self.unit == "usd":
            return f"${value:,.2f}" if value >= 0.1 or not value else f"${value:.4f}"
        return f"{value:.1%}".replace(".0%", "%") if self.unit == "share" else f"{round(value, 1):g}"

    @property
    def target(self) -> str:
        return f"{self.spell(self.limit)} or {'more' if self.good == 'above' else 'less'}"


# Each figure is one total of the runs over another.
_RATIOS = {
    Threshold("completion", "Completion", "share", 0.85, "above"): ("done", "runs"),
    Threshold("model_calls_per_task", "Model calls a task", "number", 8, "below"): ("model_calls", "tasks"),
    Threshold("needed_person", "Runs that needed a person", "share", 0.2, "below"): ("escalated", "runs"),
    Threshold("cost_per_run", "Cost a run", "usd", 0.5, "below"): ("cost_usd", "priced"),
    Threshold("tool_failures", "Tool failures", "share", 0.02, "below"): ("tool_failures", "tool_calls"),
    Threshold("loops", "Loops", "share", 0.01, "below"): ("looped", "runs"),
}
THRESHOLDS = list(_RATIOS)


@dataclass(slots=True)
class Point:
    at: datetime
    runs: int
    figures: dict[str, float | None]


@dataclass(slots=True, kw_only=True)
class Version:
    team: str
    version: str
    first_run_at: datetime
    last_run_at: datetime
    runs: int
    unpriced_runs: int
    """They are left out of `cost_per_run`."""
    figures: dict[str, float | None]
    """None where there is nothing to divide by."""
    crossed: list[str]
    series: list[Point]


@dataclass(slots=True, kw_only=True)
class Health:
    since: datetime
    step_seconds: int
    least_runs: int
    thresholds: list[Threshold]
    versions: list[Version]


@dataclass(slots=True, kw_only=True)
class Alarm:
    """A figure of the last day is past its threshold."""

    type: Literal["health.crossed"] = "health.crossed"
    kind: Literal["health"] = "health"
    summary: str
    team: str
    version: str
    figure: str
    value: float
    limit: float
    runs: int


def days_ago(days: float) -> float:
    if not 0 < days <= MOST_DAYS:
        raise BadInput(f"Give a number of days above 0 and at most {MOST_DAYS:,}, not {days:g}.")
    return time.time() - days * DAY


async def measure(database: Database, scope: Scope, days: float) -> Health:
    """Of the goals given in those days that have ended or wait for a person. The latest version is first."""
    since = days_ago(days)
    step = next(step for step in _STEPS if days * DAY / step <= _MOST_POINTS)
    by_version = defaultdict(list)
    for row in await database.read(partial(stored.tally, scope=scope, since=since, step=step)):
        by_version[row["team"], row["version"]].append(row)
    versions = [_version(rows, step) for rows in by_version.values()]
    return Health(
        since=_moment(since),
        step_seconds=step,
        least_runs=LEAST_RUNS,
        thresholds=THRESHOLDS,
        versions=sorted(versions, key=lambda version: version.last_run_at, reverse=True),
    )


def _version(rows: Sequence[Row], step: int) -> Version:
    figures = _figures(rows)
    return Version(
        team=rows[0]["team"],
        version=rows[0]["version"],
        first_run_at=_moment(rows[0]["first_at"]),
        last_run_at=_moment(rows[-1]["last_at"]),
        runs=sum(row["runs"] for row in rows),
        unpriced_runs=sum(row["runs"] - row["priced"] for row in rows),
        figures=figures,
        crossed=[threshold.name for threshold in THRESHOLDS if threshold.is_crossed(figures[threshold.name])],
        series=[Point(_moment(row["slot"] * step), row["runs"], _figures([row])) for row in rows],
    )


def _figures(rows: Sequence[Row]) -> dict[str, float | None]:
    figures = {}
    for threshold, columns in _RATIOS.items():
        part, whole = (sum(row[column] for row in rows) for column in columns)
        figures[threshold.name] = part / whole if whole else None
    return figures


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


async def new_alarms(database: Database, team: str, version: str) -> list[Alarm]:
    """Each is raised by one process, and at most once a day."""
    alarms = []
    for found in (await measure(database, Scope(team=team), 1)).versions:
        if found.version == version and found.runs >= LEAST_RUNS:
            for threshold in THRESHOLDS:
                claim = partial(stored.raise_alarm, team=team, version=version, figure=threshold.name)
                if threshold.name in found.crossed and await database.write(
                    partial(claim, now=time.time(), quiet=DAY)
                ):
                    alarms.append(_alarm(found, threshold))
    return alarms


def _alarm(found: Version, threshold: Threshold) -> Alarm:
    value = found.figures[threshold.name]
    assert value is not None
    return Alarm(
        summary=f"{threshold.label}: {threshold.spell(value)} over the {found.runs:,} runs of {found.team} "
        f"(version {found.version}) in the last day. It should be {threshold.target}.",
        team=found.team,
        version=found.version,
        figure=threshold.name,
        value=value,
        limit=threshold.limit,
        runs=found.runs,
    )


async def keep_watch(
    database: Database, team: str, version: str, tell: Callable[[Alarm], Awaitable[object]]
) -> None:
    while True:
        with suppress(Unavailable):
            for alarm in await new_alarms(database, team, version):
                log.warning("%s", alarm.summary)
                await tell(alarm)
        await asyncio.sleep(WATCH_SECONDS)
