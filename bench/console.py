"""The console with 10,000 open items, and with a run of 5,000 events: `python -m bench.console`."""

import argparse
import asyncio
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import CDPSession, Page

from bench.measure import spread, table
from headwaiter import Limits, Runtime, Specialist, Team, tool
from headwaiter.server.app import serving
from headwaiter.testing import Asked, ScriptedModel, call, calls, finish
from tests.console.browser import CHROMIUM, chromium

CALLS_A_TURN = 10
EVENTS_A_TURN = 2 + 2 * CALLS_A_TURN
LONG_GOAL = "Count the whole stock."
SCROLLED_ROWS = 1000


def make_team(events: int) -> Team:
    turns = -(-events // EVENTS_A_TURN)

    @tool(read_only=True)
    async def count_stock(shelf: int) -> dict[str, int]:
        """Count one shelf."""
        return {"shelf": shelf, "items": shelf * 7}

    @tool
    async def refund(order: int, amount: float) -> str:
        """Pay money back."""
        return "Refunded."

    steps = iter(range(turns))

    def reply(asked: Asked) -> object:
        if LONG_GOAL not in asked.text:
            return calls(call("refund", order=n, amount=80) for n in range(CALLS_A_TURN))
        if (step := next(steps, None)) is None:
            return finish("Counted.")
        return calls(call("count_stock", shelf=step * CALLS_A_TURN + n) for n in range(CALLS_A_TURN))

    clerk = Specialist("clerk", "Does everything", tools=[count_stock, refund])
    limits = Limits(steps=turns + 10, deadline=3600, tokens=None, cost_usd=1000)
    return Team("bench", [clerk], ScriptedModel(reply, context_window=1_000_000), limits=limits)


class Stopwatch:
    """For each action: the wait until it is painted, the CPU of the page's main thread, and its elements."""

    def __init__(self, page: Page, session: CDPSession) -> None:
        self._page, self._session = page, session
        self._rounds: dict[str, list[tuple[float, float, int]]] = defaultdict(list)

    @asynccontextmanager
    async def timing(self, action: str) -> AsyncIterator[None]:
        cpu, began = await self._cpu(), time.perf_counter()
        yield
        await self._page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        wall, cpu = time.perf_counter() - began, await self._cpu() - cpu
        self._rounds[action].append((wall * 1000, cpu * 1000, await self._page.locator("*").count()))

    async def _cpu(self) -> float:
        metrics = (await self._session.send("Performance.getMetrics"))["metrics"]
        return float(next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime"))

    def report(self) -> str:
        rows = []
        for action, rounds in self._rounds.items():
            wall, cpu, elements = zip(*rounds, strict=True)
            rows.append([action, spread(wall), spread(cpu), f"{max(elements):,}"])
        return table(["Action", "Wait, ms", "Page CPU, ms", "Elements"], rows)


async def use_the_inbox(page: Page, url: str, watch: Stopwatch) -> None:
    rows = page.locator(".queue .rows > li")

    async def press(*keys: str) -> None:
        before = page.url.rpartition("/")[2]
        for key in keys:
            await page.keyboard.press(key)
        await page.locator(f'.queue [aria-current]:not([data-id="{before}"])').wait_for()
        await page.locator(".reader blockquote").wait_for()

    async with watch.timing("Open the inbox"):
        await page.goto(f"{url}/#/inbox")
        await page.locator(".reader blockquote").wait_for()
    async with watch.timing("Go to the next item"):
        await press("j")
    async with watch.timing("Approve it, and see the next"):
        await press("a", "Enter")
    while (shown := await rows.count()) < SCROLLED_ROWS:
        await rows.last.scroll_into_view_if_needed()
        await rows.nth(shown).wait_for(state="attached")
    async with watch.timing(f"The same, with {SCROLLED_ROWS:,} rows loaded"):
        await press("a", "Enter")


async def use_the_run(page: Page, url: str, run_id: str, watch: Stopwatch) -> None:
    async with watch.timing("Open the run"):
        await page.goto(f"{url}/#/runs/{run_id}")
        await page.locator(".steps li").first.wait_for()
    async with watch.timing("Jump to its last call"):
        await page.locator(".track .tool").last.dispatch_event("click")
        await page.locator(".steps pre").wait_for()
    async with watch.timing("Search its events"):
        await page.locator("input").fill("Counted.")
        await page.locator(".steps li").nth(10).wait_for(state="detached")


async def measure(items: int, events: int, rounds: int, folder: str) -> None:
    key = secrets.token_hex(16)
    async with Runtime(make_team(events), f"{folder}/bench.db") as runtime:
        long_run = await runtime.run(LONG_GOAL)
        for _ in range(items // CALLS_A_TURN):
            await runtime.run("Refund these orders.")
        stored = len(await runtime.inbox()), len(await runtime.history(long_run.id))
        if stored[0] < items or stored[1] < events:
            raise SystemExit("Too little was stored: {:,} items and {:,} events.".format(*stored))
        print("{:,} open items, and a run of {:,} events, from a scripted model.\n".format(*stored))

        async with serving(runtime, admin_key=key) as url, chromium() as browser:
            page = await browser.new_page(viewport={"width": 1280, "height": 800})
            await page.goto(f"{url}/#key={key}")
            await page.locator(".page").wait_for()
            session = await page.context.new_cdp_session(page)
            await session.send("Performance.enable")
            watch = Stopwatch(page, session)
            for _ in range(rounds):
                await use_the_inbox(page, url, watch)
                await use_the_run(page, url, long_run.id, watch)
            print(watch.report())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000, help="At least 2,000, in tens.")
    parser.add_argument("--events", type=int, default=5_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not CHROMIUM:
        raise SystemExit("There is no chromium on the PATH.")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options.items, options.events, options.rounds, folder))


if __name__ == "__main__":
    main()
