"""Labels for texts, learnt from examples by kernel ridge regression, whose cross-validation is exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from headwaiter.text.calibration import MIN_CHECKS, Floats, Indices, best_guesses, fit_sharpness, review_line
from headwaiter.text.embedder import Vectors, load_embedder
from headwaiter.text.features import Ngrams

# Fitting holds one float for each pair of examples: 576 MB at this many.
MAX_EXAMPLES = 12_000
# The larger suits labels that are often wrong or debatable. It is tried only under this accuracy.
RIDGES = (0.05, 0.3)
CLEAN = 0.8
STEEPNESS = 2.0
# How much spelling may count against meaning. It helps most in a language that the embedder knows little.
SPELLINGS = (0.15, 0.5, 0.85)
TRIAL_EXAMPLES = 1_000
# Likeness to this power is high only between near copies.
CLOSELY = 4
# How freely the examples may share an offset that the hints lack. See `_fit`.
OFFSET = 10.0
NEAREST = 3
BLOCK = 500


def meanings(texts: Sequence[str]) -> Vectors:
    """Embeddings, each shortened by as much of its text as the embedder cannot read."""
    embedder = load_embedder()
    read = np.array([embedder.reads(text) for text in texts], dtype=np.float32)
    vectors: Vectors = embedder.embed(texts) * np.sqrt(read)[:, None]
    return vectors


class Likeness:
    """How alike any text is to each of some known ones, in meaning and spelling, from 0 to 1."""

    def __init__(self, texts: Sequence[str], vectors: Vectors, spelling: float) -> None:
        self._ngrams = Ngrams(texts)
        self._meaning = 1 - spelling
        self._meant = self._meaning * vectors.T
        self._spelt = self._spell(texts, vectors).T.tocsr()

    def of(self, texts: Sequence[str], vectors: Vectors) -> Floats:
        """One row a text, one column a known text."""
        likeness = np.empty((len(texts), self._meant.shape[1]), dtype=np.float32)
        for block in blocks(len(texts)):
            spelt = self._spell(texts[block], vectors[block]) @ self._spelt
            likeness[block] = np.exp(STEEPNESS * (vectors[block] @ self._meant + spelt.toarray() - 1))
        return likeness

    def _spell(self, texts: Sequence[str], vectors: Vectors) -> csr_matrix:
        """The n-grams take the weight that each text's meaning leaves."""
        left = 1 - self._meaning * np.square(vectors).sum(axis=1, keepdims=True)
        return self._ngrams.transform(texts).multiply(np.sqrt(left)).tocsr()


@dataclass(frozen=True, slots=True)
class Guesses:
    labels: Indices
    confidence: Floats
    sure: NDArray[np.bool_]
    """Of the guesses that are sure, about 95% are right."""
    nearest: Indices
    """For each text, the few examples most like it, the closest first."""


class Classifier:
    """Learns labels, numbered from 0, from distinct texts. It blocks, and is thread-safe once made.

    The first `hints` texts are the labels' names or descriptions. They teach, but they are unlike the
    texts to come, so they are no evidence of how well it does.
    """

    def __init__(self, texts: Sequence[str], vectors: Vectors, labels: Indices, hints: int = 0) -> None:
        spelling, ridge = tune(texts, vectors, labels, hints)
        self._likeness = Likeness(texts, vectors, spelling)
        self._hints, truth = hints, labels[hints:]
        self._untaught = float(np.isin(labels[:hints], truth, invert=True).mean()) if hints else 0.0
        likeness = self._likeness.of(texts, vectors)
        self._favour_near_copies(likeness[hints:])
        self._weights, held_out = _fit(likeness, labels, ridge, hints)
        self._sharpness, _ = fit_sharpness(held_out[hints:], truth)
        guessed, confidence = best_guesses(held_out[hints:], self._sharpness)
        self._checked = np.unique(truth)
        self.checks = len(truth)
        self.right = int((guessed == truth).sum())
        # With examples of one label alone, every check passes and shows nothing.
        self.line = review_line(confidence, guessed == truth) if len(self._checked) > 1 else None

    def guess(self, texts: Sequence[str], vectors: Vectors) -> Guesses:
        """A text's guess does not depend on the others. Pass a block at a time."""
        likeness = self._likeness.of(texts, vectors)
        self._favour_near_copies(likeness)
        labels, confidence = best_guesses(likeness @ self._weights, self._sharpness)
        nearest = self._hints + np.argsort(-likeness[:, self._hints :], axis=1)[:, :NEAREST]
        line = np.inf if self.line is None else self.line
        return Guesses(labels, confidence, (confidence >= line) & np.isin(labels, self._checked), nearest)

    def _favour_near_copies(self, likeness: Floats) -> None:
        """While labels lack examples, those given say little of texts at large, but much of their like."""
        for block in blocks(len(likeness) if self._untaught else 0):
            to_examples = likeness[block, self._hints :]
            to_examples += self._untaught * to_examples**CLOSELY


def tune(texts: Sequence[str], vectors: Vectors, labels: Indices, hints: int = 0) -> tuple[float, float]:
    """The weight of spelling and the ridge under which a sample of the examples best predict one another."""
    trial = hints + np.random.default_rng(0).permutation(len(texts) - hints)[:TRIAL_EXAMPLES]
    if len(trial) < MIN_CHECKS or len(np.unique(labels[trial])) == len(trial):
        return SPELLINGS[0], RIDGES[0]
    sample = [texts[index] for index in trial]
    losses = {}
    for spelling in SPELLINGS:
        likeness = Likeness(sample, vectors[trial], spelling).of(sample, vectors[trial])
        for ridge in RIDGES:
            _, held_out = _fit(likeness.copy(), labels[trial], ridge)
            _, losses[spelling, ridge] = fit_sharpness(held_out, labels[trial])
            if (held_out.argmax(axis=1) == labels[trial]).mean() >= CLEAN:
                break
    return min(losses, key=losses.__getitem__)


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))


def inverse_root(matrix: Floats, ridge: float) -> Floats:
    """The triangle R for which RᵀR is the inverse of `matrix` + `ridge`·I. It is made in the matrix's place.

    A Cholesky factor, inverted a band at a time: LAPACK's own would hold the GIL for seconds.
    """
    matrix[np.diag_indices_from(matrix)] += ridge
    for band in blocks(len(matrix)):
        done = matrix[: band.start, : band.start]
        factor = matrix[band, : band.start] @ done.T
        corner = np.linalg.inv(np.linalg.cholesky(matrix[band, band] - factor @ factor.T))
        matrix[band, : band.start] = -corner.astype(np.float32) @ (factor @ done)
        matrix[band, band] = corner
        matrix[band, band.stop :] = 0
    return matrix


def _fit(likeness: Floats, labels: Indices, ridge: float, hints: int = 0) -> tuple[Floats, Floats]:
    """The weights, and the scores that each example would get if it alone were left out.

    Any comment is more like another comment than like a label's description, so a few examples would draw
    every text to their own labels. The examples therefore share an offset for each label, which takes up
    that pull and is left out of all scores. It is a rank-one update of the inverse (Sherman and Morrison).
    """
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    root = inverse_root(likeness, ridge)
    shares = (np.arange(len(labels)) >= (hints or len(labels))).astype(np.float32)
    pull = root.T @ (root @ shares)
    lean = pull / (shares @ pull + 1 / OFFSET)
    offset = lean @ targets
    weights = root.T @ (root @ targets) - np.outer(pull, offset)
    missed = weights / (np.einsum("ij,ij->j", root, root) - pull * lean)[:, None]
    return weights, targets - missed - (offset - lean[:, None] * missed)
