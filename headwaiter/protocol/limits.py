"""How far a task and a run may go before a person is brought in."""

import math
from dataclasses import dataclass, fields

from headwaiter.errors import BadInput


class _Default(float):
    """Tells the default dollar limit from one that the user set, which must be enforceable."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    deadline: float = 180
    """Seconds of work a task. Waiting for a person or a rate limit is free."""
    steps: int = 20
    """Model calls a task."""
    handoffs: int = 3
    min_confidence: float = 0.7
    tasks: int = 16
    tokens: int | None = 1_000_000
    cost_usd: float | None = _Default(2.0)
    tenant_usd_per_day: float | None = None
    wait: float | None = None
    """Seconds that an item may wait for a person before its run fails."""
    max_error: float | None = None
    """The share of unreviewed answers that may be wrong. Setting it turns on learned thresholds."""

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if value is None and name not in _REQUIRED:
                continue
            least, most, wanted = _RANGES.get(name, (1e-12, 1e15, "above 0"))
            if not isinstance(value, int | float) or math.isnan(value) or not least <= value <= most:
                raise BadInput(f"Limits({name}={value!r}) is not valid: it must be a number {wanted}.")

    @property
    def needs_prices(self) -> bool:
        chosen = self.cost_usd is not None and not isinstance(self.cost_usd, _Default)
        return chosen or self.tenant_usd_per_day is not None


_YEAR = 365 * 86_400
_REQUIRED = ("deadline", "steps", "handoffs", "min_confidence", "tasks")
_RANGES = {
    "deadline": (1e-3, _YEAR, "of seconds above 0, and at most a year"),
    "wait": (1e-3, _YEAR, "of seconds above 0, and at most a year"),
    "handoffs": (0, 1e15, "of 0 or more"),
    "min_confidence": (0, 1, "from 0 to 1"),
    "max_error": (1e-6, 0.999, "between 0 and 1"),
}
