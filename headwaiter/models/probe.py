"""Finds out, with a few small real calls, whether a model can do what a team needs."""

import asyncio
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

from headwaiter.errors import BadInput
from headwaiter.models import ollama
from headwaiter.models.failures import Failure
from headwaiter.models.gateway import Gateway
from headwaiter.models.model import Model
from headwaiter.models.prices import estimate_tokens
from headwaiter.models.repair import whole_object
from headwaiter.models.request import Request, Shape, Tally, User
from headwaiter.protocol.replies import Reply

SYSTEM = "You are being tested. Be brief."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
HELLO = Request(SYSTEM, [User("Say hello.")])
TOOL_CALL = Request(
    SYSTEM, [User("What is the weather in Paris?")], (Shape("get_weather", "The weather in a city.", CITY),)
)
OUTPUT = Request(SYSTEM, [User("Which city is the capital of France?")], output=Shape("capital", "", CITY))
# The first is enough for a model that answers at once, and stops a small one that rambles.
CAPS = (128, 4096)


@dataclass(frozen=True, slots=True)
class Finding:
    ok: bool
    what: str
    fix: str = ""


async def probe(model: Model) -> list[Finding]:
    """Check this model alone: its fallbacks must not answer for it."""
    async with Gateway() as gateway:
        try:
            await _ask(gateway, model, HELLO)
        except BadInput as error:
            return [Finding(False, "It cannot be called.", str(error))]
        except Failure as failure:
            findings = [Finding(False, f"It {failure.what}.", failure.way_out)]
        else:
            findings = [
                Finding(True, "It answers."),
                await _tools(gateway, model),
                await _output(gateway, model),
                *_window(model, (await gateway.line(model)).loaded_window),
            ]
    return [*findings, await asyncio.to_thread(_price, model)]


async def _tools(gateway: Gateway, model: Model) -> Finding:
    try:
        called = await _calls_the_tool(gateway, model)
    except Failure as failure:
        return Finding(False, f"When given a tool, it {failure.what}.", failure.way_out)
    if called:
        native = (await gateway.line(model)).quirks.native_tools
        return Finding(True, "Native tool calls work." if native else "Tool calls work, as JSON output.")
    as_json = copy(model)
    as_json.tools = "json"
    with suppress(Failure):
        if model.tools == "native" and await _calls_the_tool(gateway, as_json):
            return Finding(
                False,
                "It ignores native tools, but makes the call when asked for it as JSON.",
                f'Use Model("{model.name}", tools="json").',
            )
    return Finding(False, "It did not call the tool that it was given.", "Use a model that can call tools.")


async def _calls_the_tool(gateway: Gateway, model: Model) -> bool:
    reply = await _ask(gateway, model, TOOL_CALL)
    return any(call.name == TOOL_CALL.tools[0].name and _names_a_city(call.arguments) for call in reply.calls)


async def _output(gateway: Gateway, model: Model) -> Finding:
    fix = "Plans and labels need it. Use a model or a server with structured output."
    try:
        reply = await _ask(gateway, model, OUTPUT)
        if not _names_a_city(reply.text):
            # The line has learned from that to put the schema in the prompt.
            reply = await _ask(gateway, model, OUTPUT)
    except Failure as failure:
        return Finding(False, f"Structured output failed ({failure.detail}).", fix)
    if not _names_a_city(reply.text):
        return Finding(False, "It ignores the schema of a structured output.", fix)
    quirks = (await gateway.line(model)).quirks
    enforced = quirks.output == "json_schema" and not quirks.ignores_schema
    return Finding(True, f"Structured output works{'' if enforced else ', with the schema in the prompt'}.")


def _window(model: Model, loaded: int | None) -> list[Finding]:
    if loaded is None or loaded >= model.window:
        return []
    what = f"Ollama gives it a window of {loaded:,} tokens, but prompts are made for {model.window:,}."
    return [Finding(False, what, f"{ollama.WAY_OUT}.")]


def _price(model: Model) -> Finding:
    if model.rates is None:
        return Finding(
            False,
            "Its price is unknown, so only the token limit holds.",
            "Pass price=(input, output) in dollars a million tokens, or (0, 0) for a model that you host.",
        )
    rates = model.rates.tiers[-1][1]
    return Finding(True, f"Its price is ${rates.input:g} in and ${rates.output:g} out, a million tokens.")


def _names_a_city(text: str) -> bool:
    return isinstance((whole_object(text) or {}).get("city"), str)


async def _ask(gateway: Gateway, model: Model, request: Request) -> Reply:
    line = await gateway.line(model)
    for cap in CAPS:
        reply = await line.ask(replace(request, max_output_tokens=cap), Tally(), None, 2, patient=False)
        written = reply.text + "".join(call.arguments for call in reply.calls)
        mostly_reasoned = reply.cut_off and estimate_tokens(written) < cap / 4
        if not mostly_reasoned:
            break
    return reply
