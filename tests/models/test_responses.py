import pytest

from headwaiter.models import ContentRefused, ModelUnavailable
from tests.models.samples import CALL, OUTPUT, TEXT, after, error, text

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}
GET = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "get", "arguments": '{"id":"a"}'}
USAGE = {
    "input_tokens": 100,
    "output_tokens": 40,
    "input_tokens_details": {"cached_tokens": 64},
    "output_tokens_details": {"reasoning_tokens": 30},
}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def message(words, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": words}], **fields}


def response(*output, **fields):
    return {
        "object": "response",
        "status": "completed",
        "error": None,
        "output": output,
        "usage": USAGE,
    } | fields


def done(*output):
    return [event("completed", response=response(*output))]


async def test_a_recent_model_calls_tools_and_gets_its_reasoning_back(provider, model, ask, ledger):
    provider.says(
        [
            event("reasoning_summary_text.delta", output_index=0, delta="Thinking"),
            event("output_item.done", output_index=0, item=REASONING),
            event("output_item.added", output_index=1, item=GET | {"arguments": ""}),
            event("function_call_arguments.delta", output_index=1, delta='{"id":"a",'),
            event("function_call_arguments.delta", output_index=1, delta='"limit":null}'),
            event("output_item.done", output_index=1, item=GET),
            *done(REASONING, GET),
        ]
    )
    recent = model("gpt-5.6-terra", settings={"reasoning_effort": "low"})
    reply = await ask(recent, CALL)
    assert [(call.id, call.arguments) for call in reply.calls] == [("call_1", '{"id":"a"}')]
    assert (ledger.heard, ledger.settled[0].cached_tokens, ledger.settled[0].reasoning_tokens) == ("", 64, 30)
    await ask(recent, after(reply))
    body = provider.bodies[1]
    assert provider.requests[1].path == "/v1/responses"
    assert (body["store"], body["reasoning"], body["max_output_tokens"]) == (False, {"effort": "low"}, 8192)
    assert body["input"][2:] == [
        REASONING,
        {key: value for key, value in GET.items() if key != "id"},
        {"type": "function_call_output", "call_id": "call_1", "output": "delivered"},
    ]


async def test_a_model_that_asks_for_the_responses_api_gets_it(provider, model, ask):
    provider.says(
        error("To use function tools, use /v1/responses or set reasoning_effort to 'none'."), done(GET)
    )
    assert (await ask(model(), CALL)).calls[0].name == "get"


async def test_a_gateway_with_no_responses_api_gets_chat_unless_the_api_was_named(provider, model, ask):
    provider.says(lambda body: text("Hi") if "messages" in body else (404, {"detail": "Not Found"}))
    assert (await ask(model("gpt-6-luna"), TEXT)).text == "Hi"
    with pytest.raises(ModelUnavailable, match="not found"):
        await ask(model("gpt-6-luna", api="responses"), TEXT)


async def test_commentary_is_not_the_answer(provider, model, ask):
    provider.says(response(message("Let me {see}.", phase="commentary"), message('{"id":"a"}')))
    assert (await ask(model(api="responses", settings={"verbosity": "low"}), OUTPUT)).text == '{"id":"a"}'
    assert provider.bodies[0]["text"].keys() == {"format", "verbosity"}


async def test_commentary_goes_back_with_its_phase(provider, model, ask):
    provider.says(done(REASONING, message("Looking.", phase="commentary"), GET))
    await ask(model(api="responses"), after(await ask(model(api="responses"), CALL)))
    said = {"role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert provider.bodies[1]["input"][2:4] == [REASONING, said]


async def test_an_incomplete_response_is_cut_off_or_refused(provider, model, ask):
    def incomplete(reason):
        cut = response(message("Half"), status="incomplete", incomplete_details={"reason": reason})
        return [event("incomplete", response=cut)]

    provider.says(incomplete("max_output_tokens"), incomplete("content_filter"))
    assert (await ask(model(api="responses"), TEXT)).cut_off
    with pytest.raises(ContentRefused):
        await ask(model(api="responses"), TEXT)


async def test_errors_within_the_stream_are_told_apart(provider, model, ask, ledger):
    provider.says(
        [
            event(
                "failed",
                response=response(status="failed", error={"code": "server_error", "message": "Oops"}),
            )
        ],
        [{"type": "error", "code": "rate_limit_exceeded", "message": "Please try again in 1ms."}],
        [{"type": "error", "error": {"code": "insufficient_quota", "message": "No money"}}],
    )
    with pytest.raises(ModelUnavailable, match="out of quota"):
        await ask(model(api="responses"), TEXT)
    assert [code for code, *_ in ledger.failed] == ["server_error", "rate_limit", "quota"]
