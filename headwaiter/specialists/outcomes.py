"""Records how a call ended."""

from typing import Any

from headwaiter.protocol.events import Outcome, ToolFinished
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, CallStatus
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import TimedOut, log_fault, plain, printable

Changes = dict[str, Any] | None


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
    """This attempt did nothing. If an earlier one may have written, that is still unknown."""
    halts = None
    if isinstance(error, Escalate):
        halts = Kind.REQUESTED
    elif isinstance(error, ToolError) and error.kind == "fatal":
        halts = Kind.STUCK
    if call.unknowns:
        record(desk, call, Outcome.UNKNOWN, describe(desk, call, error), state)
    else:
        record(desk, call, Outcome.ERROR, describe(desk, call, error), state, halts)


def describe(desk: Desk, call: Call, error: Exception) -> str:
    """The cause, for a model or a person. Never a traceback."""
    text = str(error)
    if not isinstance(error, ToolError | Escalate | TimedOut):
        log_fault(f'Tool "{call.tool}"', error, desk.state.id)
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return clip(desk.office.redact(printable(text)), 2000) or "No reason was given."


def changes(before: dict[str, Any], after: dict[str, Any]) -> Changes:
    """Key by key, so that tools running at once keep each other's changes to `ctx.state`."""
    if before == after:
        return None
    changed = {str(key): plain(value) for key, value in after.items() if before.get(key) != value}
    return dict.fromkeys(before.keys() - after.keys()) | changed


def _is_empty(result: Any) -> bool:
    if isinstance(result, dict) and [] in result.values():
        return not any(result.values())
    return result is None or result in ("", [], {})
