"""The team's own checks on what comes in and what goes out. One that fails lets nothing through."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from pydantic import BaseModel

from headwaiter.protocol.events import Exchange, InputChecked
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.specialists.context import Escalate, ToolContext, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import HOOK_SECONDS, invoke, log_fault, printable
from headwaiter.specialists.references import as_json
from headwaiter.specialists.signature import read_model

Guard = Callable[[str, ToolContext], Any]
"""Returns the text to use, or raises `Escalate`."""

_ESCAPE = re.compile(r"\\(?:u....|.)")


async def guarded(guards: Sequence[Guard], desk: Desk, text: str, what: str) -> str:
    for guard in guards:
        name = getattr(guard, "__name__", "guard")
        flag = partial(Halt, Kind.FLAGGED, text=text, guard=name)
        try:
            passed = await invoke(guard, HOOK_SECONDS, text, desk.context())
        except Escalate as stop:
            raise flag(f"A guard stopped {what}: {printable(stop.summary)}") from None
        except Exception as error:  # noqa: BLE001 - it is the team's code
            log_fault(f'Guard "{name}"', error, desk.state.id)
            raise flag(f'Guard "{name}" raised {type(error).__name__} on {what}.') from None
        if not isinstance(passed, str):
            raise flag(f'Guard "{name}" returned no text for {what}.')
        text = printable(passed)
    return text


async def guard_input(guards: Sequence[Guard], desk: Desk) -> None:
    state = desk.state
    check = partial(guarded, guards, desk, what="the user's message")
    checked = InputChecked(task_id=desk.task.id, text=await check(state.requests[state.checked]))
    for turn in () if state.checked else state.started.history:
        with suppress(Halt):  # A turn that is over needs no person: it is left out.
            checked.history.append(Exchange(await check(turn.goal), await check(turn.answer)))
    desk.journal.record(checked)


async def guard_typed(guards: Sequence[Guard], desk: Desk, output: Any, shape: type[BaseModel] | None) -> Any:
    """Guards see typed output as JSON. They may edit it, as long as it still fits its model.

    What a guard puts around it, such as a disclaimer, is meant for the answer, and is left out.
    """
    written = _ESCAPE.sub(_unescaped, as_json(output))
    passed = await guarded(guards, desk, written, "the answer's output")
    if written in passed:
        return output
    with suppress(ValueError, TypeError, ToolError):
        edited = as_json(json.JSONDecoder(strict=False).raw_decode(passed, passed.index(written[0]))[0])
        if shape:
            # Only a check: its validators have converted the values once.
            read_model(shape, edited, "output")
            return orjson.loads(edited)
    raise Halt(
        Kind.FLAGGED, "A guard changed the answer's output so that it is no longer valid.", text=written
    )


def _unescaped(escape: re.Match[str]) -> str:
    r"""The letter of `\n` would join the next word, and hide it from a guard that looks for whole words."""
    return escape[0] if escape[0] in (r"\"", r"\\") else str(json.loads(f'"{escape[0]}"'))
