import json

import pytest

from headwaiter import Runtime, ToolContext, ToolError
from headwaiter.examples import FOLDER
from headwaiter.examples.shop.store import Store
from headwaiter.examples.shop.team import team

TOOLS = {tool.name: tool for specialist in team.specialists for tool in specialist.tools}
DELIVERED, PENDING, PROCESSED, NOT_SAMS = (f"#W100000{n}" for n in (1, 2, 3, 4))
BLACK_LAMP, WHITE_LAMP, SOLD_OUT_LAMP = (f"200000010{n}" for n in (1, 2, 3))
BOTTLE, GREY_BAG, RED_BAG = "2000000201", "2000000301", "2000000302"
VISA, GIFT_CARD, PAYPAL = "credit_card_1001", "gift_card_1001", "paypal_1001"
ADDRESS = ("9 New Road", "", "Newtown", "TX", "USA", "70000")


class Counter:
    """Calls the tools as one conversation would, with no runtime."""

    def __init__(self, folder):
        self.store, self.state, self._calls = Store(FOLDER / "shop/sample.json", folder / "shop.db"), {}, 0

    def __call__(self, name, *values, key=None, tenant="default", only_ask=False):
        self._calls += 1
        who = {"run_id": "r", "tenant": tenant, "user": None, "thread": None, "context": {}}
        ctx = ToolContext(**who, idempotency_key=key or str(self._calls), deps=self.store, state=self.state)
        arguments = dict(zip(TOOLS[name].signature.schema["properties"], values, strict=False))
        return (TOOLS[name].confirm if only_ask else TOOLS[name])(ctx, **arguments)

    def payments(self, order):
        return [tuple(entry.values()) for entry in self("get_order_details", order)["payment_history"]]


@pytest.fixture
def stranger(tmp_path):
    return Counter(tmp_path)


@pytest.fixture
def sam(stranger):
    stranger("find_user_id_by_name_zip", "sam", "Sample", "80000")
    return stranger


@pytest.mark.parametrize(
    "asked",
    [
        ("get_order_details", PENDING),
        ("get_user_details", "sam_sample_1001"),
        ("get_item_details", BOTTLE),
        ("cancel_pending_order", PENDING, "no longer needed"),
    ],
)
def test_nothing_is_served_before_signing_in(stranger, asked):
    assert stranger("find_user_id_by_email", "nobody@example.com") is None
    with pytest.raises(ToolError, match="sign in first"):
        stranger(*asked)


def test_another_customers_order_looks_like_none(sam):
    assert sam("get_order_details", NOT_SAMS) is None


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        (("find_user_id_by_email", "tess@example.com"), "one customer"),
        (("get_user_details", "tess_tester_1002"), "not the account"),
        (("modify_user_address", "tess_tester_1002", *ADDRESS), "not the account"),
        (("cancel_pending_order", NOT_SAMS, "no longer needed"), "no order"),
        (("cancel_pending_order", PROCESSED, "no longer needed"), "is processed"),
        (("modify_pending_order_address", DELIVERED, *ADDRESS), "is delivered"),
        (("modify_pending_order_payment", PENDING, VISA), "already paid"),
        (("modify_pending_order_payment", PENDING, GIFT_CARD), "does not cover"),
        (("modify_pending_order_payment", PENDING, "gift_card_1002"), "no payment method"),
        (("modify_pending_order_items", PENDING, [BLACK_LAMP], [BOTTLE], VISA), "not another variant"),
        (("modify_pending_order_items", PENDING, [BLACK_LAMP], [BLACK_LAMP], VISA), "not another variant"),
        (("modify_pending_order_items", PENDING, [BLACK_LAMP], [SOLD_OUT_LAMP], VISA), "out of stock"),
        (("return_delivered_order_items", PENDING, [BLACK_LAMP], VISA), "is pending"),
        (("return_delivered_order_items", DELIVERED, [BOTTLE, BOTTLE], VISA), "that many"),
        (("return_delivered_order_items", DELIVERED, [BOTTLE], PAYPAL), "original payment method"),
        (("exchange_delivered_order_items", DELIVERED, [GREY_BAG], [RED_BAG], GIFT_CARD), "does not cover"),
        (("exchange_delivered_order_items", DELIVERED, [GREY_BAG, BOTTLE], [RED_BAG], VISA), "one new item"),
    ],
)
def test_what_breaks_a_rule_is_refused_and_changes_nothing(sam, asked, why):
    with pytest.raises(ToolError, match=why):
        sam(*asked)
    assert sam.store.changed("default", "users") == sam.store.changed("default", "orders") == {}


