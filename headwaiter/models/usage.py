"""What an attempt cost, from the usage that the server reported or else from an estimate."""

from typing import Any

from headwaiter.models.draft import Draft
from headwaiter.models.prices import Price, estimate_tokens
from headwaiter.protocol.replies import Charge


def charge_for(draft: Draft, body: bytes, cap: int, price: Price | None) -> Charge:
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
        output_tokens or min(cap, draft.estimated_tokens()),
        cost_usd=None,
        estimated=not (input_tokens and output_tokens),
    )
    cached = _count(given, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens", "cached_tokens")
    charge.cached_tokens = min(cached, charge.input_tokens)
    charge.reasoning_tokens = min(_count(made, "reasoning_tokens"), charge.output_tokens)
    if price:
        writes = min(_count(given, "cache_write_tokens"), charge.input_tokens - charge.cached_tokens)
        charge.cost_usd = price.of(charge, writes)
    return charge


def _count(counts: Any, *names: str) -> int:
    for name in names if isinstance(counts, dict) else ():
        if isinstance(value := counts.get(name), int | float) and value > 0:
            return int(value)
    return 0
