"""Context travels by reference: anything large is cut to a preview that `read_context` reads further."""

from typing import Any

import orjson

from headwaiter.models import Shape
from headwaiter.protocol.events import Outcome
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import Call, State, Task
from headwaiter.schemas import Validator
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.signature import read_object

READ_CONTEXT = Shape(
    "read_context",
    "Read more of something that was cut short.",
    {
        "type": "object",
        "properties": {
            "ref": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "The character to start from."},
            "find": {"type": "string", "description": "Skip ahead to this text."},
        },
        "required": ["ref"],
    },
)
_VALID = Validator(READ_CONTEXT.schema)


def preview_length(window: int) -> int:
    """In characters: about an eighth of the window, for English."""
    return min(16_000, window // 2)


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def spell(tool: str, arguments: dict[str, Any]) -> str:
    """A call, for a person to read."""
    values = (f"{name}={clip(as_json(value), 200)}" for name, value in arguments.items())
    return f"{tool}({', '.join(values)})"


def result_text(call: Call) -> str:
    if call.text is None:
        call.text = as_text(call.result)
    return call.text


def task_text(task: Task) -> str:
    if task.result is None:
        return ""
    output = task.result.output
    return task.result.answer if output is None else f"{task.result.answer}\nOutput: {as_text(output)}"


class Previews:
    """Cuts what goes into one prompt, and remembers whether anything was cut."""

    def __init__(self, window: int, *, readable: bool = True) -> None:
        self.length = preview_length(window)
        self.goal_length = window
        self.cut_something = False
        self._readable = readable

    def show(self, source: str, ref: str, text: str, length: int | None = None) -> str:
        length = length or self.length
        if len(text) <= length:
            return data(source, text)
        self.cut_something = True
        more = f' For more: read_context(ref="{ref}", offset={length}).' if self._readable else ""
        return f"{data(source, text[:length])}\nThat is the first {length} of {len(text)} characters.{more}"

    def outcome(self, call: Call, length: int | None = None) -> str:
        edit = f"A reviewer changed the arguments to {as_json(call.arguments)}.\n" if call.edited else ""
        return edit + self._outcome(call, length)

    def _outcome(self, call: Call, length: int | None) -> str:
        """Empty and failed results are told as such, so that the model cannot take them for findings."""
        if call.outcome is Outcome.EMPTY:
            return f"No results: the tool ran and found nothing. It returned {as_json(call.result)}"
        if call.outcome is Outcome.OK and call.result is None:
            return "Done."
        if call.outcome is None:
            return "This call was not made."
        length = length or (self.length + 200 if call.tool == READ_CONTEXT.name else None)
        return _LEADS.get(call.outcome, "") + self.show("tool", f"call:{call.id}", result_text(call), length)


_LEADS = {Outcome.ERROR: "The call failed.\n", Outcome.UNKNOWN: "This may or may not have taken effect.\n"}


def read_context(state: State, task: Task, window: int, asked: str) -> str:
    arguments = read_object(asked, _VALID)
    text, offset = _resolve(state, task, arguments["ref"]), int(arguments.get("offset", 0))
    if find := arguments.get("find"):
        if (found := text.lower().find(find.lower(), offset)) < 0:
            return f"That text does not occur after character {offset}."
        offset = max(offset, found - 200)
    end = min(len(text), offset + preview_length(window))
    return f"Characters {min(offset, end)} to {end} of {len(text)}:\n{text[offset:end]}"


def _resolve(state: State, task: Task, ref: str) -> str:
    kind, _, key = ref.partition(":")
    if kind == "goal":
        return "\n\n".join(state.heard)
    if kind == "task" and key in task.after:
        return task_text(state.tasks[key])
    for call in (call for step in task.steps for call in step.calls if kind == "call"):
        if call.id == key and call.outcome:
            return result_text(call)
    raise ToolError(f"There is nothing under ref {ref!r}.", hint="Use a ref that you were given.")
