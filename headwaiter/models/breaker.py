"""When to try a failing service again, and when to leave it alone."""

import random
from time import monotonic

FIRST_WAIT = 0.25
LONGEST_WAIT = 20.0
THRESHOLD = 5
COOLDOWN_SECONDS = 15


def backoff(attempt: int) -> float:
    """Seconds to wait after failed attempt number `attempt`, counted from 0."""
    return min(FIRST_WAIT * 2.0 ** min(attempt, 16), LONGEST_WAIT) * random.uniform(0.5, 1)


class Breaker:
    """Opens after THRESHOLD failures in a row, then lets one trial through every COOLDOWN_SECONDS.

    Report a call once, after its retries. Counting attempts would open it on a service that is only flaky.
    """

    def __init__(self) -> None:
        self._failures = 0
        self._next_trial = 0.0

    @property
    def open(self) -> bool:
        return self._failures >= THRESHOLD

    def allows(self) -> bool:
        if not self.open:
            return True
        if monotonic() < self._next_trial:
            return False
        # Booked now, so that a trial which is cancelled and never reports does not block the next.
        self._next_trial = monotonic() + COOLDOWN_SECONDS
        return True

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        self._next_trial = monotonic() + COOLDOWN_SECONDS
