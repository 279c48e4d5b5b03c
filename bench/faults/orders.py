"""The work, drawn from the seed: what each customer asks for, and what the reviewer will say."""

import random
from dataclasses import dataclass, field

APPROVAL_ABOVE = 50
USD_A_TOKEN = 1e-4
RUN_USD = 1.5
TENANTS = ("spender", "north", "east", "south", "west")


@dataclass
class Order:
    number: int
    tenant: str
    thread: str | None
    account: int
    amount: int
    verdict: str
    """`approve`, `edit` or `reject`."""
    greedy: bool
    """Its model never stops looking things up, so only a budget ends it."""
    cancel_at: int | None
    """The customer cancels on seeing this event."""
    transport: str

    # What the customer did and saw.
    run_id: str | None = None
    events: list[tuple[int, str, str]] = field(default_factory=list)
    """Each one's `seq`, `type` and `at`."""
    approved: list[tuple[float, dict]] = field(default_factory=list)
    """When an approval was first sent, and of which arguments."""
    decided: list[str] = field(default_factory=list)
    """The items whose decisions were acknowledged."""
    cancel_sent: bool = False
    cancelled: bool = False
    """The cancellation was acknowledged."""
    served: bool = False
    complaints: list[str] = field(default_factory=list)

    @property
    def goal(self) -> str:
        return f"Refund and replace #order-{self.number}."

    @property
    def arguments(self) -> dict:
        return {"order": self.number, "account": self.account, "amount": self.amount}


def draw(count: int, seed: int) -> list[Order]:
    dice, orders = random.Random(seed), []
    for number in range(count):
        trio = number // 3
        tenant = TENANTS[trio % len(TENANTS)]
        orders.append(
            Order(
                number,
                tenant,
                thread=f"thread-{trio}" if trio % 4 == 1 else None,
                account=dice.randrange(2),  # Few, so that refunds contend for their turns.
                amount=dice.randint(2, 2 * APPROVAL_ABOVE),
                verdict=dice.choices(["approve", "edit", "reject"], [4, 1, 1])[0],
                greedy=tenant == "spender" and dice.random() < 0.4,
                cancel_at=dice.randint(2, 30) if dice.random() < 0.05 else None,
                transport=dice.choice(["sse", "websocket"]),
            )
        )
    return orders


def tenant_usd(count: int) -> float:
    """The spender runs out part of the way through. So may the others, since failed calls are charged."""
    return count / len(TENANTS) * 0.25 + 2 * RUN_USD
