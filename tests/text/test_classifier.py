import csv
import random
from collections import Counter

import numpy as np
import pytest

from headwaiter.text.calibration import review_line
from headwaiter.text.classifier import Classifier, _fit, inverse_root, meanings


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


HINTS = ["Wrong charges and refunds", "Late or lost parcels", "Broken or faulty goods", "Thanks and praise"]
# Model-written comments, four wordings a label.
WORDINGS = [
    "I was charged twice for {}|No refund for {} yet|The invoice for {} is wrong|You overcharged me for {}",
    "{} arrived a week late|The courier lost {}|{} was never delivered|The parcel with {} is missing",
    "{} broke after a day|{} is cracked|{} stopped working|{} is defective",
    "Love {}, thanks|{} is excellent|Very happy with {}|Thank you so much for {}",
]
GOODS = ["the lamp", "my kettle", "the red chair", "our tent", "the blender", "my boots"]
COMMENTS = [(w.format(g), label) for label, own in enumerate(WORDINGS) for w in own.split("|") for g in GOODS]


def labels_after(examples, texts):
    taught = [*HINTS, *(text for text, _ in examples)]
    labels = np.array([*range(len(HINTS)), *(label for _, label in examples)])
    return Classifier(taught, meanings(taught), labels, len(HINTS)).guess(texts, meanings(texts)).labels


@pytest.mark.parametrize("examples", [COMMENTS[24:25], COMMENTS[24:48:7], COMMENTS[24:72:5]], ids=len)
def test_a_few_corrections_do_not_draw_other_rows_to_their_labels(examples):
    texts, truth = zip(*COMMENTS, strict=True)
    assert (labels_after(examples, texts) == truth).mean() > 0.9


def test_one_correction_moves_the_rows_that_say_nearly_the_same():
    texts = ["The invoice for the lamp is wrong!", "The courier lost our tent"]
    assert list(labels_after([], texts)) == [0, 1]
    assert list(labels_after([("The invoice for the lamp is wrong", 2)], texts)) == [2, 1]


def test_held_out_scores_are_those_of_a_fit_without_that_example():
    points = np.random.default_rng(0).normal(size=(12, 20)).astype(np.float32) / 4
    likeness, labels = points @ points.T + 0.2, np.arange(12) % 3
    _, held_out = _fit(likeness.copy(), labels, 0.05, hints=3)
    weights, _ = _fit(likeness[:-1, :-1].copy(), labels[:-1], 0.05, hints=3)
    assert np.allclose(held_out[-1], likeness[-1, :-1] @ weights, atol=1e-3)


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
