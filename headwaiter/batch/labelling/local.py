"""Labelling with no model, by a classifier that learns from people. With one, it gives a second opinion."""

from asyncio import to_thread
from collections.abc import Sequence

import numpy as np

from headwaiter.batch.files import SEVERITIES, Example, Verdict
from headwaiter.batch.labelling.worklist import Outcome, Worklist
from headwaiter.batch.lessons import Lessons
from headwaiter.text.calibration import MIN_CHECKS
from headwaiter.text.classifier import MAX_EXAMPLES, Classifier, blocks
from headwaiter.text.embedder import Vectors


async def label_locally(work: Worklist) -> Outcome:
    classifier = await learn_examples(work)
    outcome = Outcome({}, classifier.method, classifier.warnings)
    for block in blocks(len(work.texts)):
        work.tell("labelling", block.start / len(work.texts))
        texts = work.texts[block]
        verdicts, _ = await to_thread(classifier.judge, texts, await to_thread(work.embed, texts))
        outcome.verdicts.update(zip(texts, verdicts, strict=True))
    return outcome


async def learn_examples(work: Worklist) -> "ExampleClassifier":
    lessons = work.lessons
    taught = await to_thread(lambda: lessons.syllabus[: len(lessons.hints) + MAX_EXAMPLES])
    vectors = await work.vectors([example.text for example in taught], "learning")
    return await to_thread(ExampleClassifier, lessons, taught, vectors.astype(np.float32))


class ExampleClassifier:
    """Learns the labels and severities of the start of a syllabus, given its vectors. It blocks."""

    def __init__(self, lessons: Lessons, taught: Sequence[Example], vectors: Vectors) -> None:
        self._names, self._taught, self._hints = lessons.names, taught, len(lessons.hints)
        self._offered = len(lessons.teaching)
        places = {name: place for place, name in enumerate(self._names)}
        texts = [example.text for example in taught]
        self._labels = Classifier(
            texts, vectors, np.array([places[one.label] for one in taught]), self._hints
        )
        graded = {row: SEVERITIES.index(one.severity) for row, one in enumerate(taught) if one.severity}
        self._graded_labels = {taught[row].label for row in graded if not taught[row].corrected}
        self._grades = None
        if rows := list(graded):
            self._grades = Classifier(
                [texts[row] for row in rows], vectors[rows], np.array([*graded.values()])
            )

    def judge(self, texts: Sequence[str], vectors: Vectors) -> tuple[list[Verdict], list[list[Example]]]:
        """For each of a block of texts, a verdict and the examples nearest to it."""
        guesses = self._labels.guess(texts, vectors)
        grades = self._grades.guess(texts, vectors).labels if self._grades else np.zeros_like(guesses.labels)
        verdicts = []
        for place, confidence, sure, grade in zip(
            guesses.labels, guesses.confidence, guesses.sure, grades, strict=True
        ):
            label = self._names[place]
            severity = SEVERITIES[grade] if label in self._graded_labels else None
            verdicts.append(Verdict(label, round(float(confidence), 3), severity, needs_review=not sure))
        return verdicts, [[self._taught[row] for row in rows] for rows in guesses.nearest]

    @property
    def method(self) -> list[str]:
        """How it learnt, for the report."""
        checks, right = self._labels.checks, self._labels.right
        sentences = [
            "A local classifier, which is not a language model, learnt from the label list"
            + (f" and {checks:,} examples" if checks else "")
            + (f" of the {self._offered:,} given." if self._offered > checks else ".")
        ]
        if checks >= MIN_CHECKS:
            sentences.append(
                f"With each example held out in turn, it got {right / checks:.1%} of them right."
            )
        if self._labels.line is not None:
            sentences.append(
                f"It accepts a row from a confidence of {self._labels.line:.2f}, "
                "where about 95% of the held-out examples were right."
            )
        return sentences

    @property
    def warnings(self) -> list[str]:
        checks = self._labels.checks
        if self._labels.line is not None:
            return []
        if checks < 2 * MIN_CHECKS:
            cause = f"{checks:,} examples are too few" if checks > 1 else "There are too few examples"
            cause += " to tell which labels can be trusted"
        else:
            cause = "The examples show no level of confidence at which 95% of labels are right"
        return [f"{cause}, so every row is marked for review. Give more with --examples, or use --model."]
