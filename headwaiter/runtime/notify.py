"""Tells people of new inbox items, at least once. The item's own row is the outbox."""

import asyncio
import base64
import binascii
import hmac
import html
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from headwaiter.errors import BadInput, Unavailable
from headwaiter.journal.journal import now
from headwaiter.protocol.codec import decode
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.redaction import Redactor
from headwaiter.runtime.feeds import Feeds
from headwaiter.runtime.health import Alarm
from headwaiter.specialists.invoke import invoke, log_fault
from headwaiter.storage import notify
from headwaiter.storage.database import Database, Row
from headwaiter.storage.ids import digest

log = logging.getLogger("headwaiter")

MOST_TARGETS = 30
TIMEOUT_SECONDS = 10
LEASE_SECONDS = 15
LONGEST_PAUSE_SECONDS = 600
TICK_SECONDS = 0.5
AT_ONCE = 32
ALARM_PAUSES = (0, 1, 10, 60)

Target = Callable[[Any], Any]


class NotDelivered(Exception):
    """Its text is safe to log."""


@dataclass(frozen=True)
class Webhook:
    """Posts each item or alarm, signed as Standard Webhooks says. Slack's webhooks take the same body."""

    url: str = field(repr=False)
    _: KW_ONLY
    secret: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.url, str) or urlsplit(self.url).scheme not in ("http", "https"):
            raise BadInput("A Webhook needs a URL that starts with https:// or http://.")
        self._key()

    async def __call__(self, news: Item | Alarm) -> None:
        id, body = _message(news)
        try:
            async with (
                aiohttp.ClientSession(trust_env=True) as session,
                session.post(
                    self.url, data=body, headers=self._headers(id, body), allow_redirects=False
                ) as reply,
            ):
                status = reply.status
        except aiohttp.ClientError as error:
            raise NotDelivered(f"The webhook could not be reached ({type(error).__name__}).") from None
        if not 200 <= status < 300:
            raise NotDelivered(f"The webhook answered {status}.")

    def _headers(self, id: str, body: bytes) -> dict[str, str]:
        sent_at = str(int(time.time()))
        headers = {"Content-Type": "application/json", "webhook-id": id, "webhook-timestamp": sent_at}
        if key := self._key():
            signature = hmac.digest(key, f"{id}.{sent_at}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return headers

    def _key(self) -> bytes:
        secret = self.secret or ""
        if not secret.startswith("whsec_"):
            return secret.encode()
        try:
            return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        except binascii.Error:
            raise BadInput("A Webhook's secret must be base64 after its whsec_. Copy it again.") from None


def _message(news: Item | Alarm) -> tuple[str, bytes]:
    """Its id, which is the same at each attempt, and its body."""
    if isinstance(news, Item):
        id, type, at = news.id, "inbox.opened", news.opened_at
        text = f"{news.kind.replace('_', ' ').capitalize()}: {news.summary} ({news.id})"
    else:
        id, type, at, text = f"alarm_{digest(news)}", news.type, now(), news.summary
    # Slack reads <, > and & as markup, with which a customer could link or ping a whole channel.
    return id, orjson.dumps(
        {"type": type, "timestamp": at, "text": html.escape(text, quote=False), "data": news}
    )


class Notifier:
    def __init__(self, database: Database, team: str, targets: Sequence[Target], redact: Redactor) -> None:
        if (
            not isinstance(targets, list | tuple)
            or not all(map(callable, targets))
            or len(targets) > MOST_TARGETS
        ):
            raise BadInput(f"notify= takes a list of up to {MOST_TARGETS} functions and Webhooks.")
        self._database, self._team, self._targets, self._redact = database, team, targets, redact
        self._news = asyncio.Event()
        self._closing = False

    @asynccontextmanager
    async def open(self, feeds: Feeds) -> AsyncIterator[None]:
        """On leaving, what is due is tried once more, so that a short-lived process has told someone."""
        feeds.inbox_flags.add(self._news)
        sending = asyncio.create_task(self._keep_sending())
        try:
            yield
        finally:
            self._closing = True
            self._news.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(sending, LEASE_SECONDS)

    async def _keep_sending(self) -> None:
        while True:
            last, sent = self._closing, 0
            self._news.clear()
            with suppress(Unavailable):
                sent = await self._send_due()
            if sent == AT_ONCE:
                continue
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), TICK_SECONDS)

    async def _send_due(self) -> int:
        moment = time.time()
        if not await self._database.read(lambda sql: notify.any_due(sql, self._team, moment)):
            return 0
        rows = await self._database.write(
            lambda sql: notify.lease(sql, self._team, moment, LEASE_SECONDS, AT_ONCE)
        )
        await asyncio.gather(*map(self._send, rows))
        return len(rows)

    async def _send(self, row: Row) -> None:
        """A target that has been told is not told again because another failed."""
        item = decode(Item, row["body"])
        item = replace(item, summary=self._redact(item.summary), details=self._redact.json(item.details))
        owed = {1 << at: target for at, target in enumerate(self._targets) if not row["notified"] & 1 << at}
        told = await asyncio.gather(*(_tell(target, item) for target in owed.values()))
        notified = row["notified"] | sum(bit for bit, heard in zip(owed, told, strict=True) if heard)
        pause = min(2 ** min(row["notify_tries"] - 1, 20), LONGEST_PAUSE_SECONDS)
        again_at = None if all(told) else time.time() + pause
        await self._database.write(lambda sql: notify.note(sql, item.id, notified, again_at))


async def tell_all(targets: Sequence[Target], alarm: Alarm) -> None:
    """An alarm has no outbox, so it is tried a few times and then left to the log."""

    async def insist(target: Target) -> None:
        for pause in ALARM_PAUSES:
            await asyncio.sleep(pause)
            if await _tell(target, alarm):
                return

    await asyncio.gather(*map(insist, targets))


async def _tell(target: Target, news: Item | Alarm) -> bool:
    run_id = news.run_id if isinstance(news, Item) else ""
    try:
        await invoke(target, TIMEOUT_SECONDS, news)
    except NotDelivered as error:
        log.warning("%s", error, extra={"run_id": run_id})
    except Exception as error:  # noqa: BLE001 - the user's own function, which is tried again
        log_fault("A notification", error, run_id)
    else:
        return True
    return False
