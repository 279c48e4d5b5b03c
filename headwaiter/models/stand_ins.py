"""What a server lacks, asked for in the prompt instead: tool calls, output schemas and the system role."""

from dataclasses import replace
from functools import lru_cache
from importlib.resources import files
from string import Template
from typing import Any

import jiter
import orjson

from headwaiter.models.quirks import Quirks
from headwaiter.models.request import Request, Shape, ToolOutput, Turn, User
from headwaiter.models.strict import rewrite
from headwaiter.protocol.replies import Reply, ToolCall

TOOLS_PROMPT = Template((files(__package__) / "prompts/tools.txt").read_text("utf-8").strip())
OUTPUT_PROMPT = Template((files(__package__) / "prompts/output.txt").read_text("utf-8").strip())
CALLS = "calls"
RESULT = "Result of {name}:\n"
# A small model that may go on adding calls does so until the output cap.
MOST_CALLS = 4
# Grammar compilers refuse most patterns and long repeats. The prompt shows them, and the caller validates.
NOT_IN_GRAMMARS = {"pattern", "format", "minLength", "maxLength", "description", "title"}


def adapt(request: Request, quirks: Quirks) -> Request:
    """The request in terms that the server has."""
    if not quirks.native_tools:
        request = _without_tools(request)
    if request.output and quirks.output != "json_schema":
        request = replace(request, system=f"{request.system}\n\n{_output_prompt(request.output)}")
    if quirks.plain_roles:
        request = replace(request, system="", turns=_alternating([User(request.system), *request.turns]))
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
        ToolCall("", call["name"], orjson.dumps(call.get("arguments") or {}).decode())
        for call in (listed if isinstance(listed, list) else ())
        if isinstance(call, dict) and isinstance(call.get("name"), str)
    ]
    if cut_off and calls:
        # The parser closed what the model left open. It must not pass for a whole call.
        calls[-1].arguments = calls[-1].arguments[:-1]
    return calls


def echoed(call: ToolCall) -> str:
    """A call's arguments for the history. Servers parse them, and refuse the request if they cannot."""
    try:
        return call.arguments if isinstance(orjson.loads(call.arguments), dict) else "{}"
    except orjson.JSONDecodeError:
        return "{}"


def _without_tools(request: Request) -> Request:
    names: dict[str, str] = {}
    turns: list[Turn] = []
    for turn in request.turns:
        if isinstance(turn, ToolOutput):
            turn = User(RESULT.format(name=names.get(turn.call_id, "the call")) + turn.text)
        elif isinstance(turn, Reply) and turn.calls:
            names |= {call.id: call.name for call in turn.calls}
            calls = [{"name": call.name, "arguments": orjson.Fragment(echoed(call))} for call in turn.calls]
            turn = Reply(orjson.dumps({CALLS: calls}).decode())
        turns.append(turn)
    if not request.tools:
        return replace(request, turns=turns)
    prompt, output = _tools_as_output(request.tools)
    return replace(request, system=f"{request.system}\n\n{prompt}", turns=turns, tools=(), output=output)


@lru_cache(maxsize=1024)
def _tools_as_output(tools: tuple[Shape, ...]) -> tuple[str, Shape]:
    listed = (f"{tool.name}: {tool.description}\n{orjson.dumps(tool.schema).decode()}" for tool in tools)
    definitions: dict[str, Any] = {}
    choices = []
    for tool in tools:
        arguments = _enforceable(tool)
        definitions |= {f"{tool.name}_{name}": inner for name, inner in arguments.pop("$defs", {}).items()}
        choices.append(_object(name={"type": "string", "const": tool.name}, arguments=arguments))
    schema = _object(
        calls={"type": "array", "minItems": 1, "maxItems": MOST_CALLS, "items": {"anyOf": choices}}
    )
    if definitions:
        schema["$defs"] = definitions
    return TOOLS_PROMPT.substitute(tools="\n\n".join(listed)), Shape(CALLS, "", schema)


def _enforceable(tool: Shape) -> Any:
    def trim(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node["$ref"] = node["$ref"].replace("#/$defs/", f"#/$defs/{tool.name}_")
        return {key: value for key, value in node.items() if key not in NOT_IN_GRAMMARS}

    return rewrite(tool.schema, trim)


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


@lru_cache(maxsize=1024)
def _output_prompt(output: Shape) -> str:
    return OUTPUT_PROMPT.substitute(name=output.name, schema=orjson.dumps(output.schema).decode())


def _alternating(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and isinstance(turn, User) and isinstance(merged[-1], User):
            turn = User(f"{merged.pop().text}\n\n{turn.text}")
        merged.append(turn)
    return merged
