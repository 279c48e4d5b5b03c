"""What the job's three kinds of request share: their prompts, their schemas and the reading of JSON."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import jiter
import orjson

from headwaiter.models import Request, User
from headwaiter.protocol.replies import Reply

Ask = Callable[[Request], Awaitable[Reply]]

# Room in every output cap for a model that reasons before it answers.
THINKING_TOKENS = 4_000
TEXT = {"type": "string"}


def prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text("utf-8").strip()


def record(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


# A small model that is held to a schema with no bounds goes round in circles until its output cap.


def array(items: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "maxItems": most}


def text_up_to(characters: int) -> dict[str, Any]:
    return TEXT | {"maxLength": characters}


def say(**fields: Any) -> list[User]:
    return [User(orjson.dumps(fields).decode())]


def read_object(reply: Reply) -> dict[str, Any]:
    """As much of the reply as is whole: one that was cut off still holds the rows before the cut."""
    try:
        value = jiter.from_json(reply.text.encode(), partial_mode=True, allow_inf_nan=False)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def listed(fields: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = fields.get(key)
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []
