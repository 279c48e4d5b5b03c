"""Everything that a job has paid for. It is noted as it arrives, and read back when the job goes on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from headwaiter.batch.files import Severity
from headwaiter.batch.report import Advice

Note = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model said of a text. With no label, it said nothing usable."""

    label: str | None = None
    confidence: float = 0.0
    severity: Severity | None = None
    quote: str = ""
    """From the text itself. Empty if the model's quote is not there."""
    turn: int = 0
    """The number of the request, in the order of sending."""


_FIELDS = attrgetter(*(field.name for field in fields(Answer)))


@dataclass(frozen=True, slots=True)
class Check:
    """The labels that some texts got when they were asked again."""

    turn: int
    labels: Mapping[str, str]


class Notebook:
    """`texts` are the file's distinct texts, in order. Notes name them by their place there."""

    def __init__(self, texts: Sequence[str], notes: Iterable[Note], store: Callable[[Note], None]) -> None:
        self.answers: dict[str, Answer] = {}
        self.checks: list[Check] = []
        self.advice: dict[str, Advice] = {}
        self._texts = texts
        self._places = {text: place for place, text in enumerate(texts)}
        self._store = store
        for note in notes:
            self._read(note)

    def add_answers(self, answers: Mapping[str, Answer]) -> None:
        if answers:
            self._add({"answers": [(self._places[text], *_FIELDS(one)) for text, one in answers.items()]})

    def add_check(self, check: Check) -> None:
        labels = [(self._places[text], label) for text, label in check.labels.items()]
        self._add({"check": check.turn, "labels": labels})

    def add_advice(self, label: str, advice: Advice) -> None:
        self._add({"advice": label, "summary": advice.summary, "actions": advice.actions})

    def _add(self, note: Note) -> None:
        self._store(note)
        self._read(note)

    def _read(self, note: Note) -> None:
        match note:
            case {"answers": rows}:
                self.answers.update((self._texts[place], Answer(*said)) for place, *said in rows)
            case {"check": turn, "labels": rows}:
                self.checks.append(Check(turn, {self._texts[place]: label for place, label in rows}))
            case {"advice": label, "summary": summary, "actions": actions}:
                self.advice[label] = Advice(summary, tuple(actions))
