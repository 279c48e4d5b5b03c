"""Records how a call ended: its result as plain JSON, or its cause, and what it did to `ctx.state`."""

from contextlib import suppress
from typing import Any

import orjson
from pydantic import ConfigDict, TypeAdapter

from headwaiter.errors import BadInput
from headwaiter.protocol.events import Outcome, ToolFinished
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, CallStatus
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import TimedOut, log_fault, printable

LARGEST_RESULT = 10_000_000
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="null"))
_NOT_JSON = (ValueError, TypeError, RecursionError)

Changes = dict[str, Any] | None


class CalledOff(Exception):
    """A write's intent was recorded, but its task was stopped before the attempt."""


_REFUSALS = (ToolError, Escalate, CalledOff)


def record(
    desk: Desk, call: Call, outcome: Outcome, result: Any, state: Changes = None, halts: Kind | None = None
) -> None:
    if call.status is not CallStatus.DONE:  # A cancellation may have closed it just now.
        desk.journal.record(
            ToolFinished(
                task_id=call.task_id,
                call_id=call.id,
                tool=call.tool,
                outcome=outcome,
                result=result,
                state=state,
                halts=halts,
            )
        )


def succeeded(desk: Desk, call: Call, result: Any, state: Changes = None) -> None:
    record(desk, call, Outcome.EMPTY if not call.write and _is_empty(result) else Outcome.OK, result, state)


def failed(desk: Desk, call: Call, error: Exception, state: Changes = None) -> None:
    """Only a refusal says that a write did nothing, and it says so only of this attempt."""
    why = describe(desk, call, error)
    if call.write and not isinstance(error, _REFUSALS):
        record(desk, call, Outcome.UNKNOWN, why)
    elif call.unknowns:
        record(desk, call, Outcome.UNKNOWN, why, state)
    elif isinstance(error, CalledOff):
        record(desk, call, Outcome.SKIPPED, why)
    else:
        record(desk, call, Outcome.ERROR, why, state, _halts(error))


def _halts(error: Exception) -> Kind | None:
    if isinstance(error, Escalate):
        return Kind.REQUESTED
    return Kind.STUCK if isinstance(error, ToolError) and error.kind == "fatal" else None


def describe(desk: Desk, call: Call, error: Exception) -> str:
    """The cause, for a model or a person. Never a traceback."""
    text = str(error)
    if not isinstance(error, (*_REFUSALS, TimedOut)):
        log_fault(f'Tool "{call.tool}"', error, desk.state.id)
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return clip(desk.office.redact(printable(text)), 2000) or "No reason was given."


def plain(value: Any) -> Any:
    """A result as JSON, or else as text. It never fails, because a write that happened must be recorded."""
    with suppress(*_NOT_JSON):
        text = _json(value)
        if len(text) > LARGEST_RESULT:
            return f"{text[:LARGEST_RESULT].decode(errors='ignore')} [cut: results are limited to 10 MB]"
        return _storable(text)
    with suppress(Exception):  # A `__repr__` may raise, or recurse too far.
        return printable(value if isinstance(value, str) else repr(value))[:LARGEST_RESULT]
    return f"[a {type(value).__name__} that cannot be shown]"


def changes(before: dict[str, Any], after: dict[str, Any]) -> Changes:
    """Key by key, so that tools running at once keep each other's changes to `ctx.state`."""
    if before == after:
        return None
    changed = {str(key): _exact(key, value) for key, value in after.items() if before.get(key) != value}
    return dict.fromkeys(before.keys() - after.keys()) | changed


def _exact(key: str, value: Any) -> Any:
    """Later tools rely on the state, so unlike a result it is never cut or turned to text."""
    with suppress(*_NOT_JSON):
        if len(text := _json(value)) <= LARGEST_RESULT:
            return _storable(text)
    raise BadInput(f"ctx.state[{key!r}] was not stored. Keep a value to 10 MB of JSON, 200 levels deep.")


def _json(value: Any) -> bytes:
    return _ANYTHING.dump_json(value, by_alias=True, fallback=str, warnings=False)


def _storable(text: bytes) -> Any:
    value = orjson.loads(text)
    orjson.dumps([[[[[[value]]]]]])  # It must fit orjson's limit on nesting inside any event.
    return value


def _is_empty(result: Any) -> bool:
    if isinstance(result, dict) and [] in result.values():
        return not any(result.values())
    return result is None or result in ("", [], {})
