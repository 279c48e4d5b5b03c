import json
import re

import pytest

from headwaiter.models import ContextTooLong, Model, ModelUnavailable, Request, Shape, User
from headwaiter.models.quirks import known
from headwaiter.protocol.replies import Reply, ToolCall
from tests.models.samples import CALL, OUTPUT, TEXT, TOOLS, after, end, error, part, text

HISTORY = after(Reply("", [ToolCall("call_from_elsewhere", "get", "{}")], {"model": "m", "message": {}}))
REASONED = after(
    Reply("", [ToolCall("x", "get", "{}")], {"model": "m", "message": {"reasoning_content": "hm"}})
)
NUDGED = Request(CALL.system, [*HISTORY.turns, User("Go on.")], TOOLS)
NULLABLE = Request(
    CALL.system,
    CALL.turns,
    (Shape("finish", "", {"type": "object", "properties": {"suggest": {"type": ["string", "null"]}}}),),
)


def has(*words):
    return lambda body: all(word in json.dumps(body) for word in words)


def lacks(word):
    return lambda body: word not in json.dumps(body)


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


# The request, the bodies that the server refuses, and its words.
REFUSALS = {
    "only the new cap": (
        TEXT,
        has('"max_tokens'),
        "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
    ),
    "only the old cap": (TEXT, has("max_completion"), "Unrecognized request argument: max_completion_tokens"),
    "one cap at a time": (
        TEXT,
        has('"max_tokens', "max_completion"),
        "max_tokens and max_completion_tokens cannot both be set",
    ),
    "a lower cap": (
        TEXT,
        lambda body: body["max_tokens"] > 4096,
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
    ),
    "a cap that fills the window": (
        TEXT,
        lambda body: body["max_tokens"] > 8000,
        "This model's maximum context length is 8192 tokens. You requested 8292 (8192 in the completion).",
    ),
    "no stream options": (TEXT, has("stream_options"), "Extra inputs are not permitted: stream_options"),
    "no stream": (TEXT, has('"stream": true'), "Your organization must be verified to stream this model."),
    "no forced call": (CALL, has("tool_choice"), "Thinking mode does not support this tool_choice"),
    "no strict": (CALL, has('"strict"'), "tools.0.function.strict: Extra inputs are not permitted"),
    "no patterns": (CALL, has('"pattern"'), "JSON schema conversion failed: Pattern must start with '^'"),
    "no tools": (CALL, has('"tools"'), "library/gemma:2b does not support tools"),
    "no schema": (OUTPUT, has("json_schema"), "This response_format type is unavailable now"),
    "no JSON mode": (OUTPUT, has("response_format"), "response_format is not supported"),
    "no system role": (TEXT, has('"system"'), "System role not supported"),
    "no user after a tool": (
        NUDGED,
        lambda body: "tool user" in roles(body),
        "Unexpected role 'user' after role 'tool'",
    ),
    "no null content": (
        HISTORY,
        has('"content": null'),
        "messages.2.content: Input should be a valid string",
    ),
    "no reasoning": (REASONED, has("reasoning_content"), "property 'reasoning_content' is unsupported"),
    "needs reasoning": (
        HISTORY,
        lacks("reasoning_content"),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ),
    "needs a signature": (
        HISTORY,
        lacks("thought_signature"),
        "Function call is missing a thought_signature",
    ),
    "short ids": (
        HISTORY,
        lambda body: not re.fullmatch(r"[a-zA-Z0-9]{9}", body["messages"][3]["tool_call_id"]),
        "Tool call id was call_from_elsewhere but must be a-z, A-Z, 0-9, with a length of 9.",
    ),
    "another model's long id": (
        HISTORY,
        has("call_from_elsewhere"),
        "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40",
    ),
    "another model's odd id": (
        HISTORY,
        has("call_from_elsewhere"),
        "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
    ),
    "a cap over the window": (
        TEXT,
        lambda body: body["max_tokens"] > 4000,
        "max_tokens=8192 cannot be greater than max_model_len=max_total_tokens=4096.",
    ),
    "a cap over the minute's tokens": (
        TEXT,
        lambda body: body["max_tokens"] > 7900,
        "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 8292",
    ),
    "no empty required": (
        CALL,
        has('"required": []'),
        "invalid JSON schema for tool ping: 'required' present but 'properties' is missing",
    ),
    "no list of types": (
        NULLABLE,
        has('"type": ['),
        'Unknown name "type" at function_declarations[0]: Proto field is not repeating, cannot start list.',
    ),
    "no bounds in a strict tool": (
        CALL,
        has('"strict"'),
        "tools.0.custom: For 'number' type, properties maximum, minimum are not supported",
    ),
    "no bounds in an output": (
        OUTPUT,
        has("json_schema"),
        "For 'array' type, 'minItems' values other than 0 or 1 are not supported",
    ),
    "too rich to force": (
        CALL,
        has("tool_choice"),
        "The specified schema produces a constraint that has too many states for serving.",
    ),
}


