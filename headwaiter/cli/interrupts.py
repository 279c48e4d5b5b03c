"""Ctrl-C and SIGTERM. The first one lets `run_command` wind down; any other ends the process at once.

Neither raises `KeyboardInterrupt` wherever the program happens to be: in an import or a finaliser it would
be swallowed, or printed, or turned into another error.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

STATUS = 130
_SAME_SIGNAL_SECONDS = 0.1
_EXIT_FUNCTIONS_SECONDS = 3
_THREADS_SECONDS = 0.2
_SHOW_CURSOR = b"\x1b[?25h"

received: int | None = None
"""The signal that the command is winding down for."""
_received_at = 0.0
_cancel: Callable[[], object] | None = None
_tidying: list[Callable[[], object]] = []


def listen() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:  # A script's background job is meant to be deaf.
            signal.signal(number, _hear)
    # Python drops its handlers before it has unloaded everything. By then there is nothing left to stop.
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)


def _hear(number: int, _frame: object) -> None:
    global received, _received_at
    if _cancel and not received:
        received, _received_at = number, time.monotonic()
        _cancel()
    # `timeout` and some supervisors signal both a process and its group, which is still one request.
    elif not received or time.monotonic() > _received_at + _SAME_SIGNAL_SECONDS:
        _exit_at_once()


def run_command(main: Coroutine[Any, Any, T]) -> T:
    """A signal cancels `main`, so that writes finish and runs are let go, then raises KeyboardInterrupt."""
    import asyncio

    from headwaiter.runtime.blocking import run_to_end

    async def cancellable() -> T:
        global _cancel
        loop, task = asyncio.get_running_loop(), asyncio.create_task(main)
        _cancel = lambda: loop.call_soon_threadsafe(task.cancel)  # noqa: E731
        try:
            return await task
        finally:
            _cancel = None

    result = run_to_end(cancellable())
    if received:  # It came too late to cancel anything, and the command must still not go on.
        raise KeyboardInterrupt
    return result


@contextmanager
def afterwards(tidy: Callable[[], object]) -> Iterator[None]:
    """A `finally` that also holds when the process ends at once."""
    _tidying.append(tidy)
    try:
        yield
    finally:
        tidy()
        _tidying.remove(tidy)


def leave() -> NoReturn:
    """Exit in good order, but do not wait for a thread that is still at a download or a large file."""
    print(file=sys.stderr)
    _exit_within(_EXIT_FUNCTIONS_SECONDS)
    atexit._run_exitfuncs()  # Python would get to them only once every thread had ended.
    _exit_within(_THREADS_SECONDS)
    sys.exit(STATUS)


def _exit_within(seconds: float) -> None:
    timer = threading.Timer(seconds, os._exit, [STATUS])
    timer.daemon = True
    timer.start()


def _exit_at_once() -> NoReturn:
    try:
        while _tidying:
            with suppress(OSError):
                _tidying.pop()()
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR + b"\n")
    finally:
        os._exit(STATUS)
