"""Language models behind one request shape. Read `request.py`, then `Line._attempt` in `line.py`.

A call passes two layers: `gateway` picks the model of a chain, and `line` tries that one until it answers.
Each attempt goes

    out:   stand_ins (restate it for this server) -> chat or responses (spell it) -> transport
    back:  stream (bytes to events) -> chat or responses (events to a draft) -> Reply

between a reservation and a charge, which `usage` works out. How servers differ is data: `quirks` has what
to send to each, and `failures` what their errors mean.
"""

from headwaiter.models.breaker import Breaker, backoff
from headwaiter.models.gateway import Gateway
from headwaiter.models.model import Model
from headwaiter.models.prices import HIDDEN_PROMPT, estimate_tokens
from headwaiter.models.prompting import prompt, record
from headwaiter.models.repair import whole_object
from headwaiter.models.request import (
    ContentRefused,
    ContextTooLong,
    Listener,
    Meter,
    ModelError,
    ModelUnavailable,
    Request,
    Shape,
    Tally,
    ToolOutput,
    Turn,
    User,
)

__all__ = [
    "HIDDEN_PROMPT",
    "Breaker",
    "ContentRefused",
    "ContextTooLong",
    "Gateway",
    "Listener",
    "Meter",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Request",
    "Shape",
    "Tally",
    "ToolOutput",
    "Turn",
    "User",
    "backoff",
    "estimate_tokens",
    "prompt",
    "record",
    "whole_object",
]
