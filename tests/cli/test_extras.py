import shlex
import socket
import sys
import tomllib
from importlib.metadata import EntryPoints
from pathlib import Path

import pytest

from tests.cli.harness import CHECKOUT, headwaiter

EXTRAS = tomllib.loads(Path(CHECKOUT, "pyproject.toml").read_text())["project"]["optional-dependencies"]
TILL = "tests.cli.till:team"
WITH_MCP = """
from headwaiter import McpServer, Specialist, Team
team = Team("t", [Specialist("clerk", "Orders", [McpServer(command=["never-started"])])])
"""


@pytest.fixture(autouse=True)
def no_extras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("with_mcp.py").write_text(WITH_MCP)
    for module in ("mcp", "asyncpg", "temporalio"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("headwaiter.telemetry.providers.entry_points", lambda group: EntryPoints())


@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("mcp", ["run", "with_mcp.py", "hi"]),
        ("postgres", ["inbox", "list", "--db", "postgresql://ADDRESS/none"]),
        ("postgres", ["copy", "headwaiter.db", "postgresql://ADDRESS/none"]),
        ("temporal", ["worker", TILL, "--temporal", "ADDRESS"]),
        ("temporal", ["serve", TILL, "--temporal", "ADDRESS", "--port", "0"]),
        ("zipkin", ["run", TILL, "hi"]),
    ],
)
def test_a_missing_extra_names_a_command_that_needs_no_checkout_and_no_index_of_ours(
    extra, arguments, monkeypatch
):
    headwaiter("inbox", "list")  # Something to copy.
    if extra == "zipkin":
        monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        printed = headwaiter(*(argument.replace("ADDRESS", address) for argument in arguments))

    assert (printed.status, printed.err.count("\n")) == (2, 1)
    command = shlex.split(printed.err.partition(f'needs the "{extra}" extra. Add it with:')[2])
    assert {sys.executable, "pip", "install"} <= set(command)
    assert command[-len(EXTRAS[extra]) :] == EXTRAS[extra]
