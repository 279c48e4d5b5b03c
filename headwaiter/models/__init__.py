"""Language models behind one request shape: providers, retries, fallbacks and prices."""

from headwaiter.models.breaker import Breaker, backoff
from headwaiter.models.gateway import Gateway
from headwaiter.models.model import Model
from headwaiter.models.prices import estimate_tokens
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
