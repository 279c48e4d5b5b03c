"""A scripted reply in the words of each API, as a stream of events or as one body."""

import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

import orjson
from pydantic import TypeAdapter

from headwaiter.models import estimate_tokens
from headwaiter.models.json_tools import CALLS
from headwaiter.testing.asked import Asked
from headwaiter.testing.replies import Call, Calls

Json = dict[str, Any]
PIECE = re.compile(r".{1,48}", re.DOTALL)
CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
to_json = TypeAdapter[Any](Any).dump_json


class Speech:
    """One reply. Its text grows while a script's own stream is spoken."""

    def __init__(self, asked: Asked, reply: Any) -> None:
        self.asked = asked
        self.text = ""
        self.calls: list[Json] = []
        self.stream: AsyncIterator[str] | None = None
        if isinstance(reply, Call | Calls):
            self._call((reply,) if isinstance(reply, Call) else reply.calls)
        elif isinstance(reply, AsyncIterator):
            self.stream = reply
        else:
            self.text = reply if isinstance(reply, str) else to_json(reply).decode()

    def _call(self, calls: tuple[Call, ...]) -> None:
        made = [{"name": call.name, "arguments": call.arguments_for(self.asked)} for call in calls]
        if self.asked.calls_as_json:
            self.text = to_json({CALLS: made}).decode()
        else:
            self.calls = [
                call
                | {"id": f"call_{secrets.token_hex(6)}", "arguments": to_json(call["arguments"]).decode()}
                for call in made
            ]

    def usage(self, input_name: str, output_name: str) -> Json:
        said = estimate_tokens(self.text + "".join(call["name"] + call["arguments"] for call in self.calls))
        caps = (self.asked.body[field] for field in CAP_FIELDS if field in self.asked.body)
        read, said = estimate_tokens(self.asked.text), min([max(said, 1), *caps])
        return {input_name: read, output_name: said, "total_tokens": read + said}


class Chat:
    def __init__(self, speech: Speech) -> None:
        self._speech = speech
        self._head = {"id": "chatcmpl-scripted", "created": 0, "model": speech.asked.body.get("model")}
        self._reason = "tool_calls" if speech.calls else "stop"

    def start(self) -> bytes:
        return self._chunk({"role": "assistant"})

    def text(self, piece: str) -> bytes:
        return self._chunk({"content": piece})

    def end(self) -> bytes:
        chunks = []
        for index, call in enumerate(self._speech.calls):
            chunks.append(
                self._chunk({"tool_calls": [{"index": index, **_chat_call(call | {"arguments": ""})}]})
            )
            for piece in PIECE.findall(call["arguments"]):
                chunks.append(
                    self._chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
                )
        usage = _event(
            {**self._head, "object": "chat.completion.chunk", "choices": [], "usage": self._usage()}
        )
        return b"".join([*chunks, self._chunk({}, self._reason), usage, b"data: [DONE]\n\n"])

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": self._speech.text or None}
        if self._speech.calls:
            message["tool_calls"] = [_chat_call(call) for call in self._speech.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage()}

    def _usage(self) -> Json:
        return self._speech.usage("prompt_tokens", "completion_tokens")

    def _chunk(self, delta: Json, reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _event({**self._head, "object": "chat.completion.chunk", "choices": [choice]})


def _chat_call(call: Json) -> Json:
    return {
        "id": call["id"],
        "type": "function",
        "function": {key: call[key] for key in ("name", "arguments")},
    }


class Responses:
    def __init__(self, speech: Speech) -> None:
        self._speech = speech
        self._sent = 0

    def start(self) -> bytes:
        events = self._event("created", response=self.whole() | {"status": "in_progress", "output": []})
        if not self._speech.calls:
            events += self._event(
                "output_item.added", output_index=0, item=self._items()[0] | {"content": []}
            )
            events += self._about_text("content_part.added", part=_text_part(""))
        return events

    def text(self, piece: str) -> bytes:
        return self._about_text("output_text.delta", delta=piece, logprobs=[])

    def end(self) -> bytes:
        events = []
        for index, item in enumerate(self._items()):
            if item["type"] == "function_call":
                events.append(
                    self._event("output_item.added", output_index=index, item=item | {"arguments": ""})
                )
                events += [
                    self._event(
                        "function_call_arguments.delta", output_index=index, item_id=item["id"], delta=piece
                    )
                    for piece in PIECE.findall(item["arguments"])
                ]
            events.append(self._event("output_item.done", output_index=index, item=item))
        return b"".join([*events, self._event("completed", response=self.whole())])

    def whole(self) -> Json:
        details = {
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": "resp_scripted",
            "object": "response",
            "created_at": 0,
            "model": self._speech.asked.body.get("model"),
            "status": "completed",
            "output": self._items(),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": self._speech.usage("input_tokens", "output_tokens") | details,
        }

    def _items(self) -> list[Json]:
        calls = [{"type": "function_call", "call_id": call["id"], **call} for call in self._speech.calls]
        message = {"type": "message", "id": "msg_scripted", "role": "assistant", "status": "completed"}
        return calls or [{**message, "content": [_text_part(self._speech.text)]}]

    def _about_text(self, kind: str, **fields: Any) -> bytes:
        return self._event(kind, output_index=0, item_id="msg_scripted", content_index=0, **fields)

    def _event(self, kind: str, **fields: Any) -> bytes:
        self._sent += 1
        event = {"type": f"response.{kind}", "sequence_number": self._sent, **fields}
        return f"event: response.{kind}\n".encode() + _event(event)


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _event(event: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(event)


async def speak(asked: Asked, reply: Any) -> AsyncIterator[bytes]:
    """The body of the HTTP response."""
    speech = Speech(asked, reply)
    api = Chat(speech) if "messages" in asked.body else Responses(speech)
    streamed = asked.body.get("stream")
    ready = api.start() + b"".join(map(api.text, PIECE.findall(speech.text))) if streamed else b""
    if speech.stream:
        async for piece in speech.stream:
            speech.text += piece
            if streamed:
                yield ready + api.text(piece)
                ready = b""
    yield ready + api.end() if streamed else orjson.dumps(api.whole())
