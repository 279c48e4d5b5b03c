"""The team as an OpenAI-compatible chat model.

A chat client sends the whole conversation each time and names no thread, so the thread is found by a hash
of who is asking and what has been said.
"""

import time
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from aiohttp import web
from pydantic import Field, WithJsonSchema

from headwaiter.errors import BadInput, HeadwaiterError
from headwaiter.protocol.events import Exchange, TextDelta, TextReset
from headwaiter.protocol.markers import clip
from headwaiter.protocol.views import Run
from headwaiter.server import problems
from headwaiter.server.fields import Key
from headwaiter.server.operation import Call
from headwaiter.server.runs import acting_for, begin
from headwaiter.server.streams import event_stream
from headwaiter.storage import chats, runs
from headwaiter.storage.database import Sql
from headwaiter.storage.ids import digest, new_id
from headwaiter.storage.index import TURN_LENGTH
from headwaiter.storage.threads import MOST_TURNS

_PART = {
    "type": "object",
    "properties": {"type": {"const": "text"}, "text": {"type": "string"}},
    "required": ["type", "text"],
}
_MESSAGE = {
    "type": "object",
    "properties": {
        "role": {"type": "string"},
        "content": {"type": ["string", "array", "null"], "items": _PART},
    },
    "required": ["role"],
}
Messages = Annotated[list[Annotated[dict[str, Any], WithJsonSchema(_MESSAGE)]], Field(min_length=1)]
Said = tuple[str, str]
"""A message's role and text."""
QUESTION_FIRST = "This needs your answer first. If your message still applies, send it again afterwards.\n\n"


@dataclass(slots=True)
class _Chat:
    call: Call
    user: str | None
    said: list[Said]
    preface: str = ""

    async def start_once(self, key: str) -> Run:
        """A turn is continued only once, so a repeat must be known before its thread is looked for."""
        runtime = self.call.runtime
        own = runs.Key(
            digest("chat", self.call.caller.id, runtime.team.name, self.user, key), self._hash(self.said)
        )

        async def started(sql: Sql) -> str:
            return run.id

        if earlier := await runtime.database.write(lambda sql: runs.recall_key(sql, own)):
            return await runtime.get(earlier)
        # The run has a key too, so that two of these at once cannot start two runs.
        run = await self.start(f"chat_{digest(*own)}", key=digest(own.id))
        await runtime.database.write(lambda sql: runs.once(sql, own, started))
        return run

    async def start(self, new_thread: str, **options: Any) -> Run:
        """The user's messages since the last reply are the goal."""
        ask = max((at + 1 for at, (role, _) in enumerate(self.said) if role == "assistant"), default=0)
        earlier, goal = self.said[:ask], "\n\n".join(text for role, text in self.said[ask:] if role == "user")
        if not goal:
            raise BadInput("The messages must end with one from the user.")
        write, transcript = self.call.runtime.database.write, self._hash(earlier)
        known = await write(lambda sql: chats.take(sql, transcript)) if earlier else None
        if not known:
            history = _turns(earlier)
            return await begin(self.call, goal, self.user, thread=new_thread, history=history, **options)
        try:
            if unseen := await self._unseen_question(known["run_id"], last_reply=earlier[-1][1]):
                self.preface = QUESTION_FIRST
                return unseen
            return await begin(self.call, goal, self.user, thread=known["thread"], **options)
        except HeadwaiterError:
            # Nothing was accepted, so a second try may still continue that turn.
            await write(lambda sql: chats.keep(sql, transcript, known["run_id"]))
            raise

    async def _unseen_question(self, run_id: str, last_reply: str) -> Run | None:
        """A run that a reviewer let go on may ask for a confirmation between two turns.

        Any message would decide what the user was never shown, so the question is the reply instead.
        """
        runtime = self.call.runtime
        if asked := await runtime.database.read(lambda sql: chats.confirmation(sql, run_id)):
            run = await runtime.get(asked)
            if asked != run_id or not (run.answer and last_reply.endswith(run.answer.strip())):
                return run
        return None

    async def remember(self, run: Run, reply: str) -> None:
        transcript = self._hash([*self.said, ("assistant", reply.strip())])
        await self.call.runtime.database.write(lambda sql: chats.keep(sql, transcript, run.id))

    def _hash(self, said: list[Said]) -> str:
        return digest(self.call.runtime.team.name, self.call.caller.id, self.user, said)


