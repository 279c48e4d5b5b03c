"""The most that an attempt can cost, and what it did: as the server reported, or else by an estimate."""

import logging
from typing import Any

from headwaiter.models.draft import Draft
from headwaiter.models.model import Model
from headwaiter.models.prices import HIDDEN_PROMPT, estimate_tokens
from headwaiter.protocol.replies import Charge

log = logging.getLogger("headwaiter")

ROUNDING = 1e-9


class Tariff:
    def __init__(self, model: Model, *, tells_cost: bool) -> None:
        self._name, self._price, self._window = model.name, model.rates, model.window
        self._tells_cost = tells_cost
        self._more_input, self._more_output, self._markup = HIDDEN_PROMPT, 0, 1.0

    def most(self, size: int, cap: int) -> Charge:
        """A token for each byte of the request, since none is shorter, the cap, and the margins."""
        tokens = size + self._more_input, cap + self._more_output
        usd = self._price.at_most(*tokens) * self._markup if self._price else None
        return Charge(*tokens, usd, estimated=True)

    def charge(self, draft: Draft, body: bytes, reserved: Charge) -> Charge:
        charge, cache_writes = _tokens(draft, body)
        if self._price:
            charge.cost_usd = self._price.of(charge, cache_writes)
            if self._tells_cost and isinstance(cost := draft.usage.get("cost"), int | float):
                # With the user's own key upstream this is only the router's fee, so it never lowers a charge.
                charge.cost_usd = max(cost, charge.cost_usd)
        if _exceeds(charge, reserved):
            self._widen_margins(charge, len(body), draft.cap)
        return charge

    def _widen_margins(self, charge: Charge, size: int, cap: int) -> None:
        """Some servers add a long prompt, leave reasoning out of the cap, or route to a dearer provider."""
        most, usd = self.most(size, cap), charge.cost_usd or 0
        if not _exceeds(charge, most):  # Another call has widened them meanwhile.
            return
        log.warning(
            'Model "%s" charged more than was reserved (%d tokens and $%.4g, against %d and $%.4g), so a '
            "budget may be passed by that much. Later calls reserve more.",
            *(self._name, charge.tokens, usd, most.tokens, most.cost_usd or 0),
        )
        # No call takes more than the window, and one absurd report must not stop every run after it.
        self._more_input = max(self._more_input, min(charge.input_tokens - size, self._window))
        self._more_output = max(self._more_output, min(charge.output_tokens - cap, self._window))
        if self._price and (listed := self._price.at_most(charge.input_tokens, charge.output_tokens)):
            self._markup = max(self._markup, usd / listed)


def _exceeds(charge: Charge, most: Charge) -> bool:
    return charge.tokens > most.tokens or (charge.cost_usd or 0) > (most.cost_usd or 0) + ROUNDING


def _tokens(draft: Draft, body: bytes) -> tuple[Charge, int]:
    """The charge with no price yet, and how many of its input tokens were written to the cache."""
    usage = draft.usage
    given = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    made = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    input_tokens = _count(usage, "prompt_tokens", "input_tokens")
    output_tokens = _count(usage, "completion_tokens", "output_tokens")
    if input_tokens:
        # Gemini and Grok leave reasoning out of the output's count, but not out of the total or the bill.
        output_tokens = max(output_tokens, _count(usage, "total_tokens") - input_tokens)
    charge = Charge(
        input_tokens or estimate_tokens(body.decode()),
        output_tokens or draft.estimated_tokens(),
        cost_usd=None,
        estimated=not (input_tokens and output_tokens),
    )
    cached = _count(given, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens", "cached_tokens")
    charge.cached_tokens = min(cached, charge.input_tokens)
    charge.reasoning_tokens = min(_count(made, "reasoning_tokens"), charge.output_tokens)
    return charge, min(_count(given, "cache_write_tokens"), charge.input_tokens - charge.cached_tokens)


def _count(counts: Any, *names: str) -> int:
    for name in names if isinstance(counts, dict) else ():
        if isinstance(value := counts.get(name), (int, float)) and value > 0:
            return int(value)
    return 0
