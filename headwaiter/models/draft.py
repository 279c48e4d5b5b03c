"""A reply while it is being written, whichever API carries it."""

import re
import secrets
from typing import Any

import orjson

from headwaiter.models.failures import Cause, Failure
from headwaiter.models.prices import estimate_tokens
from headwaiter.models.repair import bare_arguments, bare_json
from headwaiter.models.request import Listener, Request
from headwaiter.models.stand_ins import CallsInText, read_calls
from headwaiter.models.strict import loosen
from headwaiter.protocol.replies import Reply, ToolCall

THOUGHT_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>"}
# Some chat templates open the block themselves, so that the reply has only its end.
UNOPENED_THOUGHT = re.compile(r"(?:^|\n)</think>\s*")


class Draft:
    def __init__(self, request: Request, listener: Listener | None, *, native_tools: bool) -> None:
        self.calls: list[ToolCall] = []
        self.carry: dict[str, Any] = {}
        self.extras: dict[int, Any] = {}
        """What the provider attached to a call, by the call's position."""
        self.usage: dict[str, Any] = {}
        self.unseen_tokens = 0
        """An estimate of the reasoning, which is paid for but is not in the reply."""
        self.fingerprint: str | None = None
        self.refusal = ""
        self.cut_off = False
        self.complete = False
        """The server said that the reply has ended. Without that, it may be only a part."""
        self._request = request
        self._listener = listener
        self._calls_in_text = bool(request.tools) and not native_tools
        self._is_json = self._calls_in_text or request.output is not None
        self._calls_heard = CallsInText(listener) if listener and self._calls_in_text else None
        self._heard = False
        self._text: list[str] = []
        self._pieces: list[list[str]] = []
        self._held = ""
        self._thought_end = ""

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    @property
    def begun(self) -> bool:
        return bool(self._text or self.calls or self.carry or self.unseen_tokens)

    def write(self, delta: str) -> None:
        if not self._text and not (delta := self._past_thought(delta)):
            return
        self._text.append(delta)
        if self._calls_heard:
            self._heard = True
            self._calls_heard.write(delta)
        elif self._listener and not self._is_json:
            self._heard = True
            self._listener.text(delta)

    def open_call(self, id: str, name: str) -> int:
        self.calls.append(ToolCall(id, name, ""))
        self._pieces.append([])
        return len(self.calls) - 1

    def write_arguments(self, index: int, delta: Any) -> None:
        if not isinstance(delta, str):
            delta = orjson.dumps(delta).decode()
        call = self.calls[index]
        call.arguments += delta
        self._pieces[index].append(delta)
        if self._listener:
            self._heard = True
            self._listener.arguments(index, call.name, delta)

    def retract(self) -> None:
        if self._listener and self._heard:
            self._heard = False
            self._listener.reset()
            self._calls_heard = self._calls_heard and CallsInText(self._listener)

    def reply(self, model: str) -> Reply:
        if self.refusal:
            raise Failure(Cause.FILTER, self.refusal)
        if not self.complete:
            raise Failure(Cause.BAD_REPLY, "the reply broke off before its end")
        text = self._whole_text()
        if self._is_json:
            text = bare_json(text)
        elif not (text or self.cut_off or self._request.tools):
            raise Failure(Cause.BAD_REPLY, "the reply was empty")
        if self._calls_in_text and not self.calls and (calls := read_calls(text, self.cut_off)):
            text, self.calls, self._pieces = "", calls, [[call.arguments] for call in calls]
        if self._request.output:
            text = loosen(text, self._request.output)
        if self.calls:
            self._tidy_calls()
        # Reasoning is wanted back only within a tool loop, and is too large to store for nothing.
        keep = self.carry and self._request.tools
        return Reply(text, self.calls, {"model": model, **self.carry} if keep else None, self.cut_off)

    def estimated_tokens(self) -> int:
        written = "".join([*self._text, *(call.name + call.arguments for call in self.calls)])
        return estimate_tokens(written) + self.unseen_tokens

    def _past_thought(self, delta: str) -> str:
        """Hold the start of the text back until it is clear of any leading <think> block."""
        held = self._held + delta
        if not self._thought_end:
            held = held.lstrip()
            if held[:1] != "<":
                self._held = ""
                return held
            self._thought_end = next((end for tag, end in THOUGHT_TAGS.items() if held.startswith(tag)), "")
        if not self._thought_end:
            self._held = held if any(tag.startswith(held) for tag in THOUGHT_TAGS) else ""
            return "" if self._held else held
        self.unseen_tokens += estimate_tokens(delta)
        _, ended, rest = held.partition(self._thought_end)
        if not ended:
            self._held = held[-len(self._thought_end) :]
            return ""
        self._held = self._thought_end = ""
        return self._past_thought(rest)

    def _whole_text(self) -> str:
        text = "".join(self._text)
        if "</think>" in text and (end := UNOPENED_THOUGHT.search(text)):
            self.retract()
            self.unseen_tokens += estimate_tokens(text[: end.start()])
            self._text.clear()
            self.write(text := text[end.end() :])
        return text

    def _tidy_calls(self) -> None:
        taken = {call.id for turn in self._request.turns if isinstance(turn, Reply) for call in turn.calls}
        shapes = {tool.name: tool for tool in self._request.tools}
        for index, call in enumerate(self.calls):
            if not call.id or call.id in taken:
                call.id = f"call_{secrets.token_hex(6)}"
            taken.add(call.id)
            if index in self.extras:
                self.carry.setdefault("calls", {})[call.id] = self.extras[index]
            if self.cut_off and call is self.calls[-1]:
                return
            streamed, call.arguments = call.arguments.strip(), bare_arguments(self._pieces[index])
            if streamed and streamed != call.arguments:
                self.retract()
            if shape := shapes.get(call.name):
                call.arguments = loosen(call.arguments, shape)
