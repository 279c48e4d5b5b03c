"""A request restated for a server that lacks tool calls, output schemas or a system role."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from string import Template
from typing import Any

import jiter
import orjson

from headwaiter.models.prompting import prompt, record
from headwaiter.models.quirks import Quirks
from headwaiter.models.repair import whole_object
from headwaiter.models.request import Listener, Request, Shape, ToolOutput, Turn, User
from headwaiter.models.strict import rewrite
from headwaiter.protocol.replies import Reply, ToolCall

TOOLS_PROMPT = Template(prompt(__package__, "tools"))
OUTPUT_PROMPT = Template(prompt(__package__, "output"))
CALLS = "calls"
RESULT = "Result of {name}:\n"
CALL_OPENS = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"arguments"\s*:\s*(?=\{)')
NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")
# A small model that may go on adding calls does so until the output cap.
MOST_CALLS = 4
# Grammar compilers refuse most patterns and long repeats. The caller validates them all the same.
NOT_IN_GRAMMARS = ("pattern", "format", "minLength", "maxLength")


def adapt(request: Request, quirks: Quirks) -> Request:
    """The request in terms that the server has."""
    if not quirks.native_tools:
        request = _without_tools(request)
    if request.output and (quirks.ignores_schema or quirks.output != "json_schema"):
        request = replace(request, system=f"{request.system}\n\n{_output_prompt(request.output)}")
    if not quirks.patterns:
        tools, output = tuple(map(_described, request.tools)), request.output and _described(request.output)
        request = replace(request, tools=tools, output=output)
    if quirks.plain_roles:
        request = replace(request, system="", turns=_alternating([User(request.system), *request.turns]))
    if quirks.short_ids:
        request = replace(request, turns=[_with_short_ids(turn) for turn in request.turns])
    return request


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


class CallsInText:
    """Tells a listener each call's arguments while they are written, as native calls would."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._between = self._name = ""
        self._index = self._depth = 0
        self._in_string = self._escaped = False

    def write(self, delta: str) -> None:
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


def _compact(value: Any) -> str:
    # Not orjson, which raises on the endless numbers that small models write.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def echoed(call: ToolCall) -> tuple[str, str]:
    """A call's name and arguments for the history. Servers refuse a request in which either is malformed."""
    name = NOT_IN_NAMES.sub("_", call.name)[:64] or "unnamed"
    return name, "{}" if whole_object(call.arguments) is None else call.arguments


def _without_tools(request: Request) -> Request:
    names: dict[str, str] = {}
    turns: list[Turn] = []
    for turn in request.turns:
        if isinstance(turn, ToolOutput):
            turn = User(RESULT.format(name=names.get(turn.call_id, "the call")) + turn.text)
        elif isinstance(turn, Reply) and turn.calls:
            names |= {call.id: call.name for call in turn.calls}
            calls = [
                {"name": name, "arguments": orjson.Fragment(text)} for name, text in map(echoed, turn.calls)
            ]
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
        arguments = _nestable(_described(tool))
        definitions |= {f"{tool.name}_{name}": inner for name, inner in arguments.pop("$defs", {}).items()}
        choices.append(record(name={"type": "string", "const": tool.name}, arguments=arguments))
    schema = record(
        calls={"type": "array", "minItems": 1, "maxItems": MOST_CALLS, "items": {"anyOf": choices}}
    )
    if definitions:
        schema["$defs"] = definitions
    return TOOLS_PROMPT.substitute(tools="\n\n".join(listed)), Shape(CALLS, "", schema)


@lru_cache(maxsize=4096)
def _described(shape: Shape) -> Shape:
    def describe(node: Any) -> Any:
        if isinstance(node, dict) and node.keys() & NOT_IN_GRAMMARS:
            rules = [f"({key}: {node.pop(key)})" for key in NOT_IN_GRAMMARS if key in node]
            node["description"] = " ".join([node.get("description", ""), *rules]).lstrip()
        if isinstance(node, dict) and isinstance(node.get("type"), list) and "anyOf" not in node:
            said = {key: node.pop(key) for key in node.keys() & {"description", "default", "$defs"}}
            kinds = [{"type": kind} if kind == "null" else node | {"type": kind} for kind in node["type"]]
            return {"anyOf": kinds, **said}
        return node

    return replace(shape, schema=rewrite(shape.schema, describe))


def _nestable(tool: Shape) -> Any:
    """The tool's schema, with references that will not clash with another tool's."""

    def rename(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            node["$ref"] = node["$ref"].replace("#/$defs/", f"#/$defs/{tool.name}_")
        return node

    return rewrite(tool.schema, rename)


@lru_cache(maxsize=1024)
def _output_prompt(output: Shape) -> str:
    return OUTPUT_PROMPT.substitute(name=output.name, schema=orjson.dumps(output.schema).decode())


def _alternating(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and isinstance(turn, User) and isinstance(merged[-1], User):
            turn = User(f"{merged.pop().text}\n\n{turn.text}")
        elif merged and isinstance(turn, User) and isinstance(merged[-1], ToolOutput):
            merged.append(Reply("I have the results."))
        merged.append(turn)
    return merged


def _with_short_ids(turn: Turn) -> Turn:
    def short(id: str) -> str:
        return sha256(id.encode()).hexdigest()[:9]

    if isinstance(turn, Reply):
        return replace(turn, calls=[replace(call, id=short(call.id)) for call in turn.calls])
    return replace(turn, call_id=short(turn.call_id)) if isinstance(turn, ToolOutput) else turn
