"""Ollama drops the oldest messages of a prompt that does not fit, the goal first, and answers as usual."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import orjson

from headwaiter.models.failures import Cause, Failure
from headwaiter.models.prices import estimate_tokens

if TYPE_CHECKING:
    from headwaiter.models.transport import Transport

FINGERPRINT = "fp_ollama"
PATH = "/api/ps"
PATIENCE = 5
SMALLEST_WINDOW = 1024
# Ids and numbers take more tokens than the estimate gives them.
MARGIN = 1.5
WAY_OUT = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set context_window to the same"


async def loaded_window(transport: Transport, name: str) -> int | None:
    """The window that the model was loaded with, unless a proxy or an old version keeps it back."""
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE):
            await transport.send(PATH, b"", body.extend)
        loaded = {model["name"].lower(): model for model in orjson.loads(body)["models"]}
        return int((loaded.get(name.lower()) or loaded[f"{name.lower()}:latest"])["context_length"])
    except (Failure, TimeoutError, ValueError, LookupError, TypeError):
        return None


def refuse_if_cut(fields: dict[str, Any], read: int, loaded: int | None, assumed: int) -> None:
    """`read` is how many tokens of the prompt the server says that it took."""
    turns = fields["messages"]
    sent = _tokens([turns, fields.get("tools")])
    # It drops no more than it must, so nothing went if there is still room for the longest turn.
    longest = max((_tokens(turn) for turn in turns if turn["role"] != "system"), default=0)
    may_not_fit = min(MARGIN * sent, read + MARGIN * longest) > (loaded or assumed)
    plainly_short = SMALLEST_WINDOW <= read < _tokens([turn["content"] for turn in turns]) / 2
    if may_not_fit or (plainly_short and not loaded):
        detail = f"Ollama read {read} tokens of about {sent}, and may have dropped some. {WAY_OUT}"
        raise Failure(Cause.CONTEXT, detail)


def _tokens(part: Any) -> int:
    return estimate_tokens(orjson.dumps(part).decode())
