"""What a caller asks of a job, and what it sees of one. Importing this loads nothing heavy."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import orjson

from headwaiter.batch.destinations import File
from headwaiter.errors import BadInput
from headwaiter.models import Model
from headwaiter.protocol.inbox import Item, Kind
from headwaiter.protocol.state import RunStatus, Usage

AGREEMENT = 0.98
NO_MODEL = "none"


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    file: Upload
    labels: Upload | None = None
    examples: Upload | None = None
    model: str | Model | None = None
    """By default the team's. "none" asks for no model."""
    column: str | None = None
    sheet: str | None = None
    agreement: float = AGREEMENT
    max_cost: float | None = None

    def __post_init__(self) -> None:
        if not 0.5 <= self.agreement <= 1:
            raise BadInput(f"The agreement must be from 0.5 to 1, such as 0.98, not {self.agreement:g}.")
        if self.max_cost is not None and not 0 < self.max_cost < math.inf:
            raise BadInput(f"The most to spend must be dollars above 0, such as 2.50, not {self.max_cost:g}.")

    @property
    def uploads(self) -> dict[str, Upload]:
        given = {"file": self.file, "labels": self.labels, "examples": self.examples}
        return {name: upload for name, upload in given.items() if upload}


def read_order(
    file: File, labels: File | Sequence[str] | None, examples: File | None, **options: Any
) -> Order:
    """An order from files on disk, or from standard input for "-". `labels` may be just names. It blocks."""
    from headwaiter.batch.files import read_file

    def upload(given: File | Sequence[str]) -> Upload:
        if isinstance(given, str | os.PathLike):
            return Upload("standard input" if given == "-" else Path(given).name, read_file(Path(given)))
        return Upload("labels.json", orjson.dumps([{"name": name} for name in given]))

    options |= {name: upload(given) for name, given in (("labels", labels), ("examples", examples)) if given}
    return Order(file=upload(file), **options)


@dataclass(frozen=True, slots=True)
class Correction:
    row: int
    """Counted from 1."""
    label: str
    severity: Literal["low", "medium", "high", "critical"] | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """What it would take to ask the model about every text."""

    calls: int = 0
    tokens: int = 0
    cost_usd: float | None = 0.0
    """None when the model's price is unknown."""


@dataclass(slots=True, kw_only=True)
class Settings:
    """What is fixed when a job is accepted."""

    name: str
    rows: int
    text_key: str
    """What the text is called in a row of the output."""
    model: str | None
    by_name: bool
    """The model's name is all that it takes to reach it."""
    agreement: float
    estimate: Estimate
    seed: int


@dataclass(slots=True, kw_only=True)
class Job:
    id: str
    """Also its run's, for events and cancellation."""
    status: RunStatus
    name: str
    rows: int
    text_column: str
    """The key of the text in each of its rows."""
    model: str | None
    labels: list[str]
    stage: str | None
    """One of proposing, reading, learning, labelling, advising and saving, and then done."""
    done: int
    """The rows that this stage has got through."""
    needs_review: int | None
    estimate: Estimate
    budget_usd: float | None
    usage: Usage
    answer: str | None
    error: str | None
    waiting_for: Kind | None
    """Why it has paused: `budget`, `model_unavailable` or `stuck`."""
    inbox: list[Item]
    started_at: datetime
    finished_at: datetime | None
