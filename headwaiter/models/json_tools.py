"""`tools="json"`: the tools go in the prompt, and the calls come back as structured output."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from string import Template
from typing import Any

import jiter
import orjson

from headwaiter.models.prompting import prompt, record
from headwaiter.models.request import Listener, Request, Shape, ToolOutput, Turn, User
from headwaiter.models.strict import rewrite, without_patterns
from headwaiter.protocol.replies import Reply, ToolCall

PROMPT = Template(prompt(__package__, "tools"))
CALLS = "calls"
RESULT = "Result of {name}:\n"
CALL_OPENS = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"arguments"\s*:\s*(?=\{)')
# A small model that may go on adding calls does so until the output cap.
MOST_CALLS = 4


def without_tools(request: Request) -> Request:
    names: dict[str, str] = {}
    turns: list[Turn] = []
    for turn in request.turns:
        if isinstance(turn, ToolOutput):
            turn = User(RESULT.format(name=names.get(turn.call_id, "the call")) + turn.text)
        elif isinstance(turn, Reply) and turn.calls:
            names |= {call.id: call.name for call in turn.calls}
            calls = [{"name": c.name, "arguments": orjson.Fragment(c.arguments)} for c in turn.calls]
            turn = Reply(orjson.dumps({CALLS: calls}).decode())
        turns.append(turn)
    if not request.tools:
        return replace(request, turns=turns)
    listed, output = _tools_as_output(request.tools)
    return replace(request, system=f"{request.system}\n\n{listed}", turns=turns, tools=(), output=output)


@lru_cache(maxsize=1024)
def _tools_as_output(tools: tuple[Shape, ...]) -> tuple[str, Shape]:
    listed = (f"{tool.name}: {tool.description}\n{orjson.dumps(tool.schema).decode()}" for tool in tools)
    definitions: dict[str, Any] = {}
    choices = []
    for tool in tools:
        arguments = _nestable(without_patterns(tool))
        definitions |= {f"{tool.name}_{name}": inner for name, inner in arguments.pop("$defs", {}).items()}
        choices.append(record(name={"type": "string", "const": tool.name}, arguments=arguments))
    schema = record(
        calls={"type": "array", "minItems": 1, "maxItems": MOST_CALLS, "items": {"anyOf": choices}}
    )
    if definitions:
        schema["$defs"] = definitions
    return PROMPT.substitute(tools="\n\n".join(listed)), Shape(CALLS, "", schema)


def _nestable(tool: Shape) -> Any:
    """The tool's schema, with references that will not clash with another tool's."""

    def rename(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            node["$ref"] = node["$ref"].replace("#/$defs/", f"#/$defs/{tool.name}_")
        return node

    return rewrite(tool.schema, rename)


def read_calls(text: str, cut_off: bool) -> list[ToolCall]:
    """The calls in a reply to a request whose tools were in the prompt."""
    try:
        value = jiter.from_json(text.encode(), partial_mode=cut_off, allow_inf_nan=False)
    except ValueError:
        return []
    # With no grammar to hold it, a model may leave out the wrapping.
    listed = value.get(CALLS, [value]) if isinstance(value, dict) else value
    calls = [
        ToolCall("", call["name"], _compact(call.get("arguments") or {}))
        for call in (listed if isinstance(listed, list) else ())
        if isinstance(call, dict) and isinstance(call.get("name"), str)
    ]
    if cut_off and calls:
        # The parser closed what the model left open. It must not pass for a whole call.
        calls[-1].arguments = calls[-1].arguments[:-1]
    return calls


def _compact(value: Any) -> str:
    # Not orjson, which raises on the endless numbers that small models write.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class CallsInText:
    """Stands before a listener, and tells it the text as the arguments of calls, as native ones would be."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._begin()

    def _begin(self) -> None:
        self._between = self._name = ""
        self._index = self._depth = 0
        self._in_string = self._escaped = False

    def reset(self) -> None:
        self._begin()
        self._listener.reset()

    def arguments(self, index: int, name: str, delta: str) -> None:
        self._listener.arguments(index, name, delta)

    def text(self, delta: str) -> None:
        while delta:
            if not self._name:
                self._between = self._between[-256:] + delta
                if not (opens := CALL_OPENS.search(self._between)):
                    return
                self._name, delta, self._between = opens[1], self._between[opens.end() :], ""
            end = self._end_of_arguments(delta)
            self._listener.arguments(self._index, self._name, delta[:end])
            if end is None:
                return
            self._name, self._index, delta = "", self._index + 1, delta[end:]

    def _end_of_arguments(self, delta: str) -> int | None:
        for at, character in enumerate(delta, 1):
            if self._in_string:
                self._in_string = self._escaped or character != '"'
                self._escaped = not self._escaped and character == "\\"
            else:
                self._in_string = character == '"'
                self._depth += (character == "{") - (character == "}")
                if not self._depth:
                    return at
        return None
