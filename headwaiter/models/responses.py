"""The Responses API: a request's body, and its reply read into a draft."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from headwaiter.models.draft import Draft
from headwaiter.models.failures import Cause, Failure, reported
from headwaiter.models.model import Model
from headwaiter.models.quirks import Quirks
from headwaiter.models.request import Request, Shape, ToolOutput, Turn, User
from headwaiter.models.strict import wire_schema

if TYPE_CHECKING:
    from openai.types import responses as api
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

PATH = "/responses"
SMALLEST_CAP = 16
# Settings that Chat Completions takes at the top, and where they go here.
MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")
ENDS = {"response.completed", "response.incomplete", "response.failed"}


def body(model: Model, request: Request, quirks: Quirks, cap: int) -> dict[str, Any]:
    items = [item for turn in request.turns for item in _items(turn)]
    if request.system:
        # Not `instructions`: JSON mode looks for the word "JSON" in the input alone.
        items.insert(0, {"role": "system", "content": request.system})
    # The journal is the record, so the provider keeps none, and reasoning travels with each request.
    fields: ResponseCreateParamsBase = {
        "model": model.name,
        "input": items,
        "max_output_tokens": cap,
        "store": False,
    }
    if request.tools:
        fields["tools"] = _tools(request.tools, quirks.strict)
        if quirks.tool_choice:
            fields["tool_choice"] = "required"
        if quirks.carry:
            fields["include"] = ["reasoning.encrypted_content"]
    if request.output and quirks.output == "json_schema":
        fields["text"] = {"format": _format(request.output, quirks.strict)}
    elif request.output and quirks.output == "json_object":
        fields["text"] = {"format": {"type": "json_object"}}
    return _with_settings({**fields}, model)


def _with_settings(fields: dict[str, Any], model: Model) -> dict[str, Any]:
    for name, value in (model.settings or {}).items():
        if name in MOVED:
            name, inner = MOVED[name]
            value = {inner: value}
        fields[name] = fields.get(name, {}) | value if isinstance(value, dict) else value
    return fields


def _items(turn: Turn) -> Iterator[api.ResponseInputItemParam]:
    if isinstance(turn, User):
        yield {"role": "user", "content": turn.text}
    elif isinstance(turn, ToolOutput):
        yield {"type": "function_call_output", "call_id": turn.call_id, "output": turn.text}
    else:
        carry = turn.carry or {}
        yield from carry.get("reasoning", ())
        if turn.text:
            message: api.EasyInputMessageParam = {"role": "assistant", "content": turn.text}
            if "phase" in carry:
                message["phase"] = carry["phase"]
            yield message
        for call in turn.calls:
            yield {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }


@lru_cache(maxsize=1024)
def _tools(tools: tuple[Shape, ...], strict: bool) -> Any:
    listed: list[api.FunctionToolParam] = []
    for tool in tools:
        schema, is_strict = wire_schema(tool, strict)
        listed.append(
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": schema,
                "strict": is_strict,
            }
        )
    return orjson.Fragment(orjson.dumps(listed))


@lru_cache(maxsize=1024)
def _format(output: Shape, strict: bool) -> Any:
    schema, is_strict = wire_schema(output, strict)
    form: api.ResponseFormatTextJSONSchemaConfigParam = {
        "type": "json_schema",
        "name": output.name,
        "schema": schema,
        "strict": is_strict,
    }
    return orjson.Fragment(orjson.dumps(form))


@dataclass
class Reader(Draft):
    """Reads a stream's events, or a whole response."""

    _by_index: dict[int | None, int] = field(default_factory=dict)
    _commentary: set[int | None] = field(default_factory=set)

    def read(self, event: dict[str, Any]) -> None:
        kind, index = event.get("type"), event.get("output_index")
        if kind == "response.output_text.delta":
            if index not in self._commentary:
                self.write(str(event["delta"] or ""))
        elif kind == "response.function_call_arguments.delta":
            if index in self._by_index:
                self.write_arguments(self._by_index[index], event["delta"])
        elif kind == "response.output_item.added":
            self._open(index, event["item"])
        elif kind == "response.output_item.done":
            self._close(index, event["item"])
        elif kind in ENDS:
            self._end(event["response"])
        elif kind == "error" or event.get("error"):
            raise reported(event)
        elif "output" in event:
            self._end(event)

    def _open(self, index: int | None, item: dict[str, Any]) -> None:
        if item.get("type") == "function_call":
            self._by_index[index] = self.open_call(item.get("call_id") or "", item.get("name") or "")
        elif item.get("phase") == "commentary":
            self._commentary.add(index)

    def _close(self, index: int | None, item: dict[str, Any]) -> None:
        """Take from a finished item whatever its deltas did not bring."""
        kind = item.get("type")
        if kind == "function_call":
            if index not in self._by_index:
                self._open(index, item)
            at = self._by_index[index]
            self.calls[at].name = item.get("name") or self.calls[at].name
            if item.get("arguments") and not self.calls[at].arguments:
                self.write_arguments(at, item["arguments"])
        elif kind == "reasoning" and item.get("encrypted_content"):
            self._keep({"summary": [], **{key: item[key] for key in REASONING_FIELDS if item.get(key)}})
        elif kind == "message" and item.get("phase") == "commentary":
            if text := _text_of(item):
                self._keep({"role": "assistant", "content": text, "phase": "commentary"})
        elif kind == "message":
            parts = item.get("content") or ()
            self.refusal = "".join(part.get("refusal") or "" for part in parts)
            if item.get("phase"):
                self.carry["phase"] = item["phase"]
            if not self.has_text:
                self.write(_text_of(item))

    def _keep(self, item: dict[str, Any]) -> None:
        """What led up to the calls goes back with them, in its order."""
        if item not in (kept := self.carry.setdefault("reasoning", [])):
            kept.append(item)

    def _end(self, response: dict[str, Any]) -> None:
        if response.get("error") or response.get("status") == "failed":
            raise reported(response.get("error") or "the response failed")
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise Failure(Cause.FILTER, "the reply ended with content_filter")
        if not (self.has_text or self.calls):
            for index, item in enumerate(response.get("output") or ()):
                self._close(index, item)
        self.usage = {**(response.get("usage") or {})}
        self.cut_off = response.get("status") == "incomplete"
        self.complete = True


def _text_of(message: dict[str, Any]) -> str:
    return "".join(part.get("text") or "" for part in message.get("content") or ())
