"""A verdict for each distinct text, from a person or the local classifier. `consulting` adds a model."""

import random
import tempfile
from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from headwaiter.batch.apprentice import Apprentice, syllabus
from headwaiter.batch.cues import LONGEST_TEXT
from headwaiter.batch.files import Verdict
from headwaiter.batch.lessons import Lessons, other_label
from headwaiter.batch.report import Cascade
from headwaiter.text.classifier import blocks
from headwaiter.text.embedder import Vectors

Embed = Callable[[Sequence[str]], Vectors]
Tell = Callable[[str, float], None]
"""Hears the name of a stage, and the share of it that is done."""


@dataclass(slots=True)
class Outcome:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    method: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cascade: Cascade | None = None
    unsound: bool = False
    """The model drifted or often failed, so the same order is worth carrying out afresh."""


def open_texts(counts: Mapping[str, int], lessons: Lessons, seed: int) -> list[str]:
    """The texts that need a classifier, in random order."""
    settled = lessons.settled(counts)
    texts = [text for text in counts if text and text not in settled]
    random.Random(seed).shuffle(texts)
    return texts


def complete(outcome: Outcome, counts: Mapping[str, int], lessons: Lessons) -> None:
    """Add the texts that needed no classifier, and what holds whoever gave the label."""
    verdicts = outcome.verdicts
    for text, verdict in verdicts.items():
        if len(text) > LONGEST_TEXT:
            verdicts[text] = replace(verdict, needs_review=True)
    if settled := lessons.settled(counts):
        verdicts.update(
            (text, Verdict(one.label, 1.0, one.severity, source="person")) for text, one in settled.items()
        )
        rows = sum(counts[text] for text in settled)
        outcome.method.append(f"Rows that keep the label that a person gave the same text: {rows:,}.")
    usual = {label.name: label.severity for label in lessons.labels if label.severity}
    for text, verdict in verdicts.items():
        if not verdict.severity and verdict.label in usual:
            verdicts[text] = replace(verdict, severity=usual[verdict.label])
    if "" in counts:
        verdicts[""] = Verdict(other_label(lessons.labels), 0.0, needs_review=True)


async def embed_all(texts: Sequence[str], embed: Embed, tell: Tell, stage: str) -> Vectors:
    """The vectors are kept in a temporary file, as a million would take 768 MB even at half precision."""

    def make_room() -> Vectors:
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, np.float16, "w+", shape=(len(texts), embed([]).shape[1]))

    vectors = await to_thread(make_room)
    for block in blocks(len(texts)):
        tell(stage, block.start / len(texts))
        vectors[block] = await to_thread(embed, texts[block])
    return vectors


async def train(lessons: Lessons, embed: Embed, tell: Tell) -> Apprentice:
    taught = await to_thread(syllabus, lessons)
    vectors = await embed_all([example.text for example in taught], embed, tell, "learning")
    return await to_thread(Apprentice, lessons, taught, vectors.astype(np.float32))


async def label_locally(texts: Sequence[str], lessons: Lessons, embed: Embed, tell: Tell) -> Outcome:
    apprentice = await train(lessons, embed, tell)
    outcome = Outcome({}, apprentice.method, apprentice.warnings)
    for block in blocks(len(texts)):
        tell("labelling", block.start / len(texts))
        verdicts, _ = await to_thread(apprentice.judge, texts[block], await to_thread(embed, texts[block]))
        outcome.verdicts.update(zip(texts[block], verdicts, strict=True))
    return outcome