@pytest.mark.parametrize("quirk", REFUSALS)
async def test_a_refusal_is_worked_around_and_remembered(provider, model, ask, ledger, quirk):
    request, refuses, words = REFUSALS[quirk]
    provider.says(lambda body: error(words) if refuses(body) else text("{}"))
    same = model()
    await ask(same, request)
    refused = len(ledger.failed)
    await ask(same, request)
    assert 0 < refused == len(ledger.failed)
    assert not any(charged for *_, charged in ledger.failed)
    caps = {provider.bodies[-1].get(field) for field in ("max_tokens", "max_completion_tokens")} - {None}
    assert caps == {ledger.reserved[-1].output_tokens}


async def test_a_server_that_ignores_either_cap_still_gets_the_other(provider, model, ask):
    provider.says(text("Hi"))
    await ask(model(max_output_tokens=500), Request("", TEXT.turns, max_output_tokens=100))
    assert provider.bodies[0]["max_tokens"] == provider.bodies[0]["max_completion_tokens"] == 100


async def test_json_mode_puts_the_schema_in_the_prompt(provider, model, ask):
    provider.says(error("json_schema is not supported"), text("{}"))
    await ask(model(), OUTPUT)
    assert provider.bodies[1]["response_format"] == {"type": "json_object"}
    assert '"required":["id"]' in provider.bodies[1]["messages"][0]["content"]


async def test_a_server_that_ignores_the_schema_is_shown_it_from_then_on(provider, model, ask):
    provider.says(text('{"id":"a"}'), text('{"order":"a"}'))
    same = model()
    for _ in range(3):
        await ask(same, OUTPUT)
    shown = ['"required":["id"]' in body["messages"][0]["content"] for body in provider.bodies]
    assert shown == [False, False, True]


def test_anthropic_is_known_to_ignore_the_schema():
    assert known(Model("claude-sonnet-4-5", base_url="https://api.anthropic.com/v1/")).ignores_schema


@pytest.mark.parametrize(
    ("refuses", "words"),
    [
        (has('"strict"'), "tool call validation failed: errors: [missing properties: 'limit']"),
        (has("tool_choice"), "Tool choice is required, but model did not call a tool"),
    ],
)
async def test_a_rule_that_a_server_only_checks_afterwards_is_dropped(provider, model, ask, refuses, words):
    provider.says(lambda body: error(words, code="tool_use_failed") if refuses(body) else text("Hi"))
    assert (await ask(model(), CALL)).text == "Hi"


@pytest.mark.parametrize(
    "first",
    [
        [end("function_call_filter: MALFORMED_FUNCTION_CALL")],
        error("1 validation error for list[function-wrap[f()]] Invalid JSON: EOF [type=json_invalid]"),
        error("Quota exceeded, see /error-code#token-limit", 429, code="insufficient_quota"),
    ],
)
async def test_a_passing_failure_in_other_words_is_tried_again(provider, model, ask, first):
    provider.says(first, [part("ping"), end()])
    assert (await ask(model(), CALL)).calls[0].name == "ping"


async def test_a_cap_that_is_reported_as_an_error_cuts_the_reply_off(provider, model, ask, ledger):
    provider.says(error("Could not finish the message because max_tokens or model output limit was reached."))
    assert (await ask(model(max_output_tokens=100), CALL)).cut_off
    assert [charge.output_tokens for charge in ledger.settled] == [100]


async def test_a_wait_of_hours_is_not_sat_out(provider, model, ask):
    provider.says(error("Rate limit reached. Please try again in 1h2m3.5s.", 429))
    with pytest.raises(ModelUnavailable):
        await ask(model(), TEXT)
    assert len(provider.bodies) == 1


async def test_a_router_passes_on_its_providers_words(provider, model, ask):
    provider.says(error("Provider returned error", metadata={"raw": "temperature is out of range"}))
    with pytest.raises(ModelUnavailable, match="temperature is out of range"):
        await ask(model(), TEXT)


