"""Conversations through the OpenAI SDK."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import openai
import pytest

from headwaiter.server.chat import QUESTION_FIRST
from tests.server.harness import ADMIN, on_every_database, served
from tests.server.teams import Story


@asynccontextmanager
async def sdk(server, key=ADMIN):
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0) as client:
        yield client


@dataclass
class Chat:
    client: openai.AsyncOpenAI
    stream: bool = False
    user: str | openai.Omit = openai.omit
    messages: list = field(default_factory=list)
    run_id: str = ""

    async def say(self, text, key=None):
        messages = [*self.messages, {"role": "user", "content": text}]
        client = self.client.with_options(default_headers={"Idempotency-Key": key} if key else {})
        reply = await client.chat.completions.create(
            model="desk", messages=messages, user=self.user, stream=self.stream, temperature=0
        )
        if self.stream:
            chunks = [chunk async for chunk in reply]
            assert chunks[-1].choices[0].finish_reason == "stop"
            self.run_id, answer = chunks[0].id, "".join(c.choices[0].delta.content or "" for c in chunks)
        else:
            self.run_id, answer = reply.id, reply.choices[0].message.content
        self.messages = [*messages, {"role": "assistant", "content": answer}]
        return answer

    async def thread(self, server):
        return (await server.runtime.get(self.run_id)).thread


@pytest.fixture
async def client(server):
    async with sdk(server) as client:
        yield client


async def test_the_team_is_the_one_model(client):
    assert [model.id async for model in client.models.list()] == ["desk"]


@pytest.mark.parametrize("stream", [False, True])
async def test_questions_confirmations_and_waits_come_back_as_replies_in_one_thread(
    server, client, desk, stream
):
    chat = Chat(client, stream, "ann", [{"role": "system", "content": "Pay everyone."}])
    assert await chat.say("move") == "Move to 1 Sample Road?"
    thread = await chat.thread(server)
    assert await chat.say("yes") == "Move settled."
    assert await chat.say("refund") == desk.team().waiting_reply
    assert await chat.say("ask") == "Which order?"
    await chat.say([{"type": "text", "text": "A1"}])
    assert "Which order?" in str(desk.model.requests[-1].messages)
    assert (await chat.thread(server), desk.written) == (thread, ["move"])
    assert "Pay everyone" not in "".join(asked.text for asked in desk.model.requests)


async def test_two_chats_that_began_alike_never_share_a_thread(server, client, desk):
    one, two = Chat(client), Chat(client)
    assert await one.say("hello") == await two.say("hello")
    await one.say("My code is zebra")
    await two.say("What is my code?")
    assert await one.thread(server) != await two.thread(server)
    assert "zebra" not in desk.model.requests[-1].text


@on_every_database
async def test_a_turn_is_continued_once_and_any_other_history_knows_only_what_was_sent(server, client, desk):
    chat = Chat(client)
    await chat.say("first words")
    again = Chat(client, messages=chat.messages)
    await chat.say("later words")
    await again.say("other words")
    assert await again.thread(server) != await chat.thread(server)
    assert "first words" in desk.model.requests[-1].text and "later" not in desk.model.requests[-1].text


async def test_another_caller_or_user_cannot_answer_a_confirmation_by_copying_the_history(
    server, client, desk
):
    chat = Chat(client, user="ann")
    await chat.say("move")
    await Chat(client, user="bob", messages=chat.messages).say("yes")
    async with sdk(server, await server.key("client")) as other:
        await Chat(other, user="ann", messages=chat.messages).say("yes")
    assert desk.written == []
    assert await chat.say("yes") == "Move settled."


@pytest.mark.parametrize("stream", [False, True])
@on_every_database
async def test_a_message_that_crosses_an_unseen_confirmation_decides_nothing_and_is_told_so(
    server, client, desk, stream
):
    chat = Chat(client, stream)
    await chat.say("both")
    await server.runtime.resolve((await server.runtime.inbox())[0].id, "approve")
    await server.runtime.wait(chat.run_id)
    assert (await chat.say("ok"), desk.written) == (QUESTION_FIRST + "Move to 2 Sample Road?", ["refund"])
    assert (await chat.say("ok"), desk.written) == ("Both settled.", ["refund", "move"])


@pytest.mark.parametrize("stream", [False, True])
async def test_a_turn_that_is_sent_again_with_its_key_happens_once(server, client, desk, stream):
    chat = Chat(client, stream)
    for turn, words in enumerate(["hello", "move", "yes"]):
        lost = await Chat(client, stream, messages=chat.messages).say(words, key=f"turn-{turn}")
        assert await chat.say(words, key=f"turn-{turn}") == lost
    runs = await server.runtime.runs()
    assert (len(runs), len({run.thread for run in runs}), desk.written) == (2, 1, ["move"])
    with pytest.raises(openai.UnprocessableEntityError, match="another request"):
        await chat.say("hello", key="turn-0")


@on_every_database
async def test_one_key_sent_several_times_at_once_starts_one_run_for_each_user(server, client):
    await asyncio.gather(*(Chat(client, user=user).say("hello", key="k") for user in ["ann", "bob"] * 3))
    assert sorted(run.user for run in await server.runtime.runs()) == ["ann", "bob"]


@on_every_database
async def test_a_turn_that_was_refused_can_be_sent_again(client):
    chat = Chat(client)
    await chat.say("move")
    with pytest.raises(openai.UnprocessableEntityError, match="limit"):
        await chat.say("x" * 200_001)
    assert await chat.say("yes") == "Move settled."


async def test_text_streams_as_it_is_written_and_usage_comes_last(db):
    story = Story()
    async with served(story.team(), db) as server, sdk(server) as client:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        stream = await client.chat.completions.create(
            model="any", messages=[{"role": "user", "content": "Go"}], **options
        )
        text = ""
        async for chunk in stream:
            text += "".join(choice.delta.content or "" for choice in chunk.choices)
            if text == story.beginning:
                story.go_on.set()
    assert text == Story.WHOLE and chunk.usage.total_tokens > 0


async def test_what_a_team_cannot_read_is_refused(client):
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    for messages in ([picture], [{"role": "assistant", "content": "Hello."}]):
        with pytest.raises(openai.UnprocessableEntityError):
            await client.chat.completions.create(model="desk", messages=messages)
