"""The line to one model: its limits, its retries and what it has turned out to accept."""

from __future__ import annotations

import asyncio
import random
import re
from asyncio import sleep
from types import ModuleType
from typing import TYPE_CHECKING

import orjson
from aiolimiter import AsyncLimiter

from headwaiter.models import chat, ollama, responses
from headwaiter.models.breaker import Breaker, backoff
from headwaiter.models.draft import Draft
from headwaiter.models.failures import PASSING, TURNED_AWAY, Cause, Failure
from headwaiter.models.model import Model
from headwaiter.models.quirks import Quirks, after_reply, known, remedies
from headwaiter.models.request import Listener, Meter, Request
from headwaiter.models.stand_ins import adapt
from headwaiter.models.stream import Stream
from headwaiter.models.usage import Ceiling, charge_for
from headwaiter.protocol.replies import Reply

if TYPE_CHECKING:
    from headwaiter.models.transport import Pool

# With no Retry-After, these outlast a limit that is counted by the minute.
RATE_LIMITED_ATTEMPTS = 12
LONGEST_RETRY_AFTER = 120
MOST_REMEDIES = 10
# Once the reply is whole, how long to wait for its usage and for the connection to come free.
LINGER = 2.0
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
        self._window = model.window
        self._ceiling = Ceiling(model.name, model.rates, model.window)
        self._transport = model.connect(pool)
        self._price = model.rates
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
        failures = {True: 0, False: 0}
        while True:
            try:
                reply = await self._in_turn(request, tried[-1], meter, listener)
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
                if len(tried) > 1:
                    self.quirks = tried[-1]
                self.quirks = after_reply(self.quirks, request, reply)
                return reply

    async def _in_turn(
        self, request: Request, quirks: Quirks, meter: Meter, listener: Listener | None
    ) -> Reply:
        if self._slots:
            await _acquire(self._slots, not self._slots.locked(), meter)
        try:
            if self._pace:
                await _acquire(self._pace, self._pace.has_capacity(), meter)
            return await self._attempt(request, quirks, meter, listener)
        finally:
            if self._slots:
                self._slots.release()

    async def _attempt(
        self, request: Request, quirks: Quirks, meter: Meter, listener: Listener | None
    ) -> Reply:
        model = self.model
        cap = min(request.max_output_tokens or quirks.cap, quirks.cap)
        api: ModuleType = chat
        if quirks.api == "responses":
            api, cap = responses, max(cap, responses.SMALLEST_CAP)
        fields = api.body(model, adapt(request, quirks), quirks, cap)
        body = orjson.dumps({**fields, "stream": quirks.stream, **(model.extra_body or {})})
        draft = Draft(request, listener, native_tools=quirks.native_tools)

        attempt = await meter.reserve(model.name, self._ceiling.of(len(body), cap))
        try:
            await self._exchange(api.PATH, body, Stream(api.Reader(draft).read), draft, cap)
            reply = draft.reply(model.name)
            charge = charge_for(draft, body, cap, self._price, tells_cost=quirks.tells_cost)
            if draft.fingerprint == ollama.FINGERPRINT:
                self.loaded_window = await ollama.loaded_window(self._transport, model.name)
                ollama.refuse_if_cut(fields, charge.input_tokens, self.loaded_window, self._window)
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
        self._ceiling.note(charge, len(body), cap)
        return reply

    async def _exchange(self, path: str, body: bytes, stream: Stream, draft: Draft, cap: int) -> None:
        now = asyncio.get_running_loop().time
        patience = self.model.timeout
        # The timer is set a little late, so that it is moved now and then rather than at every chunk.
        slack = min(1, patience / 10)
        due = now() + patience + slack

        def feed(chunk: bytes) -> None:
            nonlocal due
            if not stream.feed(chunk) or timer.expired():
                return
            if stream.ended or draft.complete:
                timer.reschedule(now() + LINGER)
            elif now() + patience > due:
                timer.reschedule(due := now() + patience + slack)

        try:
            async with asyncio.timeout_at(due) as timer:
                await self._transport.send(path, body, feed)
            stream.close()
        except TimeoutError:
            if not (stream.ended or draft.complete):
                raise Failure(Cause.TIMEOUT, f"nothing came for {patience:g} s") from None
        except Failure as failure:
            if failure.cause is Cause.CUT_OFF:
                draft.complete, draft.cut_off, draft.unseen_tokens = True, True, cap
            # A connection that drops after the reply's end has lost nothing.
            elif failure.cause is not Cause.CONNECTION or not (stream.ended or draft.complete):
                raise
        draft.complete |= stream.ended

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
