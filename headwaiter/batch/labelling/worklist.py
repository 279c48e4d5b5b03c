"""What is to be labelled, what comes of it, and the rules that hold whoever gives the labels."""

import tempfile
from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from headwaiter.batch.asking.cues import LONGEST_TEXT
from headwaiter.batch.files import Verdict
from headwaiter.batch.lessons import Lessons, other_label
from headwaiter.batch.report import Cascade
from headwaiter.text.classifier import blocks
from headwaiter.text.embedder import Vectors

Embed = Callable[[Sequence[str]], Vectors]


@dataclass(slots=True)
class Outcome:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    method: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cascade: Cascade | None = None
    unsound: bool = False
    """The model drifted or often failed, so the same order is worth carrying out afresh."""


@dataclass(slots=True)
class Worklist:
    """Making one blocks."""

    counts: Mapping[str, int]
    """How many rows have each distinct text, in the file's order."""
    lessons: Lessons
    seed: int
    embed: Embed
    tell: Callable[[str, float], None]
    """Hears the name of a stage, and the share of it that is done."""
    texts: list[str] = field(init=False)
    """Those that need a classifier, in random order."""

    def __post_init__(self) -> None:
        self.texts = self.lessons.unsettled(self.counts, self.seed)

    async def vectors(self, texts: Sequence[str], stage: str) -> Vectors:
        """They are kept in a temporary file, as a million would take 768 MB even at half precision."""

        def make_room() -> Vectors:
            with tempfile.TemporaryFile() as file:
                return np.memmap(file, np.float16, "w+", shape=(len(texts), self.embed([]).shape[1]))

        vectors = await to_thread(make_room)
        for block in blocks(len(texts)):
            self.tell(stage, block.start / len(texts))
            vectors[block] = await to_thread(self.embed, texts[block])
        return vectors

    def complete(self, outcome: Outcome) -> None:
        """Add the texts that needed no classifier, and what holds whoever gave the label. It blocks."""
        verdicts, labels = outcome.verdicts, self.lessons.labels
        for text, verdict in verdicts.items():
            if len(text) > LONGEST_TEXT:
                verdicts[text] = replace(verdict, needs_review=True)
        if settled := self.lessons.settled(self.counts):
            for text, example in settled.items():
                verdicts[text] = Verdict(example.label, 1.0, example.severity, source="person")
            rows = sum(self.counts[text] for text in settled)
            outcome.method.append(f"Rows that keep the label that a person gave the same text: {rows:,}.")
        usual = {label.name: label.severity for label in labels if label.severity}
        for text, verdict in verdicts.items():
            if not verdict.severity and verdict.label in usual:
                verdicts[text] = replace(verdict, severity=usual[verdict.label])
        if "" in self.counts:
            verdicts[""] = Verdict(other_label(labels), 0.0, needs_review=True)