async def test_a_made_up_tool_name_goes_back_in_a_form_that_servers_take(provider, model, ask):
    provider.says(text("Hi"))
    await ask(model(), after(Reply("", [ToolCall("a", "functions.get", "{}"), ToolCall("b", "", "{}")])))
    calls = provider.bodies[0]["messages"][2]["tool_calls"]
    assert [call["function"]["name"] for call in calls] == ["functions_get", "unnamed"]


async def test_a_remedy_that_did_not_help_is_forgotten(provider, model, ask):
    provider.says(error("The user wrote tool_choice, which is banned"))
    same = model()
    with pytest.raises(ModelUnavailable, match="refused the request"):
        await ask(same, CALL)
    provider.says([part("ping"), end()])
    await ask(same, CALL)
    assert provider.bodies[-1]["tool_choice"] == "required"


async def test_a_proxys_error_page_teaches_nothing(provider, model, ask):
    provider.says((502, "<!DOCTYPE html PUBLIC 'XHTML 1.0 Strict'>"), [part("ping"), end()])
    await ask(model(), CALL)
    assert provider.bodies[0] == provider.bodies[1]


@pytest.mark.parametrize(
    "refusal",
    [
        error("Too long.", code="context_length_exceeded"),
        error("request (9016 tokens) exceeds the available context size (8192 tokens)"),
        error("prompt is too long: 213462 tokens > 200000 maximum"),
        (400, [{"error": {"message": "The input token count (9) exceeds the maximum number allowed (8)."}}]),
        (400, {"object": "error", "message": "maximum context length is 4096 tokens; lower max_tokens"}),
        error("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        (413, "<html>Request Entity Too Large</html>"),
    ],
)
async def test_a_prompt_that_does_not_fit_is_for_the_caller_to_trim(provider, model, ask, refusal):
    provider.says(refusal)
    with pytest.raises(ContextTooLong):
        await ask(model(fallback=model("other")), TEXT)
    assert {body["model"] for body in provider.bodies} == {"m"}


async def test_extra_fields_and_headers_are_sent(provider, model, ask):
    provider.says(text("Hi"))
    await ask(model(settings={"temperature": 0}, extra_body={"top_k": 2}, headers={"X-Team": "shop"}), TEXT)
    body, headers = provider.bodies[0], provider.requests[0].headers
    assert (body["temperature"], body["top_k"], body["stream"]) == (0, 2, True)
    assert (headers["X-Team"], headers["Authorization"]) == ("shop", "Bearer key-for-these-tests")
    assert headers["Content-Type"] == "application/json"


async def test_json_tools_give_the_same_calls_with_no_tool_fields(provider, model, ask, ledger):
    provider.says(text('{"calls":[{"name":"get","arguments":', '{"id":"a","limit":null}},{"name":"ping"}]}'))
    reply = await ask(model(tools="json"), CALL)
    assert [(call.name, call.arguments) for call in reply.calls] == [("get", '{"id":"a"}'), ("ping", "{}")]
    assert reply.text == ledger.heard == ""
    await ask(model(tools="json"), after(reply))
    body = provider.bodies[1]
    assert "tools" not in body
    assert roles(body) == "system user assistant user user"
    assert "Look up an order." in body["messages"][0]["content"]
    assert '"pattern"' not in json.dumps(body["response_format"])


async def test_a_json_call_that_was_cut_off_is_not_valid_json(provider, model, ask):
    provider.says([*text('{"calls":[{"name":"get","arguments":{"id":"a","limit":10')[:-1], end("length")])
    reply = await ask(model(tools="json"), CALL)
    assert reply.cut_off
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.calls[0].arguments)


async def test_a_number_too_long_for_any_type_is_left_for_the_caller_to_refuse(provider, model, ask):
    provider.says(text('{"name":"get","arguments":{"limit":%s}}' % ("9" * 40)))
    assert json.loads((await ask(model(tools="json"), CALL)).calls[0].arguments) == {"limit": 10**40 - 1}


@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_json_calls_are_heard_as_native_ones_are(provider, model, ask, ledger, size):
    tricky = {"id": 'a "}" \\', "more": {"name": "ping", "arguments": {}}}
    said = json.dumps({"calls": [{"name": "get", "arguments": tricky}, {"name": "ping", "arguments": {}}]})
    provider.says(text(*(said[at : at + size] for at in range(0, len(said), size))))
    await ask(model(tools="json"), CALL)
    assert ledger.heard_arguments == {(0, "get"): json.dumps(tricky), (1, "ping"): "{}"}
