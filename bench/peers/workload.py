"""The words and tools of the standard run, which every system and the mock share."""

from collections.abc import Awaitable, Callable
from itertools import cycle, islice
from typing import Any

MODEL = "gpt-4o-mini"
FAN_OUT = 4
ANSWER_TOKENS = 20
ORDER_ID = "#W0000001"
GOAL = f"What happened to order {ORDER_ID}? Check its delivery, its charges, its returns and my account."
WRITER = "Answer the customer from the findings. Say what is missing."

Tool = Callable[..., Awaitable[dict[str, Any]]]


def desks(fan_out: int = FAN_OUT) -> list[str]:
    """The specialists' names."""
    return [f"desk{number}" for number in range(1, fan_out + 1)]


def description(desk: str) -> str:
    return f"Questions about the records that {desk} keeps"


def instructions(desk: str) -> str:
    return f"You work at {desk}. Look the order up with your tools and report only what they show."


PLANNER = "Split the goal into tasks for these specialists:\n" + "\n".join(
    f"- {desk}: {description(desk)}" for desk in desks()
)


def finding(desk: str) -> str:
    """What a desk's look-up reveals. The mock follows it from the tool to the write-up."""
    return f"The records of {desk} show that the order was delivered."


def brief(goal: str, findings: list[str]) -> str:
    """The peers' prompt for the write-up."""
    return "\n".join([goal, "Findings:", *findings])


def answer(tokens: int = ANSWER_TOKENS) -> str:
    """The write-up, at one word a token."""
    return " ".join(islice(cycle(["Your", "order", "was", "delivered", "on", "time."]), tokens))


def tools(desk: str) -> list[Tool]:
    """A desk's five tools. The mock calls only the first; the rest weigh on every request."""

    async def look_up(order_id: str) -> dict[str, Any]:
        """Look up one order and its status."""
        return {"order_id": order_id, "status": "delivered", "total": 42.5, "note": finding(desk)}

    async def search(query: str, limit: int) -> dict[str, Any]:
        """Search the records for some words."""
        return {"query": query, "limit": limit, "matches": []}

    async def history(customer_id: str, days: int) -> dict[str, Any]:
        """List what happened to a customer's orders in the last days."""
        return {"customer_id": customer_id, "days": days, "events": []}

    async def policy(topic: str) -> dict[str, Any]:
        """Read the shop's policy on a topic."""
        return {"topic": topic, "text": "Returns are free for 30 days."}

    async def estimate(order_id: str, amount: float, express: bool) -> dict[str, Any]:
        """Estimate the fee for changing an order."""
        return {"order_id": order_id, "fee": amount * (0.2 if express else 0.1)}

    functions: list[Tool] = [look_up, search, history, policy, estimate]
    for function in functions:
        function.__name__ = function.__qualname__ = f"{function.__name__}_{desk}"
    return functions
