"""Rows over time."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from headwaiter.batch.files import SEVERITIES, Severity

Unit = Literal["day", "week", "month", "year"]

# The longest span in days that each unit serves, and the first day of the period that holds a given day.
UNITS: dict[Unit, tuple[float, Callable[[date], date]]] = {
    "day": (31, lambda day: day),
    "week": (280, lambda day: day - timedelta(day.weekday())),
    "month": (1830, lambda day: day.replace(day=1)),
    "year": (math.inf, lambda day: day.replace(month=1, day=1)),
}
RANKS = {severity: rank for rank, severity in enumerate((None, *SEVERITIES))}
# Standard errors. More than the usual two, since every label gets its chance to move by luck.
SIGNIFICANT = 2.6


class Mention(NamedTuple):
    day: date
    label: str
    severity: Severity | None


class Period(BaseModel):
    start: date
    rows: int = 0
    severities: dict[Severity, int] = {}


class Change(BaseModel):
    """A label's share of the earlier and of the later half of the rows."""

    before: float
    after: float


class Trend(BaseModel):
    unit: Unit
    first: date
    last: date
    periods: list[Period]
    by_label: dict[str, list[int]]
    changes: dict[str, Change]  # only those too large for chance


def find_trend(mentions: Mapping[Mention, int]) -> Trend | None:
    """None if there is only one period to show."""
    days: Counter[date] = Counter()
    for mention, count in mentions.items():
        days[mention.day] += count
    if len(days) < 2:
        return None
    first, last = _span(days)
    unit = next(unit for unit, (longest, _) in UNITS.items() if (last - first).days <= longest)
    start_of = UNITS[unit][1]
    starts = sorted({start_of(first + timedelta(offset)) for offset in range((last - first).days + 1)})
    places = {start: place for place, start in enumerate(starts)}
    periods = [Period(start=start) for start in starts]
    by_label: dict[str, list[int]] = {}
    # The worst first, so that every period stacks its severities in the same order.
    for (day, label, severity), count in sorted(mentions.items(), key=lambda item: -RANKS[item[0].severity]):
        if first <= day <= last:
            place = places[start_of(day)]
            by_label.setdefault(label, [0] * len(starts))[place] += count
            periods[place].rows += count
            if severity:
                periods[place].severities[severity] = periods[place].severities.get(severity, 0) + count
    if len(periods) < 2:
        return None
    changes = _changes(by_label, [period.rows for period in periods])
    return Trend(unit=unit, first=first, last=last, periods=periods, by_label=by_label, changes=changes)


def _span(days: Counter[date]) -> tuple[date, date]:
    """The first and last day but for strays: one 1970 must not flatten a year into a single bar."""
    ordered = sorted(days.elements())
    edge = len(ordered) // 50
    low, high = ordered[edge], ordered[-1 - edge]
    reach = max(high - low, timedelta(31))
    near = [day for day in days if low - reach <= day <= high + reach]
    return min(near), max(near)


def _changes(by_label: Mapping[str, list[int]], totals: list[int]) -> dict[str, Change]:
    """A two-proportion test on shares, so that a busy month does not make every label rise."""
    middle = min(range(1, len(totals)), key=lambda place: abs(sum(totals[:place]) - sum(totals[place:])))
    earlier, later = sum(totals[:middle]), sum(totals[middle:])
    changes = {}
    for label, counts in by_label.items():
        before, after = sum(counts[:middle]) / earlier, sum(counts[middle:]) / later
        overall = sum(counts) / (earlier + later)
        error = math.sqrt(overall * (1 - overall) * (1 / earlier + 1 / later))
        if sum(counts) >= 10 and abs(after - before) > max(SIGNIFICANT * error, 0.2 * overall):
            changes[label] = Change(before=before, after=after)
    return changes
