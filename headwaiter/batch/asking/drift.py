"""Catches a model that changes its mind during a job, by asking about the same few texts now and then."""

import math
from collections.abc import Mapping, Sequence

from headwaiter.batch.asking.notebook import Answer, Check

LONG_JOB = 1_000
PANEL = 20
# One or two borderline texts may change with no drift at all.
CHANGES = 3


def interval(texts: int) -> int:
    """How many texts are asked between two checks. In a long job the panel adds 1% to them."""
    return max(LONG_JOB, min(texts // 3, 100 * PANEL))


def suspect_turns(checks: Sequence[Check], answers: Mapping[str, Answer]) -> list[tuple[float, float]]:
    """The stretches of requests, each from a good check to the next, within which a check failed.

    The first check goes out with the first request. Only the texts on which the two agree count later.
    """
    if not checks:
        return []
    first, *later = sorted(checks, key=lambda check: check.turn)
    steady = {
        text: label for text, label in first.labels.items() if answers.get(text, Answer()).label == label
    }
    stretches: list[tuple[float, float]] = []
    good, drifted = first.turn, False
    for check in later:
        if sum(check.labels.get(text, label) != label for text, label in steady.items()) >= CHANGES:
            drifted = True
            continue
        if drifted:
            stretches.append((good, check.turn))
        good, drifted = check.turn, False
    return [*stretches, (good, math.inf)] if drifted else stretches
