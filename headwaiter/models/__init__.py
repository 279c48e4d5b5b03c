"""Language models behind one request shape: providers, retries, fallbacks and prices."""

from headwaiter.models.breaker import Breaker, backoff
from headwaiter.models.gateway import Gateway
from headwaiter.models.model import Model
from headwaiter.models.prices import estimate_tokens
from headwaiter.models.request import (
    ContentRefused,
    ContextTooLong,
    Listener,
    Meter,
    ModelError,
    ModelUnavailable,
    Request,
    Shape,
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
    "ToolOutput",
    "Turn",
    "User",
    "backoff",
    "estimate_tokens",
]
