"""The one door to every model: it tries each model of a chain until one answers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from headwaiter.models.failures import Cause, Failure
from headwaiter.models.model import Model
from headwaiter.models.request import (
    ContentRefused,
    ContextTooLong,
    Listener,
    Meter,
    ModelUnavailable,
    Request,
)
from headwaiter.protocol.replies import Reply

if TYPE_CHECKING:
    from headwaiter.models.line import Line
    from headwaiter.models.transport import Pool

# If one attempt in five fails, six in a row do once in 15,000 calls.
ATTEMPTS = 6
ATTEMPTS_BEFORE_FALLBACK = 3
# These are about the prompt, so the caller must act, and a fallback is no answer.
FOR_THE_CALLER = {Cause.CONTEXT: ContextTooLong, Cause.FILTER: ContentRefused}


class Gateway:
    """Holds the connections, and each model's limits, breaker and quirks, for one event loop."""

    def __init__(self) -> None:
        self.on_recovery: Callable[[], None] | None = None
        """Called when a model answers after an outage of its whole chain."""
        self._pool: Pool | None = None
        self._lines: dict[Model, Line] = {}
        self._opening = asyncio.Lock()
        self._down: set[Line] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool:
            await self._pool.close()

    async def line(self, model: Model) -> Line:
        if model not in self._lines:
            async with self._opening:
                if model not in self._lines:
                    await asyncio.to_thread(self._open, model)
        return self._lines[model]

    async def ask(
        self, model: Model, request: Request, meter: Meter, listener: Listener | None = None
    ) -> Reply:
        """Raises ModelUnavailable, ContextTooLong, ContentRefused, or whatever `meter.reserve` raises."""
        lines = [self._lines.get(link) or await self.line(link) for link in model.chain]
        problems: list[str] = []
        failed: list[Line] = []
        for position, line in enumerate(lines, 1):
            last = all(later.breaker.open for later in lines[position:])
            # With nowhere else to go, even an open breaker lets one attempt by: a person's retry must count.
            if not (line.breaker.allows() or last):
                problems.append(f'Model "{line.model.name}" keeps failing, and was passed over.')
                failed.append(line)
                continue
            attempts = 1 if line.breaker.open else ATTEMPTS if last else ATTEMPTS_BEFORE_FALLBACK
            try:
                reply = await line.ask(request, meter, listener, attempts, patient=last)
            except Failure as failure:
                problems.append(f'Model "{line.model.name}" {failure.what}. {failure.way_out}')
                if error := FOR_THE_CALLER.get(failure.cause):
                    raise error(problems[-1]) from None
                # One request that is refused says nothing about the model's health.
                if failure.cause is not Cause.BAD_REQUEST:
                    line.breaker.failed()
                    failed.append(line)
            else:
                self._answered(line)
                return reply
        self._down.update(failed)
        raise ModelUnavailable(" ".join(problems))

    def _open(self, model: Model) -> None:
        # Imported here, in a thread, so that a team with no model never pays for aiohttp's client.
        from headwaiter.models.line import Line
        from headwaiter.models.transport import Pool

        self._pool = self._pool or Pool()
        self._lines.setdefault(model, Line(model, self._pool))

    def _answered(self, line: Line) -> None:
        line.breaker.succeeded()
        if line in self._down:
            self._down.remove(line)
            if self.on_recovery:
                self.on_recovery()
