"""Runs users' functions so that none can hold up the loop, a deadline or the process's exit."""

import asyncio
import contextvars
import inspect
import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

log = logging.getLogger("headwaiter")

HOOK_SECONDS = 30
_started: set[asyncio.Task[Any]] = set()


class TimedOut(Exception):
    """The function outlasted its timeout. It may still be `running`."""

    def __init__(self, seconds: float, running: asyncio.Task[Any]) -> None:
        super().__init__(f"no answer within {seconds:g} s")
        self.running = running


async def invoke(function: Callable[..., Any], seconds: float, /, *positional: Any, **named: Any) -> Any:
    """On a timeout or a cancellation, the function is asked to stop and is not waited for."""
    in_thread = not inspect.iscoroutinefunction(function)
    running = asyncio.create_task(_call(function, positional, named, in_thread))
    _started.add(running)
    running.add_done_callback(_forget)
    try:
        await asyncio.wait((running,), timeout=seconds)
    finally:
        # A thread cannot be stopped, so its task stays, to show whether it has ended.
        if not (finished := running.done()) and not in_thread:
            running.cancel()
    if not finished:
        raise TimedOut(seconds, running)
    if running.cancelled():
        raise RuntimeError("it was cancelled from within")
    return running.result()


async def _call(function: Callable[..., Any], positional: Any, named: Any, in_thread: bool) -> Any:
    try:
        if not in_thread:
            return await function(*positional, **named)
        result, error = await _in_thread(lambda: function(*positional, **named))
        if error:
            raise error
        return await result if inspect.isawaitable(result) else result
    except SystemExit:
        raise RuntimeError("it called sys.exit") from None


def _in_thread(function: Callable[[], Any]) -> asyncio.Future[tuple[Any, BaseException | None]]:
    """A daemon thread of its own: a pool is joined at exit, and a few stuck tools would fill it."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def run() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(), None
        except BaseException as error:  # noqa: BLE001 - raised again on the loop
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(outcome))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return done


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
