"""A kind of request: its prompt, the shape of its reply, and the reading of as much of that as is whole."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jiter
import orjson

from headwaiter.models import ContentRefused, ContextTooLong, Request, Shape, User
from headwaiter.protocol.replies import Reply

Ask = Callable[[Request], Awaitable[Reply]]
Errand = Callable[[], Awaitable[None]]

# The model's own `concurrency` and `requests_per_minute` hold these back further.
AT_ONCE = 40
# Room in every output cap for a model that reasons before it answers.
THINKING_TOKENS = 4_000
TEXT = {"type": "string"}


@dataclass(frozen=True, slots=True)
class Question:
    system: str
    shape: Shape
    answer_tokens: int = 0

    def about(self, **data: Any) -> Request:
        turns = [User(orjson.dumps(data).decode())]
        return Request(self.system, turns, (), self.shape, THINKING_TOKENS + self.answer_tokens)


async def put(ask: Ask, request: Request) -> dict[str, Any] | None:
    """The reply's fields, or None if the model refused. One that was cut off has those before the cut."""
    try:
        reply = await ask(request)
    except (ContentRefused, ContextTooLong):
        return None
    try:
        fields = jiter.from_json(reply.text.encode(), partial_mode=True, allow_inf_nan=False)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def listed(fields: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = fields.get(key)
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []


# A small model that is held to a schema with no bounds goes round in circles until its output cap.


def array(items: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "maxItems": most}


def text_up_to(characters: int) -> dict[str, Any]:
    return TEXT | {"maxLength": characters}


async def run_errands(errands: Iterable[Errand]) -> None:
    """After a failure none is begun, but those under way may finish: they are being paid for."""
    waiting = iter(errands)
    failures: list[Exception] = []

    async def work() -> None:
        while not failures and (errand := next(waiting, None)):
            try:
                await errand()
            except Exception as failure:  # noqa: BLE001 - raised below
                failures.append(failure)

    async with asyncio.TaskGroup() as group:
        for _ in range(AT_ONCE):
            group.create_task(work())
            await asyncio.sleep(0)  # Making a request takes a moment, and live runs share the loop.
    if failures:
        raise failures[0]
