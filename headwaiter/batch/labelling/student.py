"""The local classifier that learns from the model during a job, in the same memory however long the job."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headwaiter.text.calibration import USUAL_SHARPNESS, Floats, Indices, best_guesses, fit_sharpness
from headwaiter.text.classifier import Likeness, blocks, inverse_root, tune
from headwaiter.text.embedder import Vectors

LANDMARKS = 1_500
# It studies the first texts only, which are in random order, and then gives its opinion of them all.
POOL = 16_000
CALIBRATION_ROWS = 2_000
GRADES = 4
# Keeps landmarks that are nearly the same from making their likenesses singular.
JITTER = 0.005
# A row whose scores for the two highest grades add up to this looks severe. It errs towards asking.
SEVERE = 0.25
UNKNOWN = -1


@dataclass(frozen=True, slots=True)
class Opinions:
    """One entry a text. A text that was learnt from is judged as if it had not been."""

    labels: Indices
    confidence: Floats
    grades: Indices
    severe: NDArray[np.bool_]


class Student:
    """Ridge regression on each text's likeness to some landmarks. Every method blocks.

    It starts from the labels and grades of the first texts, where UNKNOWN stands for no answer.
    """

    def __init__(
        self, texts: Sequence[str], vectors: Vectors, label_count: int, labels: Indices, grades: Indices
    ) -> None:
        self._texts, self._vectors, self._label_count = texts, vectors, label_count
        known = np.flatnonzero(labels != UNKNOWN)[:LANDMARKS]
        spelling, self._ridge = tune([texts[index] for index in known], self._floats(known), labels[known])
        landmarks = texts[:LANDMARKS], self._floats(slice(LANDMARKS))
        self._likeness = Likeness(*landmarks, spelling)
        self._whiten = inverse_root(self._likeness.of(*landmarks), JITTER).T
        self.pool = min(POOL, len(texts))
        self._features = np.empty((self.pool, len(self._whiten)), dtype=np.float32)
        for block in blocks(self.pool):
            self._features[block] = self._describe(block)
        self._gram = np.zeros_like(self._whiten)
        self._moments = np.zeros((len(self._whiten), label_count + GRADES), dtype=np.float32)
        self._labels = np.full(self.pool, UNKNOWN)
        self._sharpness = USUAL_SHARPNESS
        self.learn(np.arange(min(self.pool, len(labels))), labels[: self.pool], grades[: self.pool])

    def learn(self, rows: Indices, labels: Indices, grades: Indices) -> None:
        """Take in the answers for more rows of the pool."""
        known = labels != UNKNOWN
        rows, labels, grades = rows[known], labels[known], grades[known]
        self._labels[rows] = labels
        for block in blocks(len(rows)):
            features = self._features[rows[block]]
            targets = np.hstack([_one_hot(labels[block], self._label_count), _one_hot(grades[block], GRADES)])
            self._gram += features.T @ features
            self._moments += features.T @ targets
        self._root = inverse_root(self._gram.copy(), self._ridge)
        self._weights = self._root.T @ (self._root @ self._moments)
        learnt = np.flatnonzero(self._labels != UNKNOWN)[:CALIBRATION_ROWS]
        self._sharpness, _ = fit_sharpness(self._held_out(learnt), self._labels[learnt])

    def confidence(self) -> Floats:
        """For each row of the pool, the chance that its guess is the model's."""
        return best_guesses(self._features @ self._weights[:, :-GRADES], self._sharpness)[1]

    def opinions(self, block: slice) -> Opinions:
        features = self._features[block] if block.stop <= self.pool else self._describe(block)
        scores = features @ self._weights
        learnt = np.flatnonzero(self._labels[block] != UNKNOWN)
        scores[learnt, :-GRADES] = self._held_out(block.start + learnt)
        labels, confidence = best_guesses(scores[:, :-GRADES], self._sharpness)
        grades = scores[:, -GRADES:]
        return Opinions(labels, confidence, grades.argmax(axis=1), grades[:, 2:].sum(axis=1) >= SEVERE)

    def _held_out(self, rows: Indices) -> Floats:
        """The scores that each of these learnt rows would get if it alone were left out."""
        features = self._features[rows]
        leverage = np.minimum(np.square(features @ self._root.T).sum(axis=1, keepdims=True), 0.999)
        own = leverage * _one_hot(self._labels[rows], self._label_count)
        scores: Floats = (features @ self._weights[:, :-GRADES] - own) / (1 - leverage)
        return scores

    def _describe(self, block: slice) -> Floats:
        return self._likeness.of(self._texts[block], self._floats(block)) @ self._whiten

    def _floats(self, rows: slice | Indices) -> Vectors:
        return np.asarray(self._vectors[rows], dtype=np.float32)


def _one_hot(numbers: Indices, width: int) -> Floats:
    ones: Floats = (numbers[:, None] == np.arange(width)).astype(np.float32)
    return ones
