"""The day that a cell names. 01/02/2026 names two, and only the rest of its column can say which."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, NamedTuple

from headwaiter.batch.files.cells import as_text

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = r"(?:[t ,]+(?:at |上午|下午)?\d\d?[:.]\d\d.{0,30})?"
FORMS = [
    re.compile(form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4}) ?[-/.年년] ?(?P<m>\d\d?) ?[-/.月월] ?(?P<d>\d\d?)[日일.]?",
        rf"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?{_YEAR}",
        rf"(?P<d>\d\d?)(?P<either>[-/])(?P<m>\d\d?)[-/]{_YEAR}",
        rf"{_WEEKDAY}(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+{_YEAR}",
        rf"{_WEEKDAY}{_MONTH} (?P<d>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
    )
]
COMPACT = re.compile(r"(?P<y>20\d\d)(?P<m>\d\d)(?P<d>\d\d)")
# Counts that stand for dates: their day zero, and how many of them make a day.
COUNTS = ((date(1899, 12, 30), 1), (date(1970, 1, 1), 86_400), (date(1970, 1, 1), 86_400_000))
COUNTED_FROM, COUNTED_TO = date(2000, 1, 1), date(2060, 1, 1)


class Readings(NamedTuple):
    day_first: date | None = None
    month_first: date | None = None


def read_day(cell: Any, *, numbers: bool = False) -> Readings:
    """The day as written, in the writer's own time zone."""
    text = " ".join(as_text(cell)[:80].split())
    for form in (*FORMS, COMPACT) if numbers else FORMS:
        if found := form.fullmatch(text):
            year, day, name = int(found["y"]), int(found["d"]), found["m"].casefold()
            month = MONTHS.index(name) + 1 if name in MONTHS else int(name) if name.isdecimal() else 0
            read = _date(year, month, day)
            return Readings(read, _date(year, day, month) if "either" in form.groupindex else read)
    if numbers and re.fullmatch(r"\d{5,13}(\.\d+)?", text):
        for zero, per_day in COUNTS:
            if (COUNTED_FROM - zero).days <= (days := float(text) // per_day) < (COUNTED_TO - zero).days:
                return Readings(zero + timedelta(days), zero + timedelta(days))
    return Readings()


def _date(year: int, month: int, day: int) -> date | None:
    year += 2000 if year < 100 else 0
    try:
        return date(year, month, day) if 1900 < year < 2100 else None
    except ValueError:
        return None


def settle(readings: Iterable[Readings]) -> dict[Readings, date | None] | None:
    """The day meant by each of a column's readings, or None if the column leaves that open."""
    seen = set(readings)
    day_first = any(one.day_first and not one.month_first for one in seen)
    month_first = any(one.month_first and not one.day_first for one in seen)
    if day_first == month_first and any(all(one) and one.day_first != one.month_first for one in seen):
        return None
    return {one: (one.month_first if month_first else one.day_first) or one[0] or one[1] for one in seen}
