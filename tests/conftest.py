import asyncio
import os
import signal
from contextvars import ContextVar
from pathlib import Path

import pytest
from blockbuster import blockbuster_ctx
from pydantic import TypeAdapter

pytest_plugins = ["tests.databases", "tests.jitter"]

TypeAdapter(int)  # pydantic looks for its plugins on first use, which would count as blocking.

# A shell's background job ignores Ctrl-C, and so would every process that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# BLAS's idle threads spin, on cores that the other workers need.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def shared():
    """Public data and the scripts that start real services, in a folder beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder of public data beside the checkout")
    return SHARED


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test reaches the developer's database, model or collector."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "HEADWAITER_", "OTEL_")) and name != "HEADWAITER_EMBEDDINGS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HEADWAITER_DB", str(tmp_path / "headwaiter.db"))
    monkeypatch.setenv("SHOP_CHANGES", str(tmp_path / "shop.db"))
    monkeypatch.setenv("HELPDESK_CRM", str(tmp_path / "crm.db"))


@pytest.fixture(autouse=True)
def nothing_blocks_the_loop():
    """A blocking call from our code on the event loop raises, and so fails the test."""
    with blockbuster_ctx("headwaiter") as blockbuster:
        yield blockbuster


@pytest.fixture
def bank():
    from tests.bank import Bank

    return Bank()


@pytest.fixture
def timer(monkeypatch):
    """Called in a tool or a scripted model, it gives the `asyncio.Timeout` of that task's deadline."""
    from headwaiter.journal.clock import Clock

    current, enter = ContextVar("timer"), Clock.__aenter__

    async def entered(clock):
        current.set(clock._timeout)
        await enter(clock)

    monkeypatch.setattr(Clock, "__aenter__", entered)
    return current.get


@pytest.fixture
def too_slow(timer):
    """For a tool or a scripted model to await: it never returns, and its task's deadline passes at once."""

    async def too_slow(*_):
        timer().reschedule(0)
        await asyncio.Event().wait()

    return too_slow


@pytest.fixture
def no_backoff(monkeypatch):
    for module in ("specialists.attempts", "specialists.writes", "models.line"):
        monkeypatch.setattr(f"headwaiter.{module}.backoff", lambda attempt: 0)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"This test must not be skipped: {report.longrepr}"
    return report
