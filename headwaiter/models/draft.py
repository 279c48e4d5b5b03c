"""A reply while it is being written. Each API has a subclass, which reads that API's events into it."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import orjson

from headwaiter.models.failures import Cause, Failure
from headwaiter.models.json_tools import CallsInText, read_calls
from headwaiter.models.prices import estimate_tokens
from headwaiter.models.repair import bare_arguments, bare_json
from headwaiter.models.request import Listener, Request
from headwaiter.models.strict import loosen
from headwaiter.models.thoughts import Thoughts
from headwaiter.protocol.replies import Reply, ToolCall

CHARACTERS_A_TOKEN = 6
"""More than prose averages, which is four to five."""


@dataclass
class Draft(ABC):
    request: Request
    listener: Listener | None
    cap: int
    calls_in_text: bool
    """The tools were in the prompt, so the text is the calls."""
    calls: list[ToolCall] = field(default_factory=list)
    carry: dict[str, Any] = field(default_factory=dict)
    extras: dict[int, Any] = field(default_factory=dict)
    """What the provider attached to a call, by the call's position."""
    thoughts: Thoughts = field(default_factory=Thoughts)
    usage: dict[str, Any] = field(default_factory=dict)
    fingerprint: str | None = None
    refusal: str = ""
    cut_off: bool = False
    complete: bool = False
    """The server said that the reply has ended. Without that, it may be only a part."""

    def __post_init__(self) -> None:
        if self.listener and self.calls_in_text:
            self.listener = CallsInText(self.listener)
        self._text: list[str] = []
        self._pieces: list[list[str]] = []
        self._heard = False
        self._room = self.cap * CHARACTERS_A_TOKEN

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None:
        """Take one event of a stream, or a whole body."""

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    @property
    def begun(self) -> bool:
        return bool(self._text or self.calls or self.carry or self.thoughts.tokens)

    @property
    def past_cap(self) -> bool:
        return self._room < 0

    def write(self, delta: str) -> None:
        self._count(delta)
        if self._text or (delta := self.thoughts.past(delta)):
            self._say(delta)

    def think(self, delta: str) -> None:
        self._count(delta)
        self.thoughts.tokens += estimate_tokens(delta)

    def open_call(self, id: str, name: str) -> int:
        self.calls.append(ToolCall(id, name, ""))
        self._pieces.append([])
        return len(self.calls) - 1

    def write_arguments(self, index: int, delta: Any) -> None:
        if not isinstance(delta, str):
            delta = orjson.dumps(delta).decode()
        self._count(delta)
        call = self.calls[index]
        call.arguments += delta
        self._pieces[index].append(delta)
        if self.listener:
            self._heard = True
            self.listener.arguments(index, call.name, delta)

    def retract(self) -> None:
        if self.listener and self._heard:
            self._heard = False
            self.listener.reset()

    def reply(self, model: str) -> Reply:
        if self.refusal:
            raise Failure(Cause.FILTER, self.refusal)
        if not self.complete:
            raise Failure(Cause.BAD_REPLY, "the reply broke off before its end")
        request, text = self.request, self._whole_text()
        if self.calls_in_text or request.output:
            text = bare_json(text)
        elif not (text or self.cut_off or request.tools):
            raise Failure(Cause.BAD_REPLY, "the reply was empty")
        if self.calls_in_text and not self.calls and (calls := read_calls(text, self.cut_off)):
            text, self.calls, self._pieces = "", calls, [[call.arguments] for call in calls]
        if request.output:
            text = loosen(text, request.output)
        if self.calls:
            self._tidy_calls()
        # Reasoning is wanted back only within a tool loop, and is too large to store for nothing.
        keep = self.carry and request.tools
        return Reply(text, self.calls, {"model": model, **self.carry} if keep else None, self.cut_off)

    def estimated_tokens(self) -> int:
        written = "".join([*self._text, *(call.name + call.arguments for call in self.calls)])
        tokens = estimate_tokens(written) + self.thoughts.tokens
        if self.past_cap:
            return max(tokens, self.cap)
        return self.cap if self.cut_off else min(tokens, self.cap)

    def _count(self, delta: str) -> None:
        """Too low on purpose, so that a server which keeps to the cap is not cut short.

        A piece counts as one token at most, and a short one as less, since some servers split tokens up.
        """
        size = len(delta)
        self._room -= size if size < CHARACTERS_A_TOKEN else CHARACTERS_A_TOKEN

    def _say(self, delta: str) -> None:
        self._text.append(delta)
        if self.listener and (self.calls_in_text or not self.request.output):
            self._heard = True
            self.listener.text(delta)

    def _whole_text(self) -> str:
        text = "".join(self._text)
        if (answer := self.thoughts.after_unopened(text)) is None:
            return text
        self.retract()
        self._text.clear()
        self._say(answer)
        return answer

    def _tidy_calls(self) -> None:
        taken = {call.id for turn in self.request.turns if isinstance(turn, Reply) for call in turn.calls}
        shapes = {tool.name: tool for tool in self.request.tools}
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
