"""Events, runs and items to and from JSON."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args

import orjson
from pydantic import TypeAdapter

from headwaiter.errors import Unavailable
from headwaiter.protocol import events

T = TypeVar("T")

UPDATES: dict[str, type[events.Update]] = {
    get_args(kind.__annotations__["type"])[0]: kind
    for kind in vars(events).values()
    if isinstance(kind, type) and kind is not events.Event and issubclass(kind, events.Update)
}


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def decode(shape: type[T], value: bytes | dict[str, Any]) -> T:
    decoded: T = _adapter(shape).validate_python(orjson.loads(value) if isinstance(value, bytes) else value)
    return decoded


def decode_update(fields: dict[str, Any]) -> events.Update:
    if fields["type"] not in UPDATES:
        raise Unavailable(f'The event "{fields["type"]}" is from a newer Headwaiter. Upgrade to read it.')
    return decode(UPDATES[fields["type"]], fields)


def decode_event(body: bytes) -> events.Event:
    event = decode_update(orjson.loads(body))
    assert isinstance(event, events.Event)
    return event


def encode(value: object) -> bytes:
    """For JSON that is kept a while: orjson's bytes take at least 4 KB, and up to ten times their size."""
    return memoryview(orjson.dumps(value, option=orjson.OPT_UTC_Z)).tobytes()


def to_json(value: object) -> Any:
    """Any of our shapes as plain dicts and lists."""
    return orjson.loads(orjson.dumps(value))
