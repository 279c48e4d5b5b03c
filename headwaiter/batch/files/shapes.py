"""What goes into a job beside its table, and what comes out for each row."""

from dataclasses import dataclass, field, fields
from typing import Literal, get_args

Severity = Literal["low", "medium", "high", "critical"]
Source = Literal["model", "local", "person"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
SOURCES: tuple[Source, ...] = get_args(Source)


@dataclass(frozen=True, slots=True)
class Label:
    """One answer that a row may get. `severity` is for rows that are given none of their own."""

    name: str
    description: str = ""
    examples: tuple[str, ...] = ()
    severity: Severity | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled text. If it was read from a job's output, `source` says who labelled it then."""

    text: str
    label: str
    severity: Severity | None = None
    source: Source | None = None
    needs_review: bool = False
    confidence: float | None = field(default=None, compare=False)
    """As an output has it, which helps to tell the job that wrote it."""
    corrected: bool = False
    """Its severity speaks of this row, and is no sample of its label's."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a job says of one row. The fields, in this order, are the columns that the output adds."""

    label: str
    confidence: float
    severity: Severity | None = None
    quote: str = ""
    source: Source = "local"
    needs_review: bool = False


ADDED_COLUMNS = tuple(column.name for column in fields(Verdict))