def test_the_question_is_in_plain_words_and_changes_nothing(sam):
    question = sam("exchange_delivered_order_items", DELIVERED, [GREY_BAG], [RED_BAG], VISA, only_ask=True)
    assert "the Backpack (grey, 20 l) for one that is red, 30 l" in question
    assert "charge $25.00 to your Visa ending in 4242" in question
    assert sam("get_order_details", DELIVERED)["status"] == "delivered"


def test_changing_items_charges_the_difference_and_locks_the_order(sam):
    sam("modify_pending_order_items", PENDING, [BLACK_LAMP], [WHITE_LAMP], GIFT_CARD)
    [item] = sam("get_order_details", PENDING)["items"]
    assert (item["item_id"], item["price"], item["options"]["colour"]) == (WHITE_LAMP, 41.5, "white")
    assert sam("get_user_details")["payment_methods"][GIFT_CARD]["balance"] == 17.5
    with pytest.raises(ToolError, match="items modified"):
        sam("cancel_pending_order", PENDING, "no longer needed")


def test_cancelling_after_a_change_of_payment_refunds_the_total_once(sam):
    sam("modify_pending_order_payment", PENDING, PAYPAL)
    sam("cancel_pending_order", PENDING, "no longer needed")
    assert sam.payments(PENDING) == [
        ("payment", 39, VISA),
        ("payment", 39, PAYPAL),
        ("refund", 39, VISA),
        ("refund", 39, PAYPAL),
    ]


def test_a_write_repeated_under_its_key_happens_once_and_for_one_tenant(sam):
    first, again = (sam("cancel_pending_order", PENDING, "no longer needed", key="k") for _ in range(2))
    assert first == again
    assert sam.payments(PENDING) == [("payment", 39, VISA), ("refund", 39, VISA)]
    assert sam("get_order_details", PENDING, tenant="other")["status"] == "pending"


def test_the_calculator_does_only_arithmetic():
    assert TOOLS["calculate"]("-(1.1 + 2.2) * 3 / 2") == -4.95
    for expression in ("1 / 0", "2 ** 8", "len('a')", "1 +"):
        with pytest.raises(ToolError):
            TOOLS["calculate"](expression)


async def test_with_no_model_it_cancels_only_after_a_yes_and_sends_the_rest_to_a_person():
    async with Runtime(team) as runtime:

        async def say(words):
            return await runtime.run(words, thread="t")

        assert (await say(f"Cancel {PENDING}, I ordered it by mistake")).needs_input
        assert "refund $39.00" in (await say("sam@example.com")).answer
        await say("no")
        assert "is pending" in (await say(f"Where is {PENDING}?")).answer
        for goal in (f"I want to return the bottle from {DELIVERED}", f"Change the address on {PENDING}"):
            assert [item.approver for item in (await say(goal)).inbox] == ["reviewer"]


@pytest.fixture
def real_data(shared, monkeypatch):
    path = shared / "data/tau2-retail/db.json"
    monkeypatch.setenv("SHOP_DATA", str(path))
    return json.loads(path.read_bytes())


async def test_with_no_model_it_answers_about_real_orders(real_data):
    async with Runtime(team) as runtime:
        for order in list(real_data["orders"].values())[::50]:
            email = real_data["users"][order["user_id"]]["email"]
            run = await runtime.run(f"My email is {email}. Where is {order['order_id']}?")
            assert f"is {order['status']}" in run.answer
            assert order["items"][0]["name"] in run.answer
