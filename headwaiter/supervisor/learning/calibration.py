"""The lowest threshold at which a specialist's unreviewed answers are wrong at most so often.

Reviewers see every doubtful answer and few confident ones, so verdicts cannot simply be counted. Answers
are grouped by confidence instead. Within a group the judged ones are a fair sample, and each stands for
its share of the whole group.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from headwaiter.storage.learning import Answers

#: The thresholds to choose from. The least is above the confidence of an answer that has no evidence.
LEVELS = (*(n / 100 for n in (*range(35, 90, 5), *range(90, 100))), 0.995, 0.998, 0.999, 1.0)
EVERYTHING = 1.01
"""The threshold that no answer reaches."""
#: Half of the 5% that is promised. The other half pays for choosing among several thresholds.
RISK = 0.025
#: With this many times the verdicts that a faultless specialist needs, they are no longer too few.
PATIENCE = 4


@dataclass(slots=True)
class Point:
    threshold: float
    escalated: float
    """The share of answers under the threshold."""
    error: float
    """The share of the others that is wrong."""
    bound: float
    """The most that `error` may really be."""
    sample: float
    """The size of a plain random sample that would say as much."""


@dataclass(slots=True)
class Calibration:
    threshold: float
    learned: bool
    results: int
    verdicts: int
    needs: int
    """How many more verdicts on confident answers it needs, if they all find the answer right."""
    curve: list[Point]


@dataclass(slots=True)
class _Group:
    answers: int = 0
    judged: int = 0
    wrong: int = 0


def calibrate(answers: Iterable[Answers], max_error: float, default: float) -> Calibration:
    """It imports scipy, so call it in a thread."""
    groups = [_Group() for _ in range(len(LEVELS) + 1)]
    for confidence, wrong, times in answers:
        group = groups[bisect_right(LEVELS, confidence)]
        group.answers += times
        group.judged += times * (wrong is not None)
        group.wrong += times * bool(wrong)
    results, verdicts = sum(group.answers for group in groups), sum(group.judged for group in groups)
    curve = _curve(groups[1:], results)
    safe = next((point.threshold for point in curve if point.bound <= max_error), None)
    needs = 0 if safe else _needs(next((p for p in curve if p.threshold >= _level(default)), None), max_error)
    return Calibration(default if needs else safe or EVERYTHING, not needs, results, verdicts, needs, curve)


def _level(confidence: float) -> float:
    return LEVELS[max(0, bisect_right(LEVELS, confidence) - 1)]


def _curve(groups: list[_Group], results: int) -> list[Point]:
    points = []
    above, unjudged, wrong, squares = 0, 0, 0.0, 0.0
    for level, group in zip(reversed(LEVELS), reversed(groups), strict=True):
        # A group with no verdict is taken to be no better than the next one down.
        above, unjudged = above + group.answers, unjudged + group.answers
        if group.judged:
            weight, unjudged = unjudged / group.judged, 0
            wrong += weight * group.wrong
            squares += weight**2 * group.judged
            error, sample = wrong / above, above**2 / squares  # Kish's effective sample size
            points.append(Point(level, 1 - above / results, error, _upper(error * sample, sample), sample))
    return points[::-1]


def _upper(wrong: float, sample: float) -> float:
    """Clopper and Pearson's exact bound on a share."""
    from scipy.special import betaincinv

    return float(betaincinv(wrong + 1, sample - wrong, 1 - RISK)) if wrong < sample else 1.0


def _needs(now: Point | None, max_error: float) -> int:
    """0 if the verdicts are plenty, or already show that the default lets too much through."""
    wrong, sample = (now.error * now.sample, now.sample) if now else (0, 0)
    faultless = math.ceil(math.log(RISK) / math.log1p(-max_error))
    room = math.ceil(PATIENCE * faultless - sample)
    if room <= 0 or 1 - _upper(sample - wrong, sample) > max_error:
        return 0
    return 1 + bisect_right(range(1, room), False, key=lambda more: _upper(wrong, sample + more) <= max_error)
