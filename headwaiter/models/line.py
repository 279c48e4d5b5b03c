"""The line to one model. `ask` tries again and learns its quirks; `_attempt` is one trip to the wire."""

from __future__ import annotations

import asyncio
import random
import re
from asyncio import sleep
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from aiolimiter import AsyncLimiter

from headwaiter.models import chat, ollama, responses
from headwaiter.models.breaker import Breaker, backoff
from headwaiter.models.draft import Draft
from headwaiter.models.failures import PASSING, TURNED_AWAY, Cause, Failure
from headwaiter.models.model import Model
from headwaiter.models.quirks import Quirks, after_reply, known, remedies
from headwaiter.models.request import Listener, Meter, Request
from headwaiter.models.stand_ins import adapt
from headwaiter.models.stream import receive
from headwaiter.models.usage import Tariff
from headwaiter.protocol.codec import encode
from headwaiter.protocol.replies import Reply

if TYPE_CHECKING:
    from headwaiter.models.transport import Pool

APIS: dict[str, ModuleType] = {"chat": chat, "responses": responses}
# With no Retry-After, these outlast a limit that is counted by the minute.
RATE_LIMITED_ATTEMPTS = 12
LONGEST_RETRY_AFTER = 120
MOST_REMEDIES = 10
LONGEST_DETAIL = 400
KEY_LIKE = re.compile(r"\b(?:sk|gsk|xai)[-_][\w*.-]{8,}")


class Line:
    def __init__(self, model: Model, pool: Pool) -> None:
        """Slow the first time: build it in a thread."""
        self.model = model
        self.breaker = Breaker()
        self.quirks = known(model)
        self.loaded_window: int | None = None
        """The window that the server says it has, if it says."""
        self._tariff = Tariff(model, tells_cost=self.quirks.tells_cost)
        self._transport = model.connect(pool)
        self._slots = asyncio.Semaphore(model.concurrency) if model.concurrency else None
        self._pace = None
        if rate := model.requests_per_minute:
            # A second's worth at once. A minute's worth would let twice the limit into the first minute.
            burst = max(1, rate / 60)
            self._pace = AsyncLimiter(burst, burst * 60 / rate)

    async def ask(
        self, request: Request, meter: Meter, listener: Listener | None, attempts: int, *, patient: bool
    ) -> Reply:
        """Try until there is a reply, or raise the last Failure. If `patient`, sit out rate limits."""
        tried = [self.quirks]
        failures = {True: 0, False: 0}  # Rate limits, and the rest: each has its own allowance.
        while True:
            try:
                async with self._turn(meter) if self._slots or self._pace else nullcontext():
                    reply, learned = await self._attempt(request, tried[-1], meter, listener)
            except Failure as failure:
                remedy = next((q for q in remedies(self.model, tried[-1], failure) if q not in tried), None)
                if remedy and len(tried) <= MOST_REMEDIES:
                    tried.append(remedy)
                    continue
                limited = failure.cause is Cause.RATE_LIMIT
                failures[limited] += 1
                most = RATE_LIMITED_ATTEMPTS if limited and patient else attempts
                hopeless = failure.cause not in PASSING or (failure.wait or 0) > LONGEST_RETRY_AFTER
                if hopeless or failures[limited] >= most:
                    raise
                await _wait(failure, failures[limited], meter)
            else:
                # Kept only once it has worked, so that a misread error teaches nothing.
                if learned != tried[0]:
                    self.quirks = learned
                return reply

    @asynccontextmanager
    async def _turn(self, meter: Meter) -> AsyncIterator[None]:
        """Wait for room under the model's own limits."""
        if self._slots:
            await _acquire(self._slots, not self._slots.locked(), meter)
        try:
            if self._pace:
                await _acquire(self._pace, self._pace.has_capacity(), meter)
            yield
        finally:
            if self._slots:
                self._slots.release()

    async def _attempt(
        self, request: Request, quirks: Quirks, meter: Meter, listener: Listener | None
    ) -> tuple[Reply, Quirks]:
        """The reply, and these quirks with whatever it has taught."""
        model, api = self.model, APIS[quirks.api]
        cap = max(api.SMALLEST_CAP, min(request.max_output_tokens or quirks.cap, quirks.cap))
        fields = api.body(model, adapt(request, model.name, quirks), quirks, cap)
        body = encode({**fields, "stream": quirks.stream, **(model.extra_body or {})})
        calls_in_text = bool(request.tools) and not quirks.native_tools
        draft: Draft = api.Reader(request, None if quirks.opens_thought else listener, cap, calls_in_text)

        most = self._tariff.most(len(body), cap)
        attempt = await meter.reserve(model.name, most)
        try:
            await receive(partial(self._transport.send, api.PATH, body), draft, model.timeout)
            reply = draft.reply(model.name)
            charge = self._tariff.charge(draft, body, most)
            if draft.fingerprint == ollama.FINGERPRINT:
                self.loaded_window = await ollama.loaded_window(self._transport, model.name)
                ollama.refuse_if_cut(fields, charge.input_tokens, self.loaded_window, model.window)
        except Failure as failure:
            failure.charged &= draft.begun or failure.cause not in TURNED_AWAY
            failure.detail = self._printable(failure.detail)
            meter.fail(attempt, failure.cause.value, failure.detail, charged=failure.charged)
            draft.retract()
            raise
        except BaseException as error:
            code = "cancelled" if isinstance(error, asyncio.CancelledError) else "internal"
            meter.fail(attempt, code, type(error).__name__, charged=True)
            raise
        meter.settle(attempt, reply, charge)
        return reply, after_reply(quirks, request, reply, draft.thoughts)

    def _printable(self, detail: str) -> str:
        """Servers quote the key that they refuse."""
        for secret in self.model.secrets:
            detail = detail.replace(secret, "[secret]")
        return " ".join(KEY_LIKE.sub("[secret]", detail).split())[:LONGEST_DETAIL]


async def _acquire(limit: asyncio.Semaphore | AsyncLimiter, free: bool, meter: Meter) -> None:
    if free:
        await limit.acquire()
    else:
        with meter.waiting():
            await limit.acquire()


async def _wait(failure: Failure, failures: int, meter: Meter) -> None:
    # Calls that were refused together spread out more each time, or they would be refused together again.
    seconds = (
        backoff(failures - 1) if failure.wait is None else failure.wait * random.uniform(1, 1 + failures / 4)
    )
    if seconds and (failure.cause is Cause.RATE_LIMIT or failure.wait):
        with meter.waiting():
            await sleep(seconds)
    else:
        await sleep(seconds)
