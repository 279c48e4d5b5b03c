"""Who may come in, how often, and for how long."""

import asyncio
import hmac
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from headwaiter.errors import Busy, HeadwaiterError, Unauthorized, Unavailable
from headwaiter.storage import keys
from headwaiter.storage.database import Database
from headwaiter.storage.keys import Caller, Role

RATE = 200
"""Requests a second for a key. A browser's user gets a tenth of it."""
BURST_SECONDS = 5
STAYS_A_USER = 100
ROUND_SECONDS = 0.5

_FROM_ENVIRONMENT = Caller(id="environment", name="admin", tenant="default", role=Role.ADMIN)


class Gate:
    def __init__(self, database: Database, admin_key: str | None, rate: float) -> None:
        self._database, self._rate = database, rate
        self._admin_hash = keys.hashed(admin_key) if admin_key else ""
        self._paid_until: dict[str, float] = {}
        self._stays: dict[asyncio.Timeout, Caller] = {}
        self._stays_of: Counter[str] = Counter()
        self.closing = False

    async def identify(self, secret: str) -> Caller:
        """Nothing is cached, so a key works, or stops working, on every server at once."""
        if not secret:
            raise Unauthorized("Send a key, as `Authorization: Bearer KEY`.")
        if hmac.compare_digest(keys.hashed(secret), self._admin_hash):
            return _FROM_ENVIRONMENT
        if caller := await self._database.read(lambda sql: keys.identify(sql, secret)):
            return caller
        raise Unauthorized("This key or token is unknown, expired or revoked. Get a new one.")

    def count_request(self, caller: Caller) -> None:
        """Each request takes up its share of a second, and a caller may run a few seconds ahead."""
        now, rate = time.monotonic(), self._rate / 10 if caller.role is Role.TOKEN else self._rate
        paid_until = max(now, self._paid_until.get(caller.id, 0))
        if (ahead := paid_until - now - BURST_SECONDS) >= 0:
            raise Busy(f"This caller may make {rate:g} requests a second. Slow down.", max(1, ahead))
        self._paid_until[caller.id] = paid_until + 1 / rate

    @asynccontextmanager
    async def stay(self, caller: Caller) -> AsyncIterator[None]:
        """Wraps a stream or a long wait, and ends it when the caller's access ends or the server stops."""
        if self.closing:
            raise self._why_ended()
        if caller.role is Role.TOKEN and self._stays_of[caller.id] >= STAYS_A_USER:
            raise Busy(f"A user may have {STAYS_A_USER} streams open. Close one.")
        stay = asyncio.timeout(caller.expires_at and caller.expires_at - time.time())
        try:
            async with stay:
                self._stays[stay] = caller
                self._stays_of[caller.id] += 1
                yield
        except TimeoutError:
            if not stay.expired():
                raise
            raise self._why_ended() from None
        finally:
            del self._stays[stay]
            self._stays_of[caller.id] -= 1
            if not self._stays_of[caller.id]:
                del self._stays_of[caller.id]

    def close(self) -> None:
        self.closing = True
        for stay in self._stays:
            _end(stay)

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            now = time.monotonic()
            self._paid_until = {id: until for id, until in self._paid_until.items() if until > now}
            with suppress(Unavailable):
                if self._stays and (revoked := await self._database.read(keys.revoked)):
                    for stay, caller in self._stays.items():
                        if caller.key_id in revoked or caller.token_hash in revoked:
                            _end(stay)

    def _why_ended(self) -> HeadwaiterError:
        if self.closing:
            return Unavailable("The server is stopping. Runs go on when it is back: connect again.")
        return Unauthorized("This key or token has expired or been revoked. Get a new one.")


def _end(stay: asyncio.Timeout) -> None:
    if not stay.expired():
        stay.reschedule(0)
