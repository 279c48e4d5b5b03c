import pytest

from headwaiter.text import router as routing
from headwaiter.text.router import Route, Router

SHOP = [
    Route("orders", None, ["Order status and delivery"]),
    Route("orders", "track", ["Look up one order", "Where is my order?", "Has my parcel shipped?"]),
    Route("orders", "change_address", ["Change a delivery address", "I have moved house"]),
    Route("billing", None, ["Refunds, invoices and charges"]),
    Route("billing", "refund", ["Pay money back for an order", "I want a refund"]),
]


def tool_for(routes, text):
    match = Router(routes).match(text)
    return match and match.tool


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("when will my package arrive", "track"),
        ("give me my money back", "refund"),
        ("please use my new address", "change_address"),
        ("who won the world cup", None),
        ("I forgot my password", None),
        ("?!", None),
        ("我的订单在哪里", None),
    ],
)
def test_a_request_finds_its_tool_or_none(text, tool):
    assert tool_for(SHOP, text) == tool


def test_the_specialist_can_be_clear_when_the_tool_is_not():
    match = Router(SHOP).match("send me the invoice for those charges")
    assert (match.owner, match.tool) == ("billing", None)


def test_descriptions_alone_are_enough():
    router = Router(
        [Route("it", None, ["Laptops, passwords and wifi"]), Route("hr", None, ["Leave and salary"])]
    )
    assert router.match("the wifi on my laptop is down").owner == "it"
    assert router.match("when is my salary paid").owner == "hr"
    assert router.match("recommend a pizza") is None


def test_a_team_of_one_tool_does_not_take_everything():
    routes = [Route("bank", "balance", ["Show an account's balance", "How much money do I have?"])]
    assert tool_for(routes, "what's my balance") == "balance"
    assert tool_for(routes, "my card was stolen") is None


def test_a_request_that_two_specialists_serve_equally_goes_to_neither():
    texts = ["Cancel a booking", "I cannot come"]
    assert Router([Route("hotel", "a", texts), Route("flight", "b", texts)]).match("call off my trip") is None


@pytest.mark.parametrize(("text", "tool"), [("请帮我退款", "refund"), ("今天天气怎么样", None)])
def test_chinese_is_routed_by_its_characters(text, tool):
    assert tool_for([Route("billing", "refund", ["申请退款", "我要退款", "把钱退给我"])], text) == tool


def test_routes_without_texts_match_nothing():
    assert Router([Route("empty", None, [" "])]).match("anything") is None


def test_too_many_examples_thin_the_fullest_route_only(monkeypatch):
    monkeypatch.setattr(routing, "MAX_TEXTS", 20)
    full = Route("bank", "balance", [*(f"balance of account {n}" for n in range(50)), "play some jazz"])
    assert tool_for([full, *SHOP], "play some jazz") is None
    assert tool_for([full, *SHOP], "I want a refund") == "refund"