def _said(message: dict[str, Any]) -> Said:
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    return message["role"], text.strip()


def _turns(said: list[Said]) -> list[Exchange]:
    """System messages are left out: the team has its own instructions."""
    turns, asked = [], []
    for role, text in said:
        if role == "user":
            asked.append(text)
        elif role == "assistant":
            turns.append(Exchange(clip("\n\n".join(asked), TURN_LENGTH), clip(text, TURN_LENGTH)))
            asked = []
    return turns[-MOST_TURNS:]


async def chat(
    call: Call,
    messages: Messages,
    model: str = "",
    user: str = "",
    stream: bool = False,
    stream_options: dict[str, Any] | None = None,
    key: Key | None = None,
    **unused: object,
) -> object:
    """Chat Completions. A question, a confirmation or the team's `waiting_reply` comes back as the reply."""
    talk = _Chat(call, acting_for(call.caller, user or None), list(map(_said, messages)))
    # A caller that leaves halfway must not leave a turn taken, or a run without its key.
    run = await call.runtime.floor.errand(talk.start_once(key) if key else talk.start(new_id("chat")))
    if stream:
        return await _stream(talk, run, with_usage=bool((stream_options or {}).get("include_usage")))
    try:
        async with call.gate.stay(call.caller):
            run = await call.runtime.wait(run.id)
        await talk.remember(run, reply := talk.preface + _reply(run))
    except HeadwaiterError as error:
        # The run was accepted. OpenAI's clients would otherwise send the request again, and start another.
        refusal = problems.response(call.request, problems.describe(error) | {"run_id": run.id})
        refusal.headers["X-Should-Retry"] = "false"
        return refusal
    choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    return _envelope(run, "chat.completion") | {"choices": [choice], "usage": _usage(run)}


async def _stream(talk: _Chat, run: Run, *, with_usage: bool) -> web.StreamResponse:
    runtime, envelope = talk.call.runtime, _envelope(run, "chat.completion.chunk")
    before, answer = talk.preface, ""

    async def write(**fields: Any) -> None:
        await response.write(b"data: %b\n\n" % orjson.dumps(envelope | fields))

    async def say(finish_reason: str | None = None, **delta: str) -> None:
        await write(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    async def start_again() -> None:
        """This protocol cannot take text back, so a new answer begins a new paragraph."""
        nonlocal before, answer
        before, answer = f"{before}{answer}\n\n", ""
        await say(content="\n\n")

    async with event_stream(talk.call) as response, aclosing(runtime.events(run.id)) as updates:
        await say(role="assistant", content=before)
        async for update in updates:
            if isinstance(update, TextReset):
                await start_again()
            elif isinstance(update, TextDelta):
                answer += update.text
                await say(content=update.text)
        run = await runtime.wait(run.id)
        if not _reply(run).startswith(answer):
            await start_again()
        if rest := _reply(run).removeprefix(answer):
            await say(content=rest)
        await talk.remember(run, before + _reply(run))
        await say("stop")
        if with_usage:
            await write(choices=[], usage=_usage(run))
        await response.write(b"data: [DONE]\n\n")
    return response


def _reply(run: Run) -> str:
    return run.answer or run.error or ("This was cancelled." if run.status == "cancelled" else "")


def _envelope(run: Run, kind: str) -> dict[str, Any]:
    return {"id": run.id, "object": kind, "created": int(time.time()), "model": run.team}


def _usage(run: Run) -> dict[str, int]:
    sent, received = run.usage.input_tokens, run.usage.output_tokens
    return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}


async def models(call: Call) -> object:
    """The team, listed as the one model."""
    team = {"id": call.runtime.team.name, "object": "model", "created": 0, "owned_by": "headwaiter"}
    return {"object": "list", "data": [team]}
