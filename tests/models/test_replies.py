import json

import pytest
from aiohttp import web

from headwaiter.models import ContentRefused, Model, ModelUnavailable
from tests.models.samples import CALL, OUTPUT, TEXT, after, delta, end, part, text

A, B = '{"id":"a"}', '{"id":"b"}'
TWO = [("get", A), ("get", B)]
STREAMS = {
    "by the book": (
        [part("get", "", index=0, id="x"), part(None, A, index=0), part("get", B, index=1, id="y")],
        TWO,
    ),
    "empty ids": ([part("get", A, index=0, id=""), part("get", B, index=1, id="")], TWO),
    "one id for all": ([part("get", A, index=0, id="x"), part("get", B, index=1, id="x")], TWO),
    "one id and no index": ([part("get", A, id="x"), part("get", B, id="x")], TWO),
    "no index": ([part("get", A, id="x"), part("get", B[:4], id="y"), part(None, B[4:])], TWO),
    "no index and no id": ([part("get", A), part("get", ""), part(None, B)], TWO),
    "index always 0": ([part("get", A, index=0, id="x"), part("get", B, index=0, id="y")], TWO),
    "index always 0 and no id": (
        [part("get", "", index=0), part(None, A, index=0), part("get", "", index=0), part(None, B, index=0)],
        TWO,
    ),
    "index from 1": ([part("get", A, index=1, id="x"), part("get", B, index=2, id="y")], TWO),
    "interleaved": (
        [part("get", index=0), part("get", index=1), part(None, B, index=1), part(None, A, index=0)],
        TWO,
    ),
    "interleaved by id": (
        [part("get", id="x"), part("get", id="y"), part(None, B, id="y"), part(None, A, id="x")],
        TWO,
    ),
    "a new id in each chunk": (
        [part("get", A[:4], index=0, id="x"), part("get", A[4:], index=0, id="y")],
        TWO[:1],
    ),
    "the name in each chunk": (
        [part("get", piece, index=0, id="x") for piece in ("", A[:4], A[4:], "")],
        TWO[:1],
    ),
    "the name in pieces": (
        [part("g", index=0, id="x"), part("et", index=0), part(None, A, index=0)],
        TWO[:1],
    ),
    "the name last": ([part(None, A, index=0, id="x"), part("get", index=0)], TWO[:1]),
    "all so far in each chunk": ([part("get", A[:n], index=0, id="x") for n in (3, 6, 99)], TWO[:1]),
    "the whole once more": (
        [part("get", '{"id": "a"}', index=0, id="x"), part("get", A, index=0, id="x")],
        TWO[:1],
    ),
    "an empty object first": ([part("get", "{}", index=0, id="x"), part(None, A, index=0)], TWO[:1]),
    "arguments as an object": ([part("get", {"id": "a"}, index=0, id="x")], TWO[:1]),
    "arguments encoded twice": ([part("get", json.dumps(A), index=0, id="x")], TWO[:1]),
    "no arguments": ([part("ping", "", index=0, id="x")], [("ping", "{}")]),
    "chunks that lack fields": (
        [{}, {"choices": []}, {"choices": None}, {"choices": [{}]}, delta(tool_calls=None), part("get", A)],
        TWO[:1],
    ),
}


@pytest.mark.parametrize("stream", STREAMS)
async def test_calls_are_told_apart_however_they_are_streamed(provider, model, ask, stream):
    chunks, expected = STREAMS[stream]
    provider.says([*chunks, end()])
    reply = await ask(model(), CALL)
    assert [(call.name, call.arguments) for call in reply.calls] == expected
    assert len({call.id for call in reply.calls if call.id}) == len(expected)


async def test_an_id_that_the_conversation_already_has_is_replaced(provider, model, ask):
    provider.says([part("get", A, index=0, id="call_0"), end()])
    first = await ask(model(), CALL)
    second = await ask(model(), after(first))
    assert first.calls[0].id == "call_0" != second.calls[0].id


@pytest.mark.parametrize("arguments", ["", '{"id":"a'])
async def test_arguments_cut_off_by_the_cap_are_not_completed(provider, model, ask, arguments):
    provider.says([part("get", arguments, index=0, id="x"), end("length")])
    reply = await ask(model(), CALL)
    assert reply.cut_off
    assert reply.calls[0].arguments == arguments
    await ask(model(), after(reply))
    assert provider.bodies[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "pieces",
    [
        [f"```json\n{A}\n```"],
        [f"```json {A}```"],
        ["Here it is:\n``", f"`\n{A}\n```\nAnything {{else}}?"],
        ["<th", 'ink>Is it {"id":"b"}?</th', f"ink>\n{A}"],
        ['It may be {"id":"b"}.\n</think>\n', A],
        [f"Sure! {A} Hope that helps."],
    ],
)
async def test_structured_output_is_bare_json(provider, model, ask, ledger, pieces):
    provider.says(text(*pieces))
    assert (await ask(model(), OUTPUT)).text == A
    assert ledger.heard == ""


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("\n<think>secret</think>\n\nHello there", "Hello there"),
        ("secret\n</think>\n\nHello there", "Hello there"),
        ("<b>Hello</b> there", "<b>Hello</b> there"),
        ("The tag </think> ends a thought", "The tag </think> ends a thought"),
    ],
)
async def test_a_thought_is_not_part_of_the_text(provider, model, ask, ledger, said, shown):
    provider.says(text(*said))
    assert (await ask(model(), TEXT)).text == shown == ledger.heard


async def test_a_server_seen_to_open_the_thought_itself_is_no_longer_streamed(provider, model, ask, ledger):
    provider.says(text("secret", "\n</think>\n", "Hello"))
    same = model()
    await ask(same, TEXT)
    ledger.spoke.clear()
    assert (await ask(same, TEXT)).text == "Hello"
    assert not ledger.spoke.is_set()


