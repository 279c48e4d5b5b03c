"""The Chat Completions API: a request's body, and its reply read into a draft."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from headwaiter.models.draft import Draft
from headwaiter.models.failures import Cause, Failure, reported
from headwaiter.models.model import Model
from headwaiter.models.quirks import Quirks
from headwaiter.models.repair import whole_object
from headwaiter.models.request import Request, Shape, Turn, User
from headwaiter.models.strict import wire_schema
from headwaiter.protocol.replies import Reply, ToolCall

if TYPE_CHECKING:
    from openai.types import chat as api
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase, ResponseFormat
    from openai.types.shared_params import FunctionDefinition

PATH = "/chat/completions"
SMALLEST_CAP = 1
REASONING_FIELDS = ("reasoning_content", "reasoning")
CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
FILTERED = ("content_filter", "sensitive", "safety", "refusal", "recitation", "prohibited_content")
BROKEN = ("error", "abort", "network_error", "insufficient_system", "function_call_filter", "malformed")
# The value that Gemini documents for a call that it did not make itself.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(model: Model, request: Request, quirks: Quirks, cap: int) -> dict[str, Any]:
    messages = [_message(turn, quirks) for turn in request.turns]
    if request.system:
        messages.insert(0, {"role": "system", "content": request.system})
    fields: CompletionCreateParamsBase = {"model": model.name, "messages": messages}
    if quirks.stream and quirks.stream_options:
        fields["stream_options"] = {"include_usage": True}
    if request.tools:
        fields["tools"] = _tools(request.tools, quirks.strict)
        if quirks.tool_choice:
            fields["tool_choice"] = "required"
    if request.output and quirks.output == "json_schema":
        fields["response_format"] = _format(request.output, quirks.strict)
    elif request.output and quirks.output == "json_object":
        fields["response_format"] = {"type": "json_object"}
    return {**fields, **dict.fromkeys(quirks.cap_fields, cap), **(model.settings or {})}


def _message(turn: Turn, quirks: Quirks) -> api.ChatCompletionMessageParam:
    if isinstance(turn, User):
        return {"role": "user", "content": turn.text}
    if isinstance(turn, Reply):
        return _assistant(turn, quirks)
    return {"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}


def _assistant(reply: Reply, quirks: Quirks) -> api.ChatCompletionAssistantMessageParam:
    carry, content = reply.carry or {}, reply.text or quirks.no_text
    message: api.ChatCompletionAssistantMessageParam = {"role": "assistant", "content": content}
    calls: list[api.ChatCompletionMessageFunctionToolCallParam] = []
    for call in reply.calls:
        calls.append(
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        )
        if extra := carry.get("calls", {}).get(call.id, quirks.needs_signature and NO_SIGNATURE):
            _extend(calls[-1], {"extra_content": extra})
    if calls:
        message["tool_calls"] = calls
    if quirks.needs_reasoning:
        _extend(message, {"reasoning_content": " "})
    _extend(message, carry.get("message", ()))
    return message


def _extend(part: Any, fields: Any) -> None:
    """Add a provider's own fields, which OpenAI's types do not have."""
    part.update(fields)


@lru_cache(maxsize=1024)
def _tools(tools: tuple[Shape, ...], strict: bool) -> Any:
    listed: list[api.ChatCompletionFunctionToolParam] = []
    for tool in tools:
        schema, is_strict = wire_schema(tool, strict)
        function: FunctionDefinition = {
            "name": tool.name,
            "description": tool.description,
            "parameters": schema,
        }
        if is_strict:
            function["strict"] = True
        listed.append({"type": "function", "function": function})
    return orjson.Fragment(orjson.dumps(listed))


@lru_cache(maxsize=1024)
def _format(output: Shape, strict: bool) -> Any:
    schema, is_strict = wire_schema(output, strict)
    form: ResponseFormat = {"type": "json_schema", "json_schema": {"name": output.name, "schema": schema}}
    if is_strict and form["type"] == "json_schema":
        form["json_schema"]["strict"] = True
    return orjson.Fragment(orjson.dumps(form))


@dataclass
class Reader(Draft):
    """Reads a stream's chunks, or a whole completion as if it were the only chunk."""

    _by_index: dict[int | None, int] = field(default_factory=dict)
    _announced: dict[int | None, str] = field(default_factory=dict)

    def read(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise reported(chunk)
        if usage := chunk.get("usage") or ("x_groq" in chunk and chunk["x_groq"].get("usage")):
            self.usage = {**self.usage, **usage}
        if not (choices := chunk.get("choices")):
            return
        choice = choices[0]
        if delta := choice.get("delta"):
            parts = delta.get("tool_calls")
            if not parts or len(delta) > 1:
                self._read_message(delta)
            for part in parts or ():
                self._read_call(part, part.get("index"))
        elif (message := choice.get("message")) and not (self.has_text or self.calls):
            self._read_message(message)
            for index, part in enumerate(message.get("tool_calls") or ()):
                self._read_call(part, index)
        if reason := choice.get("finish_reason"):
            self.fingerprint = chunk.get("system_fingerprint")
            self.usage = {**self.usage, **(choice.get("usage") or {})}
            self._read_end(reason.lower(), choice)

    def _read_end(self, reason: str, choice: dict[str, Any]) -> None:
        if reason.startswith(BROKEN):
            raise reported(choice.get("error") or f"the reply ended with {reason}")
        if reason.startswith(FILTERED):
            raise Failure(Cause.FILTER, f"the reply ended with {reason}")
        self.complete = True
        self.cut_off |= reason in CUT_OFF

    def _read_message(self, message: dict[str, Any]) -> None:
        if content := message.get("content"):
            if not isinstance(content, str):
                content = "".join(part["text"] for part in content if part["type"] == "text")
            self.write(content)
            if len(message) == 1:
                return
        self.refusal += message.get("refusal") or ""
        for name in REASONING_FIELDS:
            if isinstance(thought := message.get(name), str) and thought:
                kept = self.carry.setdefault("message", {})
                kept[name] = kept.get(name, "") + thought
                self.think(thought)
                break
        for detail in message.get("reasoning_details") or ():
            _merge_detail(self.carry.setdefault("message", {}).setdefault("reasoning_details", []), detail)

    def _read_call(self, part: dict[str, Any], index: int | None) -> None:
        function = part.get("function") or {}
        arguments, at = function.get("arguments"), self._by_index.get(index)
        # Most parts are only more arguments, for a call that is known.
        if at is None or "name" in function or "id" in part or self._announced:
            at = self._place_call(part, index, function, arguments)
        if at is not None:
            self._by_index[index] = self._by_index[None] = at
            if extra := part.get("extra_content"):
                self.extras[at] = extra
            if arguments:
                self.write_arguments(at, arguments)

    def _place_call(
        self, part: dict[str, Any], index: int | None, function: dict[str, Any], arguments: Any
    ) -> int | None:
        """Find or open the call that a part belongs to, and give it the part's id and name."""
        id, announced = str(part.get("id") or ""), self._announced.pop(index, "")
        name = str(function.get("name") or "") or announced
        at = self._find_call(index, id, name, arguments)
        if at is None:
            if not (id or name or arguments):
                return None
            at = self.open_call(id, name)
        call = self.calls[at]
        call.id = call.id or id
        if name != call.name and not (call.name and call.arguments):
            call.name += name
        # A bare name after a call's arguments is an echo, or the start of the next call: the next part tells.
        if name and call.arguments and not arguments:
            self._announced[index] = name
        return at

    def _find_call(self, index: int | None, id: str, name: str, arguments: Any) -> int | None:
        """The call that a part continues. Servers leave out or repeat indexes, ids and names, in any mix."""
        calls = self.calls
        at = self._by_index.get(index)
        if index is None and id:
            at = next((n for n in reversed(range(len(calls))) if calls[n].id == id), at if not name else None)
        if at is None or not name or not calls[at].name:
            return at
        return None if _is_another(calls[at], index, id, name, arguments) else at


def _is_another(call: ToolCall, index: int | None, id: str, name: str, arguments: Any) -> bool:
    """Whether a part that brings a name starts a new call in the place of this one."""
    if not call.arguments:
        return name != call.name if index is None else bool(id and id != call.id)
    if (whole := whole_object(call.arguments)) is None:
        return False
    if id and id == call.id and name == call.name:
        return bool(whole and arguments) and whole not in (arguments, whole_object(str(arguments)))
    return bool(arguments or id or name != call.name or index is None)


def _merge_detail(details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
    last = details[-1] if details else {}
    if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")) or not last:
        details.append(detail)
        return
    for key, value in detail.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
