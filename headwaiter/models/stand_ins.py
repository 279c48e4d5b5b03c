"""A request restated in terms that its server takes. What is left for each API is only to spell it."""

import re
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from string import Template

import orjson

from headwaiter.models.json_tools import without_tools
from headwaiter.models.prompting import prompt
from headwaiter.models.quirks import Quirks
from headwaiter.models.repair import whole_object
from headwaiter.models.request import Request, Shape, ToolOutput, Turn, User
from headwaiter.models.strict import without_patterns
from headwaiter.protocol.replies import Reply, ToolCall

OUTPUT_PROMPT = Template(prompt(__package__, "output"))
NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


def adapt(request: Request, model: str, quirks: Quirks) -> Request:
    turns = [_echoed(turn, model, quirks) if isinstance(turn, Reply) else turn for turn in request.turns]
    request = Request(request.system, turns, request.tools, request.output)
    if not quirks.native_tools:
        request = without_tools(request)
    if request.output and (quirks.ignores_schema or quirks.output != "json_schema"):
        request.system += f"\n\n{_output_prompt(request.output)}"
    if not quirks.patterns:
        request.tools = tuple(map(without_patterns, request.tools))
        request.output = request.output and without_patterns(request.output)
    if quirks.plain_roles:
        request.system, request.turns = "", _alternating([User(request.system), *request.turns])
    if quirks.short_ids:
        request.turns = [_with_short_ids(turn) for turn in request.turns]
    return request


def _echoed(reply: Reply, model: str, quirks: Quirks) -> Reply:
    """Servers refuse a history with an empty reply, a malformed call, or another model's reasoning."""
    calls = [
        ToolCall(
            call.id,
            NOT_IN_NAMES.sub("_", call.name)[:64] or "unnamed",
            "{}" if whole_object(call.arguments) is None else call.arguments,
        )
        for call in reply.calls
    ]
    carry = reply.carry if quirks.carry and reply.carry and reply.carry["model"] == model else None
    return Reply(reply.text or ("" if calls else "(nothing)"), calls, carry)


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
