"""A module's tests share one browser window, since opening one costs more than most tests do."""

import re

import pytest
import pytest_asyncio

from tests.console.browser import CHROMIUM, PATIENCE_MS, chromium


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def window():
    if not CHROMIUM:
        pytest.skip("install Chromium (apt install chromium), or put `google-chrome` on the PATH")
    async with chromium() as browser:
        context = await browser.new_context(reduced_motion="reduce")
        await context.new_page()  # It keeps the window open.
        yield context


@pytest_asyncio.fixture(loop_scope="module")
async def new_tab(window):
    """With options, in a window of its own. A script error or a breach of the policy fails the test."""
    contexts, faults, blank = [], [], window.pages[0]

    def note(message):
        if message.type == "error" and not re.match("Failed to load resource|WebSocket conn", message.text):
            faults.append(message.text)

    def crashed(error):
        faults.append(error.error.stack)

    def watch(context):
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", note)
        context.on("weberror", crashed)
        return context

    async def new_tab(**options):
        if options:
            return await watch(
                await window.browser.new_context(reduced_motion="reduce", **options)
            ).new_page()
        return await window.new_page()

    watch(window)
    yield new_tab
    window.remove_listener("console", note)
    window.remove_listener("weberror", crashed)
    for opened in [*(page for page in window.pages if page is not blank), *contexts[1:]]:
        await opened.close()
    assert not faults
