import asyncio
import json
import random
import socket
import time
from email.utils import formatdate

import openai
import pytest
from aiohttp import web

from headwaiter.models import Breaker, Model, ModelUnavailable, backoff, line, stream
from headwaiter.testing import ScriptedModel, fail
from tests.models.samples import CALL, TEXT, delta, end, error, part, text

SPENT = "You exceeded your current quota, please check your plan and billing details."


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are skipped."""
    waits = []

    async def skip(seconds):
        waits.append(seconds)

    monkeypatch.setattr(line, "sleep", skip)
    return waits


def hanging(*chunks, hung_up=None, ping=False):
    async def handler(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in chunks:
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        try:
            while ping:
                await response.write(b": ping\n\n")
                await asyncio.sleep(0.01)
            await asyncio.Future()
        finally:
            if hung_up:
                hung_up.set()

    return handler


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (error("Slow down", 429, {"Retry-After": "7"}), 7),
        (error("Slow down", 429, {"retry-after-ms": "1500", "Retry-After": "2"}), 1.5),
        (error("Rate limit reached. Please try again in 1m2.5s.", 429), 62.5),
        (error(f"{SPENT} Please retry in 20s.", 429, details=[{"quotaId": "RequestsPerMinute"}]), 20),
        (error("Loading", 503, {"Retry-After": "3"}), 3),
    ],
)
async def test_retry_after_is_honoured_off_the_clock(provider, model, ask, ledger, waits, refusal, seconds):
    provider.says(refusal, text("Hi"))
    assert (await ask(model(), TEXT)).text == "Hi"
    assert seconds <= waits[0] <= seconds * 1.25
    assert (ledger.waits, len(provider.bodies), ledger.failed[0][2]) == (1, 2, False)


async def test_retry_after_may_be_a_date(provider, model, ask, waits):
    provider.says(error("", 429, {"Retry-After": formatdate(time.time() + 100, usegmt=True)}), text("Hi"))
    await ask(model(), TEXT)
    assert 50 < waits[0] <= 125


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (error(SPENT, 429, code="insufficient_quota"), "out of quota"),
        (error("Insufficient Balance", 402), "out of quota"),
        (error("Incorrect API key provided: key-for-these-tests", 401), "refused the API key"),
        (error("API key not valid: sk-proj-abc***wxyz"), "refused the API key"),
        (error("The model does not exist", 404), "not found"),
        (error("temperature must be 1"), "temperature must be 1"),
        (error("Slow down", 429, {"Retry-After": "3600"}), "rate limit"),
    ],
)
async def test_what_a_retry_cannot_cure_is_named_at_once(provider, model, ask, ledger, refusal, cause):
    provider.says(refusal)
    with pytest.raises(ModelUnavailable, match=cause) as raised:
        await ask(model(), TEXT)
    assert len(provider.bodies) == 1
    for secret in ("key-for-these-tests", "wxyz"):
        assert secret not in f"{raised.value} {ledger.failed}"


async def test_each_attempt_is_reserved_and_none_is_the_clients_own(provider, model, ask, ledger):
    provider.says(error("Oops", 500))
    with pytest.raises(ModelUnavailable, match="is failing"):
        await ask(model(), TEXT)
    assert len(provider.bodies) == len(ledger.reserved) == 6
    assert ledger.waits == 0


async def test_a_reservation_that_does_not_fit_sends_nothing(provider, model, ask, ledger):
    async def refuse(model, most):
        raise TimeoutError("spent")

    ledger.reserve = refuse
    with pytest.raises(TimeoutError, match="spent"):
        await ask(model(fallback=model("other")), TEXT)
    assert provider.bodies == []


async def test_a_connection_that_was_never_made_costs_nothing(ask, ledger):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        async with await asyncio.to_thread(openai.AsyncOpenAI, base_url=url, api_key="x") as client:
            with pytest.raises(ModelUnavailable, match=r'"a" cannot be reached.*"b" cannot be reached'):
                await ask(Model("a", base_url=url, fallback=Model("b", client=client)), TEXT)
    assert {(code, charged) for code, _, charged in ledger.failed} == {("connection", False)}


async def test_a_dropped_connection_is_charged_and_retried(provider, model, ask, ledger):
    async def drop(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(f"data: {json.dumps(delta(content='Half'))}\n\n".encode())
        await ledger.spoke.wait()
        request.transport.abort()
        return response

    provider.says(drop, text("Whole"))
    assert (await ask(model(), TEXT)).text == ledger.heard == "Whole"
    assert [(code, charged) for code, _, charged in ledger.failed] == [("connection", True)]


@pytest.mark.parametrize("ping", [False, True])
async def test_a_stream_that_stalls_is_given_up(provider, model, ask, ledger, ping):
    provider.says(hanging(delta(content="Half"), ping=ping))
    impatient = model(timeout=0.02, fallback=ScriptedModel("Whole"))
    assert (await ask(impatient, TEXT)).text == ledger.heard == "Whole"
    assert {(code, charged) for code, _, charged in ledger.failed} == {("timeout", True)}


async def test_a_whole_reply_stands_though_its_connection_stays_open(provider, model, ask, monkeypatch):
    monkeypatch.setattr(stream, "LINGER", 0.01)
    provider.says(hanging(delta(content="Whole"), end()))
    assert (await ask(model(), TEXT)).text == "Whole"


@pytest.mark.parametrize(
    "token", [delta(content=" words"), delta(reasoning_content=" words"), part(None, " words", index=0)]
)
async def test_a_stream_that_runs_past_its_cap_is_cut_and_paid_for(provider, model, ask, ledger, token):
    hung_up = asyncio.Event()
    provider.says(hanging(*[token] * 51, hung_up=hung_up))
    assert (await ask(model(max_output_tokens=50), CALL)).cut_off
    await hung_up.wait()
    [charge], [most] = ledger.settled, ledger.reserved
    assert 50 < charge.output_tokens < 110 and charge.cost_usd < most.cost_usd


@pytest.mark.parametrize("pieces", [[" internationally"] * 50, [*" words" * 50]], ids=["long", "split"])
async def test_a_stream_that_keeps_to_its_cap_is_not_cut(provider, model, ask, ledger, pieces):
    async def end_once_all_is_heard(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in text(*pieces):
            while "usage" in chunk and ledger.heard != "".join(pieces).strip():
                ledger.spoke.clear()
                await ledger.spoke.wait()
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        return response

    provider.says(end_once_all_is_heard)
    assert not (await ask(model(max_output_tokens=50), TEXT)).cut_off


async def test_cancelling_closes_the_connection_and_charges_in_full(provider, model, ask, ledger):
    hung_up = asyncio.Event()
    provider.says(hanging(delta(content="Half"), hung_up=hung_up))
    asking = asyncio.create_task(ask(model(), TEXT))
    await ledger.spoke.wait()
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    await hung_up.wait()
    assert [(code, charged) for code, _, charged in ledger.failed] == [("cancelled", True)]
    assert ledger.heard == "Half"


async def test_a_model_that_keeps_failing_is_passed_over(ask):
    first = ScriptedModel(fail(503), fallback=ScriptedModel("Second"))
    for _ in range(20):
        assert (await ask(first, TEXT)).text == "Second"
    assert len(first.requests) == 5 * 3


async def test_recovery_is_announced_once_even_through_an_open_breaker(gateway, ask):
    down, recoveries = True, []
    gateway.on_recovery = lambda: recoveries.append(1)
    only = ScriptedModel(lambda asked: fail(503) if down else "Back")
    for _ in range(7):
        with pytest.raises(ModelUnavailable):
            await ask(only, TEXT)
    assert len(only.requests) == 5 * 6 + 2
    down = False
    assert [(await ask(only, TEXT)).text for _ in range(2)] == ["Back", "Back"]
    assert recoveries == [1]


async def test_a_fifth_of_calls_failing_stops_almost_no_run(gateway, ask):
    dice = random.Random(1)
    flaky = ScriptedModel(lambda asked: fail(dice.choice([429, 500, 503])) if dice.random() < 0.2 else "Fine")
    breaker = (await gateway.line(flaky)).breaker

    async def run():
        for _ in range(10):
            await ask(flaky, TEXT)
            assert not breaker.open

    ends = [
        end
        for _ in range(6)
        for end in await asyncio.gather(*(run() for _ in range(50)), return_exceptions=True)
    ]
    assert all(end is None or isinstance(end, ModelUnavailable) for end in ends)
    assert ends.count(None) >= 297


async def test_concurrency_is_limited_and_only_real_waits_stop_the_clock(ask, ledger):
    inside = peak = 0

    async def count(asked):
        nonlocal inside, peak
        inside += 1
        peak = max(peak, inside)
        await asyncio.sleep(0)
        inside -= 1
        return "Hi"

    limited = ScriptedModel(count, concurrency=2)
    await ask(limited, TEXT)
    assert ledger.waits == 0
    await asyncio.gather(*(ask(limited, TEXT) for _ in range(6)))
    assert (peak, ledger.waits) == (2, 4)


async def test_a_call_over_the_rate_waits_with_nothing_reserved(ask, ledger):
    limited = ScriptedModel("Hi", requests_per_minute=0.01)
    await ask(limited, TEXT)
    second = asyncio.create_task(ask(limited, TEXT))
    await asyncio.sleep(0)
    assert (ledger.waits, len(ledger.reserved)) == (1, 1)
    second.cancel()


async def test_a_burst_is_not_queued_behind_a_pool_limit(provider, ask):
    everyone = asyncio.Barrier(150)

    async def together(request):
        await everyone.wait()
        return web.json_response({"choices": [{"message": {"content": "Hi"}}]})

    provider.says(together)
    direct = Model("m", base_url=provider.url)
    assert len(await asyncio.gather(*(ask(direct, TEXT) for _ in range(150)))) == 150


@pytest.mark.parametrize(("server", "reused"), [("nginx", True), ("llama.cpp", False)])
async def test_connections_are_reused_unless_the_server_hangs_up(provider, model, ask, server, reused):
    peers = []

    async def answer(request):
        peers.append(request.transport.get_extra_info("peername"))
        return web.json_response({"choices": [{"message": {"content": "Hi"}}]}, headers={"Server": server})

    provider.says(answer)
    same = model()
    for _ in range(3):
        await ask(same, TEXT)
    assert (peers[1] == peers[2]) is reused


async def test_proxy_variables_are_honoured(provider, ask, monkeypatch):
    provider.says(text("Hi"))
    monkeypatch.setenv("HTTP_PROXY", provider.url.removesuffix("/v1"))
    await ask(Model("m", base_url=provider.url), TEXT)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await ask(Model("m", base_url=provider.url), TEXT)
    assert [request.raw_path.startswith("http://") for request in provider.requests] == [True, False]


async def test_an_azure_client_reaches_its_deployment(provider, ask):
    provider.says(text("Hi"))
    options = {"azure_endpoint": provider.url.removesuffix("/v1"), "api_key": "azure", "api_version": "1"}
    async with await asyncio.to_thread(openai.AsyncAzureOpenAI, **options) as client:
        await ask(Model("mine", client=client), TEXT)
    request = provider.requests[0]
    assert request.path_qs == "/openai/deployments/mine/chat/completions?api-version=1"
    assert request.headers["api-key"] == "azure"


def test_an_open_breaker_lets_one_trial_through_each_cooldown(monkeypatch):
    now = 0
    monkeypatch.setattr("headwaiter.models.breaker.monotonic", lambda: now)
    breaker = Breaker()
    for _ in range(4):
        breaker.failed()
    assert breaker.allows()
    breaker.failed()
    assert not breaker.allows()
    now = 15
    assert [breaker.allows(), breaker.allows()] == [True, False]
    breaker.succeeded()
    assert [breaker.allows(), breaker.allows()] == [True, True]


def test_backoff_grows_and_is_jittered():
    assert backoff(0) < backoff(2) < backoff(10_000) <= 20
    assert len({backoff(3) for _ in range(5)}) > 1
