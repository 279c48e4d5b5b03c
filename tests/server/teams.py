"""A team whose scripted model does what the goal says, for servers in this process or another."""

import asyncio
import os
import re

from headwaiter import Specialist, Step, Team, ToolContext, tool
from headwaiter.testing import ScriptedModel, call, finish

PRIVATE = "PRIVATE"
"""It is in every prompt, tool result and reviewers' item, and in no answer."""


class Desk:
    """A goal's first word picks the script. A refund waits for a reviewer, and a move for the user."""

    def __init__(self):
        self.written = []
        self.held = asyncio.Queue()
        self.release = asyncio.Event()
        self.model = ScriptedModel(self._script, labels=lambda asked: self.release.wait())

    def _script(self, asked):
        goal = re.findall(r"<data source=\"?user[^\n]*\n(.*?)\n</data>", asked.text, re.DOTALL)[-1]
        look = call("look", order=f"{PRIVATE}-order")
        return {
            "look": [look, finish("It has shipped.")],
            "refund": [look, call("refund", note=f"{PRIVATE}-note"), finish("Refund settled.")],
            "move": [look, call("move", street="1 Sample Road"), finish("Move settled.")],
            "both": [
                call("refund", note="first"),
                call("move", street="2 Sample Road"),
                finish("Both settled."),
            ],
            "hold": [call("hold", label=goal), finish("Held.")],
            "ask": [finish("Which order?", status="need_input"), finish("Thank you.")],
        }.get(goal.split()[0], [finish(f"You said: {goal}")])

    def team(self, **options):
        @tool(read_only=True)
        async def look(ctx: ToolContext, order: str) -> dict:
            """Look up an order."""
            return {"status": "shipped", "note": f"{PRIVATE} result", "context": ctx.context}

        @tool(read_only=True, timeout=120)
        async def hold(label: str) -> str:
            """Take a while."""
            self.held.put_nowait(label)
            await self.release.wait()
            return "It was released."

        @tool
        async def refund(note: str) -> str:
            """Pay money back."""
            self.written.append("refund")
            return f"Paid, {note}"

        @tool(approver="user", confirm=lambda ctx, street: f"Move to {street}?")
        async def move(street: str) -> str:
            """Change the address."""
            self.written.append("move")
            return f"Moved, {PRIVATE}"

        clerk = Specialist(
            "clerk", "Does everything", [look, hold, refund, move], instructions=f"{PRIVATE} rules."
        )
        return Team("desk", [clerk], self.model, **options)


class Story:
    """A team whose answer streams its `beginning`, and its end only once `go_on` is set."""

    WHOLE = "Once upon a time 🙂 there was an end."

    def __init__(self, beginning="Once upon a time 🙂"):
        self.beginning = beginning
        self.go_on, self.hung_up = asyncio.Event(), asyncio.Event()
        self.model = ScriptedModel(finish("Found."), write_up=self._tell)

    async def _tell(self, asked):
        try:
            yield self.beginning
            await self.go_on.wait()
        except BaseException:
            self.hung_up.set()
            raise
        yield " there was an end."

    def team(self, model=None):
        specialists = [Specialist(name, "Finds things") for name in ("one", "two")]
        steps = [Step("a", owner="one"), Step("b", owner="two")]
        return Team("story", specialists, model or self.model, plan=steps)


team = Desk().team()
_story = Story()
story = _story.team()
if not os.environ.get("STORY_PAUSES"):
    _story.go_on.set()
