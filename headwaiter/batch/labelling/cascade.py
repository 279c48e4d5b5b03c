"""Which rows the model must label, and which the local classifier has shown that it can.

The promise: with 95% confidence, at least the share `agreement` of all rows carry the label that the model
would give. Every choice follows from the seed and the model's answers, so a job that is run again asks
the same questions, and finds them answered.
"""

import math
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from headwaiter.batch.labelling.student import POOL, Opinions, Student
from headwaiter.text.calibration import Floats, Indices
from headwaiter.text.classifier import blocks
from headwaiter.text.embedder import Vectors

Teacher = Callable[[Indices], Awaitable[tuple[Indices, Indices]]]
"""Gives the model's label and grade for each of some texts, or UNKNOWN."""

RISK = 0.05
# Under this, learning and auditing use up nearly all that could be saved.
MIN_TEXTS = 500
ROUNDS = 50
MIN_ROUND = 50
MOST_STUDIED = 0.7
# Learning stops once it expects this share of the disagreements allowed, as the audit needs room.
HEADROOM = 0.7


@dataclass(frozen=True, slots=True)
class Corpus:
    """Some `taught` examples, whose answers are free, then the job's distinct texts in random order."""

    texts: Sequence[str]
    vectors: Vectors
    counts: Indices
    """How many rows have each text."""
    alarming: NDArray[np.bool_]
    """Texts that the model must see, whatever the student thinks."""
    taught: int = 0


async def share_out(
    corpus: Corpus, label_count: int, grave: Sequence[int], teacher: Teacher, agreement: float, seed: int
) -> Opinions:
    """Ask the teacher about enough texts to keep the promise. The student's opinion stands for the rest.

    A text that the student would give one of the `grave` labels always goes to the teacher.
    """
    everything = np.arange(len(corpus.texts))
    if agreement >= 1 or len(everything) - corpus.taught < MIN_TEXTS:
        return await _opinions(await _enrol(corpus, label_count, teacher, everything), corpus)
    asked = np.zeros(len(everything), dtype=np.bool_)
    student = await _study(corpus, label_count, teacher, agreement, asked)
    opinions = await _opinions(student, corpus)
    del student  # Its features are most of the job's memory.

    severe = corpus.alarming | opinions.severe | np.isin(opinions.labels, grave)
    # Rows are drawn, not texts: the promise is about rows, and one text may stand for many.
    rows = np.repeat(everything, np.where(asked | severe, 0, corpus.counts))
    allowed = allowance(int(corpus.counts.sum()), agreement)
    size = math.ceil(len(rows) * min(0.5, 1.2 / math.sqrt(max(allowed, 1))))
    audited = np.random.default_rng(seed).choice(rows, size, replace=False)
    labels, _ = await teacher(audited)
    disputed = opinions.confidence[audited[labels != opinions.labels[audited]]]
    line = await to_thread(audit_line, disputed, len(rows), size, allowed)
    await teacher(np.flatnonzero(severe | (opinions.confidence <= line)))
    return opinions


def allowance(rows: int, agreement: float) -> int:
    """How many rows may differ from what the model would say."""
    return math.floor(round((1 - agreement) * rows, 6))


def audit_line(disputed: Floats, rows: int, audited: int, allowed: int) -> float:
    """The confidence above which the student's labels can stand, given that of each miss in the audit.

    Were more than `allowed` misses left above the audit's (c+1)th most confident one, the audit would
    have drawn at most c of the `allowed`+1+c most confident. The largest c for which that is unlikely wins.
    """
    if rows - audited <= allowed:
        return -math.inf
    found = np.arange(audited + 1)[: allowed + 1]
    unlikely = hypergeom.cdf(found, rows, allowed + 1 + found, audited) <= RISK
    if not unlikely[0]:
        return math.inf
    tolerated = int(np.flatnonzero(unlikely)[-1])
    return float(np.sort(disputed)[::-1][tolerated]) if tolerated < len(disputed) else -math.inf


async def _enrol(corpus: Corpus, label_count: int, teacher: Teacher, first: Indices) -> Student:
    return await to_thread(Student, corpus.texts, corpus.vectors, label_count, *await teacher(first))


async def _study(
    corpus: Corpus, label_count: int, teacher: Teacher, agreement: float, asked: NDArray[np.bool_]
) -> Student:
    """Learn in rounds, mostly from the texts of which the student is least sure, and note them in `asked`."""
    pool = min(POOL, len(asked))
    own = pool - corpus.taught
    size = max(MIN_ROUND, own // ROUNDS)
    asked[: corpus.taught + 2 * size] = True
    student = await _enrol(corpus, label_count, teacher, np.flatnonzero(asked))
    while asked.sum() - corpus.taught < MOST_STUDIED * own:
        confidence = await to_thread(student.confidence)
        rest = np.flatnonzero(~asked[:pool])
        if (1 - confidence[rest]).sum() <= HEADROOM * (1 - agreement) * own:
            break
        # The next in order are a random draw, which finds what the student is sure of and wrong about.
        drawn, rest = np.split(rest, [size // 10])
        doubt = np.where(corpus.alarming[rest], -1, confidence[rest])
        rows = np.concatenate([drawn, rest[np.argsort(doubt, kind="stable")[: size - len(drawn)]]])
        asked[rows] = True
        await to_thread(student.learn, rows, *await teacher(rows))
    return student


async def _opinions(student: Student, corpus: Corpus) -> Opinions:
    parts = [await to_thread(student.opinions, block) for block in blocks(len(corpus.texts))]
    return Opinions(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Opinions)))
