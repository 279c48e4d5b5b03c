import asyncio

import pytest
from genai_prices import Usage, calc_price

from headwaiter.models import Model, Request, User, estimate_tokens, quirks
from tests.models.samples import TEXT, delta, end


@pytest.mark.parametrize("name", ["gpt-5-mini", "gpt-6-sol", "claude-sonnet-4-5", "gemini-2.5-pro"])
@pytest.mark.parametrize("tokens", [1000, 300_000])
async def test_costs_agree_with_the_price_table(provider, ask, ledger, name, tokens):
    details = {"cached_tokens": 400, "cache_write_tokens": 100}
    provider.says(
        [delta(content="Hi"), end(prompt_tokens=tokens, completion_tokens=50, prompt_tokens_details=details)]
    )
    await ask(Model(name, base_url=provider.url, api="chat"), TEXT)
    usage = Usage(input_tokens=tokens, cache_read_tokens=400, cache_write_tokens=100, output_tokens=50)
    expected = await asyncio.to_thread(calc_price, usage, name)
    assert ledger.settled[0].cost_usd == pytest.approx(float(expected.total_price))


async def test_missing_usage_is_estimated_within_the_reservation(provider, model, ask, ledger):
    provider.says([delta(reasoning_content="thinking " * 40), delta(content="word " * 40)])
    await ask(model(), Request("", [User("你好" * 500)]))
    charge, most = ledger.settled[0], ledger.reserved[0]
    assert charge.estimated
    assert 1000 < charge.input_tokens < 3000 < most.input_tokens
    assert charge.output_tokens == 90 + 50
    assert 0 < charge.cost_usd < most.cost_usd


async def test_reasoning_that_only_the_total_shows_is_paid_for(provider, model, ask, ledger):
    provider.says([delta(content="Hi"), end(prompt_tokens=10, completion_tokens=5, total_tokens=115)])
    await ask(model(), TEXT)
    assert (ledger.settled[0].output_tokens, ledger.settled[0].estimated) == (105, False)


async def test_a_prompt_that_the_server_adds_fits_the_first_reservation(provider, model, ask, ledger):
    provider.says([delta(content="Hi"), end(prompt_tokens=1000, completion_tokens=100)])
    await ask(model(max_output_tokens=100), TEXT)
    assert ledger.settled[0].cost_usd < ledger.reserved[0].cost_usd


async def test_a_charge_over_its_reservation_is_logged_and_then_reserved(
    provider, model, ask, ledger, caplog
):
    provider.says([delta(content="Hi"), end(prompt_tokens=5000, completion_tokens=900)])
    same = model(max_output_tokens=100)
    await asyncio.gather(*(ask(same, TEXT) for _ in range(3)))
    await ask(same, TEXT)
    assert ledger.reserved[0].tokens < ledger.reserved[-1].tokens == 5900
    assert ledger.reserved[-1].cost_usd == ledger.settled[-1].cost_usd
    assert caplog.text.count("more than was reserved") == 1


async def test_a_routers_own_cost_counts_when_it_is_higher(provider, model, ask, ledger, monkeypatch):
    monkeypatch.setitem(quirks.KNOWN, "^routed ", quirks.KNOWN[r"//openrouter\.ai"])
    provider.says(*([delta(content="Hi"), end(cost=cost)] for cost in (0.5, 0, 0.5)))
    routed = model("routed")
    for each in (routed, routed, model()):
        await ask(each, TEXT)
    assert [charge.cost_usd for charge in ledger.settled] == [0.5, 2e-5, 2e-5]
    assert ledger.reserved[1].cost_usd >= 0.5


async def test_a_rate_limit_within_a_stream_costs_nothing_until_the_reply_begins(
    provider, model, ask, ledger
):
    limited = {"error": {"code": "rate_limit_exceeded", "message": "Slow down"}}
    provider.says([limited], [delta(content="H"), limited], [delta(content="Hi"), end()])
    await ask(model(), TEXT)
    assert [charged for *_, charged in ledger.failed] == [False, True]


async def test_an_unknown_price_is_unknown_and_a_free_model_is_free(provider, model, ask, ledger):
    provider.says([delta(content="Hi"), end()])
    await ask(model(price=None), TEXT)
    await ask(model(price=(0, 0)), TEXT)
    assert [charge.cost_usd for charge in ledger.reserved + ledger.settled] == [None, 0, None, 0]


def test_a_model_knows_its_price_and_window_by_name():
    known, unknown = Model("gpt-5-mini"), Model("my-own")
    assert (known.priced, known.window, known.cost(10**6, 10**6)) == (True, 400_000, 2.25)
    assert (unknown.priced, unknown.window, unknown.cost(1, 1)) == (False, 32_768, None)


def test_chinese_takes_about_a_token_a_character():
    assert [estimate_tokens(text) for text in ("", "four" * 100, "订单" * 50)] == [0, 100, 100]
