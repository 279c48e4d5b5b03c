import csv
import random
from collections import Counter

import numpy as np

from headwaiter.text.calibration import review_line
from headwaiter.text.classifier import Classifier, inverse_root, meanings


def test_ten_examples_a_label_are_enough_to_know_which_rows_to_trust(shared):
    with (shared / "data/banking77/train.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    random.Random(0).shuffle(rows)
    seen, taught, held = Counter(), [], []
    for text, label in rows:
        seen[label] += 1
        (taught if seen[label] <= 10 else held if seen[label] <= 17 else []).append((text, label))
    names = sorted(seen)

    def split(part):
        texts = [text for text, _ in part]
        return texts, meanings(texts), np.array([names.index(label) for _, label in part])

    texts, vectors, truth = split(held)
    guesses = Classifier(*split(taught)).guess(texts, vectors)
    right = guesses.labels == truth
    assert right.mean() > 0.81
    assert guesses.sure.mean() > 0.6 and right[guesses.sure].mean() > 0.93


def test_no_line_is_drawn_from_too_few_checks_or_too_many_misses():
    confidence = np.linspace(1, 0.5, 200, dtype=np.float32)
    assert review_line(confidence[:58], np.ones(58, dtype=bool)) is None
    assert review_line(confidence, np.arange(200) % 10 > 0) is None
    assert confidence[105] <= review_line(confidence, np.arange(200) < 100) <= confidence[99]


def test_the_banded_inverse_is_the_inverse():
    points = np.random.default_rng(0).normal(size=(1_100, 50)).astype(np.float32) / 7
    matrix = points @ points.T
    root = inverse_root(matrix.copy(), 0.05)
    assert np.allclose(root.T @ root @ (matrix + 0.05 * np.eye(1_100)), np.eye(1_100), atol=0.01)
