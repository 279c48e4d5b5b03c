"""What the cheap routes and a long thread cost, on a scripted model. `python -m bench.conversations`"""

import statistics

from bench.load import scratch_database
from bench.measure import figure, table, timed
from headwaiter import Rule, Runtime, Specialist, Team, tool
from headwaiter.runtime.blocking import run_to_end
from headwaiter.testing import ScriptedModel, call, finish

THREADS = 10
TURNS = 204


@tool(read_only=True, examples=["Where is my order?", "Has my parcel shipped?", "Track my delivery"])
async def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped"}


async def main():
    model = ScriptedModel(
        orders=[
            call("get_order", order_id="A1"),
            finish("It has shipped, and should be with you on Friday."),
        ],
        summary={"summary": "The user keeps asking after order A1, which has shipped. " * 10},
    )
    orders = Specialist("orders", "Order status and delivery", [get_order])
    billing = Specialist(
        "billing", "Refunds", examples=["I want a refund", "Money back", "I was charged twice"]
    )
    rules = [Rule("opening hours", reply="Nine to five.")]
    with scratch_database() as db:
        async with Runtime(Team("routes", [orders, billing], model, rules=rules), db) as runtime:
            goals = {"A rule": "Your opening hours?", "One specialist, one lookup": "Where is my parcel A1?"}
            rows = [(name, (await runtime.run(goal)).usage.model_calls) for name, goal in goals.items()]
        print(table(["Goal", "Model calls"], rows), "\n")

        async with Runtime(Team("thread", [orders], model), db) as runtime:
            cpu = []
            for turn in range(TURNS):
                model.requests.clear()
                with timed() as spent:
                    for thread in range(THREADS):
                        run = await runtime.run(
                            f"Any news of A1? That makes {turn} times.", thread=str(thread)
                        )
                        assert run.status == "done"
                cpu.append(spent.cpu * 1000 / THREADS)
    # Ten turns in a row, so that one of them pays for a summary.
    early, late = statistics.mean(cpu[2:7]), statistics.mean(cpu[194:204])
    print(table(["Turns", "CPU ms a turn"], [("3–7", figure(early)), ("195–204", figure(late))]))
    print(f"\nTurn 200 costs {late / early:.2f} times turn 5.")


if __name__ == "__main__":
    run_to_end(main())
