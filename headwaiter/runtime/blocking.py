"""Runs a coroutine from plain code, and exits even if a tool will not stop."""

import asyncio
import math
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_GRACE_SECONDS = 1
_SAME_SIGNAL_SECONDS = 0.1


def run_to_end(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, which would wait for ever on a task that ignores its cancellation.

    Ctrl-C and SIGTERM cancel `main`, so that writes finish and runs are let go, and then raise
    `KeyboardInterrupt`. A second one raises it at once.
    """
    loop = _new_loop()
    task = loop.create_task(main)

    first_at = math.inf

    def interrupt(*_: object) -> None:
        nonlocal first_at
        # `timeout` and some supervisors signal both a process and its group, which is still one request.
        if time.monotonic() > first_at + _SAME_SIGNAL_SECONDS:
            raise KeyboardInterrupt
        if first_at == math.inf:
            first_at = time.monotonic()
            loop.call_soon_threadsafe(task.cancel)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = (signal.SIG_DFL, signal.default_int_handler)
    replaced = {
        number: signal.signal(number, interrupt) for number in numbers if signal.getsignal(number) in usual
    }
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)
        _wind_up(loop)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _wind_up(loop: asyncio.AbstractEventLoop) -> None:
    if left := asyncio.all_tasks(loop):
        for task in left:
            task.cancel()
        loop.run_until_complete(asyncio.wait(left, timeout=_GRACE_SECONDS))
    if not asyncio.all_tasks(loop):
        loop.run_until_complete(loop.shutdown_asyncgens())
    loop.set_exception_handler(lambda loop, context: None)
    loop.close()
