"""Choosing a few rows to show, out of any number."""

import re
from bisect import insort

from pydantic import BaseModel

from headwaiter.batch.files import Severity, Verdict

EXCERPT = 280
LEAD_IN = 80
# Colour codes, control characters and direction overrides, which would act on the page or the terminal.
UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069]")


class Quote(BaseModel):
    """An excerpt from a row. `marked` is the part that its label was given for."""

    row: int  # counted from 1, without the header
    text: str
    marked: str
    label: str
    confidence: float
    severity: Severity | None


def printable(text: str, limit: int = 600) -> str:
    line = " ".join(UNPRINTABLE.sub("", text).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def quote(row: int, text: str, verdict: Verdict) -> Quote:
    at = text.find(verdict.quote)
    if at > LEAD_IN and at + len(verdict.quote) > EXCERPT:
        text = "…" + text[at - LEAD_IN :]
    excerpt, marked = printable(text[: 10 * EXCERPT], EXCERPT), printable(verdict.quote)
    return Quote(
        row=row,
        text=excerpt,
        marked=marked if marked in excerpt and marked != excerpt else "",
        label=printable(verdict.label),
        confidence=verdict.confidence,
        severity=verdict.severity,
    )


class Shortlist:
    """The best few rows offered so far, no text twice. Of equals, the earlier stays."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._best: list[tuple[tuple[float, ...], int, Quote]] = []

    def offer(self, merit: tuple[float, ...], row: int, text: str, verdict: Verdict) -> None:
        if len(self._best) == self._size and merit <= self._best[0][0]:
            return
        candidate = quote(row, text, verdict)
        if all(kept.text != candidate.text for _, _, kept in self._best):
            insort(self._best, (merit, -row, candidate))
            del self._best[: -self._size]

    def quotes(self) -> list[Quote]:
        return [kept for _, _, kept in reversed(self._best)]
