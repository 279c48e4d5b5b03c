"""A small team for the command line's tests. It leaves traces in the current folder."""

import asyncio
from pathlib import Path

from headwaiter import Specialist, Team, tool
from headwaiter.testing import ScriptedModel, call, finish

STYLED = "[bold]red[/x] :smile: \x1b[2J\x1b]0;title\x07"


@tool(read_only=True)
async def look_up(order: str) -> str:
    """Look up an order."""
    print("the tool's own noise")
    if order == "slow" and not await asyncio.to_thread(Path("hurry").exists):
        await asyncio.Event().wait()
    return f"{order} is on its way"


@tool
def refund(amount: float) -> str:
    """Pay money back."""
    with Path("refunds").open("a") as ledger:
        ledger.write(f"{amount}\n")
    return f"paid {amount}"


def clerk(asked):
    if "refund me" in asked.text:
        return [call("refund", amount=70), finish("That is settled.")]
    if "impossible" in asked.text:
        return finish("Beyond me.", status="cannot")
    if "styled" in asked.text:
        return [call("look_up", order=STYLED), finish(STYLED)]
    return [call("look_up", order="slow" if "slow" in asked.text else "A1"), finish("It is on its way.")]


team = Team("till", [Specialist("clerk", "Orders", [look_up, refund])], ScriptedModel(clerk=clerk))
