"""Runs a model's code. This is not a sandbox: the code can do whatever your user account can."""

import asyncio
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from headwaiter import ToolContext, ToolError, tool

SECONDS = 10
KEPT_BYTES = 4_000
UNITTEST = [sys.executable, "-I", "-u", "-m", "unittest"]
# The exit status is also 0 when no test was found, or when the code exits early.
ALL_PASSED = re.compile(r"^Ran [1-9]\d* tests? in \S+\n\nOK$", re.MULTILINE)


def _ask_to_run(ctx: ToolContext, source: str, tests: str) -> str:
    """The source is an argument so that whoever approves sees all of it. It must still be the coder's."""
    if any(code and code["source"].strip() != source.strip() for code in ctx.inputs.values()):
        raise ToolError("That is not the coder's source.", hint="Copy it exactly, even if it has a bug.")
    return "Run this code and its tests, with no sandbox?"


# Code can change anything, so this is a write, and each call waits for approval.
@tool(confirm=_ask_to_run)
async def run_tests(source: str, tests: str) -> dict[str, bool | str]:
    """Run unit tests against a module.

    Args:
        source: The whole of solution.py.
        tests: The whole of test_solution.py, which uses unittest and imports solution.
    """
    folder = await asyncio.to_thread(TemporaryDirectory, ignore_cleanup_errors=True)
    try:
        for name, text in {"solution.py": source, "test_solution.py": tests}.items():
            await asyncio.to_thread(Path(folder.name, name).write_text, text, "utf-8")
        status, output = await _run_in(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)
    return {"passed": status == 0 and bool(ALL_PASSED.search(output)), "output": output}


async def _run_in(folder: str) -> tuple[int | None, str]:
    process = await asyncio.create_subprocess_exec(
        *UNITTEST,
        cwd=folder,
        env={"HOME": folder},  # None of this process's keys.
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,  # So that what it starts is stopped with it.
    )
    assert process.stdout
    status, output = None, b""
    try:
        async with asyncio.timeout(SECONDS):
            while chunk := await process.stdout.read(65_536):
                output = (output + chunk)[-KEPT_BYTES:]
            status = await process.wait()
    except TimeoutError:
        output += b"\nStopped after %g seconds." % SECONDS
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
    return status, output.decode(errors="replace")
