import os
from pathlib import Path

import pytest
from blockbuster import blockbuster_ctx

pytest_plugins = ["tests.databases"]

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


@pytest.fixture(autouse=True)
def nothing_blocks_the_loop():
    """A blocking call from our code on the event loop raises, and so fails the test."""
    with blockbuster_ctx("headwaiter") as blockbuster:
        yield blockbuster
