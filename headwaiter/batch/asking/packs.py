"""Many rows in one request: how they are packed, what is asked, and what in the reply can be believed."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from string import Template
from typing import Any

import orjson

from headwaiter.batch.asking.cues import LONGEST_TEXT, gives_orders
from headwaiter.batch.asking.notebook import Answer
from headwaiter.batch.asking.question import TEXT, Question, array, listed, text_up_to
from headwaiter.batch.files import SEVERITIES, Example, Label
from headwaiter.batch.lessons import in_turn, other_label
from headwaiter.models import Model, Request, Shape, estimate_tokens, prompt, record

SYSTEM = Template(prompt(__package__, "labels"))
MOST_ROWS = 50
MOST_TOKENS = 3_000
ANSWER_TOKENS = 40
# Providers limit the size of an enum. Past this, the list in the prompt has to do.
LARGEST_ENUM = 200
# A model tells a few labels apart by their descriptions. Many need examples.
MANY_LABELS = 12
EXAMPLES_WITH_FEW, EXAMPLES_WITH_MANY = 8, 30
LONGEST_EXAMPLE = 300
LONGEST_QUOTE = 120

Nearest = Callable[[str], Sequence[Example]]


class Packer:
    def __init__(self, labels: Sequence[Label], model: Model, nearest: Nearest) -> None:
        other = other_label(labels)
        names = list(dict.fromkeys([*(label.name for label in labels), other]))
        lines = (f"- {label.name}{': ' * bool(label.description)}{label.description}" for label in labels)
        self._system = SYSTEM.substitute(other=other, labels="\n".join(lines))
        self._names = {name.casefold(): name for name in names}
        self._shape = cache(partial(_shape, names))
        self._nearest = nearest
        self._examples = EXAMPLES_WITH_MANY if len(labels) > MANY_LABELS else EXAMPLES_WITH_FEW
        self._tokens = min(MOST_TOKENS, model.window // 6)
        self._rows = max(
            1, min(MOST_ROWS, min(model.max_output_tokens, model.window // 2) // 2 // ANSWER_TOKENS)
        )

    def packs(self, texts: Iterable[str]) -> Iterator[list[str]]:
        pack: list[str] = []
        room = self._tokens
        for text in texts:
            if gives_orders(text):
                yield [text]
                continue
            tokens = estimate_tokens(text[:LONGEST_TEXT])
            if pack and (tokens > room or len(pack) == self._rows):
                yield pack
                pack, room = [], self._tokens
            pack.append(text)
            room -= tokens
        if pack:
            yield pack

    def request(self, pack: Sequence[str]) -> Request:
        rows = [{"id": number, "text": text[:LONGEST_TEXT]} for number, text in enumerate(pack, 1)]
        system = self._system + self._show_examples(pack)
        return Question(system, self._shape(len(pack)), 2 * ANSWER_TOKENS * len(pack)).about(rows=rows)

    def read(self, pack: Sequence[str], said: dict[str, Any], turn: int) -> dict[str, Answer]:
        """Rows are matched by id. One that is missing, off the list or given two labels has no answer."""
        texts = {str(number): text for number, text in enumerate(pack, 1)}
        answers: dict[str, Answer] = {}
        disputed = set()
        for row in listed(said, "rows", dict):
            text = texts.get(str(row.get("id")))
            answer = self._answer(row, text, turn) if text else None
            if text and answer and answers.setdefault(text, answer).label != answer.label:
                disputed.add(text)
        return {text: answer for text, answer in answers.items() if text not in disputed}

    def _answer(self, row: dict[str, Any], text: str, turn: int) -> Answer | None:
        label = self._names.get(str(row.get("label")).strip().casefold())
        severity = next((word for word in SEVERITIES if word == str(row.get("severity")).casefold()), None)
        confidence, quote = row.get("confidence"), row.get("quote")
        if not (label and isinstance(confidence, int | float) and isinstance(quote, str)):
            return None
        share = confidence / 100 if confidence > 1 else confidence  # Small models answer in percent.
        return Answer(label, min(max(share, 0.0), 1.0), severity, find_quote(quote, text), turn)

    def _show_examples(self, pack: Sequence[str]) -> str:
        """Each row's nearest example, then each row's second nearest, while there is room."""
        ranked = dict.fromkeys(in_turn(map(self._nearest, pack)))
        harmless = (example for example in ranked if not gives_orders(example.text))
        lines = [
            orjson.dumps([example.text[:LONGEST_EXAMPLE], example.label]).decode()
            for example in islice(harmless, self._examples)
        ]
        return "\n".join(["\n\nTexts labelled before:", *lines]) if lines else ""


def find_quote(quote: str, text: str) -> str:
    """The part of the text that says the quote's words, whatever their case and punctuation, or ""."""
    quote, text = quote.strip(), text[:LONGEST_TEXT]
    if quote in text:
        return quote
    found = re.search(r"\W*".join(re.findall(r"\w+", quote[:LONGEST_TEXT])), text, re.IGNORECASE)
    return found[0] if found else ""


def _shape(names: list[str], rows: int) -> Shape:
    row = record(
        id={"type": "integer"},
        label=TEXT | {"enum": names} if len(names) <= LARGEST_ENUM else TEXT,
        confidence={"type": "number"},
        severity=TEXT | {"enum": list(SEVERITIES)},
        quote=text_up_to(LONGEST_QUOTE),
    )
    return Shape("labels", "A label for each row.", record(rows=array(row, rows) | {"minItems": rows}))
