"""A scripted support team on sample data. Each goal takes it down one path that the console must show."""

import asyncio
from typing import Literal

from headwaiter import Specialist, Team, ToolError, tool
from headwaiter.testing import ScriptedModel, call, finish, plan, task

MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b><script>window.ran=1</script>'

SEVERAL = "Where is order A-1042? Can I get $80 back for the lamp? Is it under warranty?"
WHERE = "Where is order A-1042?"
REFUND = "Please refund the broken lamp from order A-1042."
CANCEL = "Cancel order A-1043, I ordered it by mistake."
UNSURE = "Does the warranty cover water damage?"
STRANGE = "Could you sponsor our school's football team?"
BROKEN = "Where is order Z-9?"
MARKED_UP = f"Where is {MARKUP}?"

ORDER = task("order", "orders", "Find out where order A-1042 is")
MONEY = task("money", "billing", "Refund the broken desk lamp")
PLANS = {
    SEVERAL: plan(ORDER, MONEY, task("cover", "policies", "Check the warranty on desk lamps")),
    WHERE: plan(ORDER),
    REFUND: plan(MONEY),
    CANCEL: plan(task("cancel", "orders", "Cancel order A-1043")),
    UNSURE: plan(task("water", "policies", "Look into water damage")),
    STRANGE: plan(decision="ask_human", text="No specialist deals with sponsorship."),
    BROKEN: plan(task("lost", "orders", "Trace order Z-9")),
    "bold": plan(task("markup", "billing", f"Pay for {MARKUP}")),
}
LOOK_UP = call("get_order", order_id="A-1042")
SEARCH = call("search_policies", query="lamp warranty")
STEPS = {
    "Find out where": [LOOK_UP, finish("Order A-1042 was delivered on Tuesday.", confidence=0.96)],
    "Refund the broken": [
        LOOK_UP,
        call("refund", order_id="A-1042", amount=80, reason="damaged"),
        finish("The refund is on its way.", confidence=0.93),
    ],
    "Check the warranty": [SEARCH, finish("Lamps have a two-year warranty.", confidence=0.88)],
    "Look into water": [SEARCH, finish("Water damage is probably covered.", confidence=0.45)],
    "Trace order": [call("get_order", order_id="Z-9"), finish("I could not look it up.", status="cannot")],
    "Pay for": [
        call("get_order", order_id=MARKUP),
        call("refund", order_id=MARKUP, amount=1),
        finish(MARKUP),
    ],
    "Cancel order": [call("cancel_order", order_id="A-1043"), finish("That is settled.")],
}
WRITE_UP = (
    "Order A-1042 was delivered on Tuesday. I am sorry about the lamp: $80 is on its way back to your card. "
    "Lamps also have a two-year warranty, in case a new one gives you any trouble."
)


def latest_in(scripts, asked):
    """A prompt holds the thread's earlier goals too."""
    return scripts[max(scripts, key=asked.text.rfind)]


class Support:
    def __init__(self):
        self.written = []
        self.warehouse = asyncio.Event()
        """Order lookups wait while it is cleared."""
        self.warehouse.set()

    async def pause(self):
        await self.warehouse.wait()

    def model(self):
        return ScriptedModel(
            lambda asked: latest_in(STEPS, asked) if asked.specialist else WRITE_UP,
            plan=lambda asked: latest_in(PLANS, asked),
        )

    def team(self, **options):
        @tool(read_only=True)
        async def get_order(order_id: str) -> dict:
            """Look up an order."""
            await self.pause()
            if order_id.startswith("Z"):
                raise ToolError("The warehouse does not answer.")
            return {"order_id": order_id, "status": "delivered", "items": ["desk lamp"], "total": 80}

        @tool(
            approver="user", confirm=lambda ctx, order_id: f"Cancel order {order_id}, and refund your card?"
        )
        async def cancel_order(order_id: str) -> str:
            """Cancel an order."""
            self.written.append(("cancel_order", order_id))
            return "Cancelled"

        @tool(confirm=lambda ctx, order_id, amount, **_: f"Refund ${amount:g} for order {order_id}?")
        async def refund(order_id: str, amount: float, reason: Literal["damaged", "late"] = "late") -> str:
            """Pay money back."""
            self.written.append(("refund", order_id, amount, reason))
            return f"Refunded {amount:g}"

        @tool(read_only=True)
        async def search_policies(query: str) -> str:
            """Search the shop's policies."""
            return "Lamps have a two-year warranty against faults in materials."

        specialists = [
            Specialist("orders", "Order status and cancellations", tools=[get_order, cancel_order]),
            Specialist("billing", "Refunds and charges", tools=[get_order, refund]),
            Specialist("policies", "Warranty and returns policy", tools=[search_policies]),
        ]
        return Team("support", specialists, self.model(), **options)