async def test_one_answer_that_quotes_a_thoughts_end_does_not_stop_streaming_for_good(
    provider, model, ask, ledger
):
    provider.says(text("It is written", "\n</think>\n", "on its own line."), text("Hello"))
    same = model()
    for _ in range(3):
        ledger.spoke.clear()
        await ask(same, TEXT)
    assert ledger.spoke.is_set()


async def test_reasoning_and_signatures_go_back_to_their_own_model_only(provider, model, ask, ledger):
    signature = {"google": {"thought_signature": "abc"}}
    provider.says(
        [
            delta(
                reasoning_content="Let me ", reasoning_details=[{"type": "t", "index": 0, "text": "Let me "}]
            ),
            delta(reasoning_content="see", reasoning_details=[{"type": "t", "index": 0, "text": "see"}]),
            delta(reasoning_details=[{"type": "t", "index": 0, "signature": "s"}]),
            part("get", A, id=""),
            part(extra_content=signature),
            end(),
        ]
    )
    reply = await ask(model(), CALL)
    assert reply.text == ledger.heard == ""
    await ask(model(), after(reply))
    await ask(model("another"), after(reply))
    own, other = (body["messages"][2] for body in provider.bodies[1:])
    assert own["reasoning_content"] == "Let me see"
    assert own["reasoning_details"] == [{"type": "t", "index": 0, "text": "Let me see", "signature": "s"}]
    assert own["tool_calls"][0]["extra_content"] == signature
    assert other.keys() == {"role", "content", "tool_calls"}
    assert "extra_content" not in other["tool_calls"][0]


async def test_content_in_parts_gives_only_its_text(provider, model, ask):
    provider.says(text([{"type": "thinking", "thinking": []}], [{"type": "text", "text": "Hi"}]))
    assert (await ask(model(), TEXT)).text == "Hi"


async def test_a_plain_json_reply_is_read_like_a_stream(provider, model, ask, ledger):
    calls = [{"function": {"name": "get", "arguments": arguments}} for arguments in (A, A)]
    provider.says({"choices": [{"message": {"content": "On it", "tool_calls": calls}}]})
    reply = await ask(model(), CALL)
    assert reply.text == ledger.heard == "On it"
    assert ledger.heard_arguments == {(0, "get"): A, (1, "get"): A}


async def test_events_survive_any_framing(provider, model, ask):
    body = (
        "\ufeff: hello\r\n\r\nevent: chunk\r\n"
        'data:{"choices":[{"delta":\r\ndata: {"content":"你好\u2028"}}]}\r\n\r\n'
        'data: {"choices":[{"delta":{"content":"!"},"finish_reason":"stop"}]}'
    ).encode()

    async def byte_by_byte(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for at in range(len(body)):
            await response.write(body[at : at + 1])
        return response

    provider.says(byte_by_byte)
    assert (await ask(model(), TEXT)).text == "你好\u2028!"


@pytest.mark.parametrize("last", [end("content_filter"), delta(refusal="I cannot help with that.")])
async def test_a_filtered_reply_is_taken_back_and_not_retried(provider, model, ask, ledger, last):
    provider.says([delta(content="Here is how"), last, end()])
    with pytest.raises(ContentRefused):
        await ask(model(), TEXT)
    assert (ledger.heard, len(provider.bodies)) == ("", 1)


@pytest.mark.parametrize(
    "broken",
    [
        b'data: {"choices":[{"delta":{"content":"Half"}}]}\n\n',
        b'data: {"choices":[{"delta":{"content":"Half"}}]}\n\ndata: {"choi\n\ndata: [DONE]\n\n',
        [delta(content="Half"), {"error": {"message": "overloaded", "code": 502}}],
        [delta(content="Half"), end("insufficient_system_resource")],
        [delta(content="Half"), {"choices": "nonsense"}],
        [end()],
        {"error": {"message": "upstream failed"}},
        b"<html>Sign in to the network</html>",
        b"",
    ],
)
async def test_a_broken_reply_is_charged_and_asked_for_again(provider, model, ask, ledger, broken):
    provider.says(broken, text("Whole"))
    assert (await ask(model(), TEXT)).text == ledger.heard == "Whole"
    assert [charged for *_, charged in ledger.failed] == [True]


async def test_a_server_that_is_no_api_is_named_as_such(provider, model, ask):
    provider.says(b"<html>Welcome</html>")
    with pytest.raises(ModelUnavailable, match=r"a web page.*base_url"):
        await ask(model(), TEXT)


def misshapen(value):
    """Copies of the value, each with one part replaced by a value of another type."""
    yield from (None, 7, "x", [7], {"x": 7})
    if isinstance(value, dict):
        yield from (value | {key: odd} for key, inner in value.items() for odd in misshapen(inner))
    elif isinstance(value, list):
        yield from ([odd] for odd in misshapen(value[0]))


async def test_a_field_of_the_wrong_type_is_passed_over_or_asked_for_again(provider, ask):
    call = {"index": 0, "id": "x", "function": {"name": "get", "arguments": A}}
    said = {"content": "Hi", "reasoning": "hm", "reasoning_details": [{}], "tool_calls": [call]}
    usage = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 1}}
    for chunk in misshapen({"choices": [{"delta": said, "finish_reason": "stop"}], "usage": usage}):
        provider.says([delta(content="Well"), chunk], text("Again"))
        reply = await ask(Model("m", base_url=provider.url), CALL)
        assert all(isinstance(s, str) for c in reply.calls for s in (c.id, c.name, c.arguments))
