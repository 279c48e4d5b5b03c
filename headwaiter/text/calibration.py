"""From a classifier's scores to chances, and from chances to the line under which a person should look."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import betaincinv, log_softmax, softmax

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

PRECISION = 0.95
# Fewer checks than this cannot show 5% error with 95% confidence, even if every one is right.
MIN_CHECKS = 59
# What the checks show is an estimate: keep this far to the safe side of it, as a quantile.
CAUTION = 0.7
USUAL_SHARPNESS = 6.0


def fit_sharpness(scores: Floats, truth: Indices) -> tuple[float, float]:
    """The factor that makes the softmax of held-out scores likeliest, and the log loss that is left."""

    def loss(log_factor: float) -> float:
        chances = log_softmax(np.exp(log_factor) * scores.astype(np.float64), axis=1)
        # Without the pull towards the usual, a few checks that are all right would mean certainty.
        pull = (log_factor - np.log(USUAL_SHARPNESS)) ** 2
        return float(2 * pull - chances[np.arange(len(truth)), truth].sum())

    best = minimize_scalar(loss, bounds=(-2, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)


def best_guesses(scores: Floats, sharpness: float) -> tuple[Indices, Floats]:
    """Each row's best column, and the chance that it is right."""
    return scores.argmax(axis=1), softmax(sharpness * scores, axis=1).max(axis=1)


def review_line(confidence: Floats, right: NDArray[np.bool_]) -> float | None:
    """The least confidence from which held-out guesses are right 95% of the time. None if there is none."""
    order = np.argsort(-confidence, kind="stable")
    accepted = np.arange(1, len(order) + 1)
    wrong = np.cumsum(~right[order])
    error = betaincinv(wrong + 1, np.maximum(accepted - wrong, 1e-9), CAUTION)
    safe = np.flatnonzero((error <= 1 - PRECISION) & (accepted >= MIN_CHECKS))
    if not len(safe):
        return None
    line = float(confidence[order[safe[-1]]])
    # Where every check is accepted, none speaks against a guess whose own chance is good enough.
    return min(line, PRECISION) if safe[-1] == len(order) - 1 else line
