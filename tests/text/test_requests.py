import pytest

from headwaiter.text.requests import is_one_request, split_requests


@pytest.mark.parametrize(
    "parts",
    [
        ["Where is #W1", " and ", "cancel #W2"],
        ["Reset my password", " and ", "expedite the laptop"],
        ["I want a refund", " and ", "a new charger"],
        ["Check the weather", ", ", "book a table", ", then ", "call home"],
        ["Where is it?", " Also, ", "refund $12.50 to Mr. Smith."],
        ["My balance", " as well as ", "credit score"],
        ["", "1. ", "reset my password", "\n2. ", "open a ticket"],
        ["", "Hi there! ", "Where is my order?", " Thank you."],
        ["查一下订单", "，另外", "帮我退款。"],
    ],
    ids="".join,
)
def test_a_goal_is_split_into_its_requests(parts):
    assert split_requests("".join(parts)) == [part for part in parts[::2] if part]


@pytest.mark.parametrize(
    "goal",
    [
        "Do you have it in black and white?",
        "What are your terms and conditions?",
        "What is the return and refund policy?",
        "Hello, where is my order, please?",
        "Write to a.b@example.com, e.g. tomorrow",
        "Thanks!",
    ],
)
def test_one_request_stays_whole(goal):
    assert " ".join(goal.split()).endswith(*split_requests(goal))
    assert len(split_requests(goal)) == 1


@pytest.mark.parametrize(
    ("goal", "is_one"),
    [
        ("If I go to Peru, do I need a visa?", True),
        ("My card was declined, can you help me?", True),
        ("My card was declined. Where is my order?", False),
        ("On Monday my card was declined. Where is my order?", False),
        ("If it is late please cancel it, and send my invoice", False),
    ],
)
def test_a_lead_in_or_a_plea_for_help_is_no_request_of_its_own(goal, is_one):
    assert is_one_request(goal) is is_one
