"""A run with a fan-out and an approval. As a program, `shop.py DB ACT` does one process's share of it."""

import os
import signal
import sys

from headwaiter import Runtime, Specialist, Team, tool
from headwaiter.runtime.blocking import run_to_end
from headwaiter.testing import ScriptedModel, call, finish, plan, task

GOAL = "Where is order A1? And refund B2, please."
CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def make_team(in_tool=lambda name: None, **options):
    @tool(read_only=True)
    async def get_order(order_id: str) -> dict:
        """Look up an order."""
        in_tool("get_order")
        return {"order_id": order_id, "status": "shipped"}

    @tool
    def refund(order_id: str, amount: float) -> str:
        """Pay money back."""
        in_tool("refund")
        return f"Paid {amount:g} for {order_id}"

    model = ScriptedModel(
        plan=plan(task("where", "orders", "Find order A1"), task("money", "billing", "Refund order B2")),
        orders=[call("get_order", order_id="A1"), finish("It has shipped.")],
        billing=[call("refund", order_id="B2", amount=80), finish("Refunded.", confidence=0.8)],
        write_up="A1 has shipped, and B2 is refunded.",
    )
    specialists = [Specialist("orders", "Orders", [get_order]), Specialist("billing", "Refunds", [refund])]
    return Team("shop", specialists, model, **options)


def query(name):
    """What an instrumented database client would do inside a tool."""
    from opentelemetry import trace

    trace.get_tracer("sample").start_span(f"query for {name}").end()


async def act(db, what):
    def in_tool(name):
        if "untraced" not in what:
            query(name)
        if f"die in {name}" in what:
            from opentelemetry import trace

            trace.get_tracer_provider().force_flush()
            os.kill(os.getpid(), signal.SIGKILL)

    async with Runtime(make_team(in_tool), db) as runtime:
        if not await runtime.runs():
            await runtime.start(GOAL)
        run = await runtime.wait((await runtime.runs())[0].id)
        if "approve" in what:
            await runtime.resolve(run.inbox[0].id, "approve")
            run = await runtime.wait(run.id)
        print(run.status, run.trace_id, "opentelemetry" in sys.modules, flush=True)
        if "then die" in what:
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    run_to_end(act(*sys.argv[1:]))
