"""What tokens cost, and how many a model can take."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from headwaiter.protocol.replies import Charge

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Tokens reserved with every call for what a server adds: its chat template, its own words about tools.
HIDDEN_PROMPT = 1024


def estimate_tokens(text: str) -> int:
    """About four ASCII characters make a token, and so does one Chinese character."""
    if text.isascii():
        return (len(text) + 3) // 4
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return (2 * len(text) + 3 * extra_bytes + 7) // 8


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    reasoning: float


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[tuple[int, Rates], ...]
    """The rates for a prompt of more than so many tokens, highest first. The last is for any prompt."""

    @classmethod
    def flat(cls, input: float, output: float) -> Price:
        return cls(((-1, Rates(input, output, input, input, output)),))

    def of(self, charge: Charge, cache_writes: int = 0) -> float:
        rates = self._rates(charge.input_tokens)
        return (
            (charge.input_tokens - charge.cached_tokens - cache_writes) * rates.input
            + charge.cached_tokens * rates.cache_read
            + cache_writes * rates.cache_write
            + (charge.output_tokens - charge.reasoning_tokens) * rates.output
            + charge.reasoning_tokens * rates.reasoning
        ) / 1e6

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        rates = self._rates(input_tokens)
        return (
            input_tokens * max(rates.input, rates.cache_write)
            + output_tokens * max(rates.output, rates.reasoning)
        ) / 1e6

    def _rates(self, input_tokens: int) -> Rates:
        for start, rates in self.tiers[:-1]:
            if input_tokens > start:
                return rates
        return self.tiers[-1][1]


@dataclass(frozen=True, slots=True)
class Listing:
    price: Price | None = None
    window: int | None = None


@cache
def listing(name: str, url: str) -> Listing:
    """Look a model up in genai-prices' bundled table. Slow the first time."""
    from genai_prices.data_snapshot import get_snapshot

    # A host that the table does not know may be a gateway in front of a model that it does.
    for host in (url, None):
        try:
            _, found = get_snapshot().find_provider_model(name, None, None, host)
        except LookupError:
            continue
        return Listing(_price(found), found.context_window)
    return Listing()


def _price(found: ModelInfo) -> Price | None:
    # Some providers charge by the time of day. A budget must hold at the dearest hour.
    now = datetime.now(UTC)
    hours = [found.get_prices(now + timedelta(hours=hour)) for hour in range(24)]
    if any(hour.input_mtok is None or hour.output_mtok is None for hour in hours):
        return None
    prices = max(hours, key=lambda hour: astuple(_rates(hour, 0)))
    starts = {tier.start for rate in vars(prices).values() for tier in getattr(rate, "tiers", ())}
    return Price(tuple((start, _rates(prices, start + 1)) for start in sorted({-1, *starts}, reverse=True)))


def _rates(prices: ModelPrice, input_tokens: int) -> Rates:
    def rate(listed: Any, otherwise: float = 0) -> float:
        if listed is None:
            return otherwise
        reached = [tier.price for tier in getattr(listed, "tiers", ()) if input_tokens > tier.start]
        return float(reached[-1] if reached else getattr(listed, "base", listed))

    input, output = rate(prices.input_mtok), rate(prices.output_mtok)
    return Rates(
        input,
        output,
        cache_read=rate(prices.cache_read_mtok, input),
        cache_write=rate(prices.cache_write_mtok, input),
        reasoning=rate(prices.output_reasoning_mtok, output),
    )
