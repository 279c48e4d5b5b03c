"""Runs users' functions so that none can hold up the loop, a deadline or the process's exit."""

import asyncio
import contextvars
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

log = logging.getLogger("headwaiter")

HOOK_SECONDS = 30
_started: set[asyncio.Task[Any]] = set()


class TimedOut(Exception):
    """The function outlasted its timeout. It may still be `running`, and a plain one in its `thread`."""

    def __init__(self, seconds: float, running: asyncio.Task[Any], thread: threading.Thread | None) -> None:
        super().__init__(f"no answer within {seconds:g} s")
        self.running, self.thread = running, thread


async def invoke(function: Callable[..., Any], seconds: float, /, *positional: Any, **named: Any) -> Any:
    """On a timeout or a cancellation, the function is asked to stop and is not waited for."""
    call = partial(function, *positional, **named)
    thread = None if inspect.iscoroutinefunction(function) else _OwnThread(call)
    running = asyncio.create_task(_without_exiting(thread.result if thread else call))
    _started.add(running)
    running.add_done_callback(_forget)
    try:
        await asyncio.wait((running,), timeout=seconds)
    finally:
        # A thread cannot be stopped, so its task stays, to show how it ends.
        if not (finished := running.done()) and not thread:
            running.cancel()
    if not finished:
        raise TimedOut(seconds, running, thread)
    if running.cancelled():
        raise RuntimeError("it was cancelled from within")
    return running.result()


async def _without_exiting(call: Callable[[], Awaitable[Any]]) -> Any:
    try:
        return await call()
    except SystemExit:
        raise RuntimeError("it called sys.exit") from None


class _OwnThread(threading.Thread):
    """Not a pool's: a pool is joined at exit, and a few stuck tools would fill it."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self._call, self._variables = call, contextvars.copy_context()
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        self._value: Any = None
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._value = self._variables.run(self._call)
        except BaseException as error:  # noqa: BLE001 - raised again on the loop
            self._error = error
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._done.set)

    async def result(self) -> Any:
        self.start()
        await self._done.wait()
        if self._error is not None:
            raise self._error
        return await self._value if inspect.isawaitable(self._value) else self._value


def _forget(task: asyncio.Task[Any]) -> None:
    _started.discard(task)
    if not task.cancelled():
        task.exception()


async def decide(what: str, run_id: str, rule: Callable[[], Any], *, if_broken: bool | str) -> bool | str:
    """A tool's rule is quick, so it runs on the loop. One that raises is given the safe answer."""
    try:
        answer = rule()
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, str) else bool(answer)
    except Exception as error:  # noqa: BLE001 - it is the user's code
        log_fault(what, error, run_id)
        return if_broken


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def log_fault(what: str, error: BaseException, run_id: str) -> None:
    """Where it happened, but not the exception's text, which may hold a user's words or a secret."""
    place = "".join(traceback.format_tb(error.__traceback__)[-6:]).rstrip()
    log.warning("%s raised %s", what, type(error).__name__, extra={"run_id": run_id, "traceback": place})
