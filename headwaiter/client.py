"""`Client`: the methods of a `Runtime`, against a server."""

import asyncio
import io
import math
import os
import random
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self
from urllib.parse import quote, urlsplit

import aiohttp
import orjson

from headwaiter import errors
from headwaiter.batch.destinations import File, downloads
from headwaiter.batch.order import Job, read_order
from headwaiter.errors import BadInput, Busy, HeadwaiterError, Unavailable
from headwaiter.protocol.codec import decode, decode_update
from headwaiter.protocol.events import Event, TextDelta, TextReset, Update
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.views import Run
from headwaiter.storage.runs import Page

POLL_SECONDS = 25
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=2 * POLL_SECONDS)
_UNHURRIED = aiohttp.ClientTimeout(sock_connect=10)
_LARGEST_PAGE = 1000
_ERRORS: dict[int, type[HeadwaiterError]] = {
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
}


class Client:
    """`async with Client(url, api_key) as client`. The key defaults to HEADWAITER_API_KEY.

    Once it has reached the server, it waits up to `patience` seconds for one that has gone away.
    """

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = 60) -> None:
        api_key = (api_key or os.environ.get("HEADWAITER_API_KEY") or "").strip()
        if urlsplit(url).scheme not in ("http", "https"):
            raise BadInput("Client needs the server's URL, such as http://127.0.0.1:8420.")
        if not api_key or not api_key.isprintable():
            raise BadInput("Client needs a key. Pass api_key, or set HEADWAITER_API_KEY.")
        self.url, self._patience = url.rstrip("/"), patience
        self._headers = {"Authorization": f"Bearer {api_key}"}
        self._session: aiohttp.ClientSession | None = None
        self._reached = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def start(self, goal: str, *, key: str | None = None, **options: Any) -> Run:
        """Takes `thread`, `user`, `context`, `priority` and `traceparent`, as `Runtime.start` does."""
        return await self._write("/v1/runs", key, goal=goal, **options)

    async def run(self, goal: str, **options: Any) -> Run:
        return await self.wait((await self.start(goal, **options)).id)

    async def get(self, run_id: str) -> Run:
        return await self.wait(run_id, 0)

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run, once it has ended or only waits for a person, or else after `timeout` seconds."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = max(0, min(POLL_SECONDS, end - time.monotonic()))
            run = decode(Run, await self._patiently("GET", _run(run_id), {"wait": seconds}))
            if run.status not in ("queued", "running") or time.monotonic() >= end:
                return run

    async def events(
        self, run_id: str, after: int = 0, *, through_waits: bool = False
    ) -> AsyncGenerator[Update]:
        """As `Runtime.events`. After a reconnection, a `text.reset` comes before the text is sent again."""
        has_text, retries = False, self._retries()
        while True:
            try:
                async with aclosing(self._stream(run_id, after, through_waits)) as updates:
                    async for update in updates:
                        retries = self._retries()
                        if isinstance(update, Event):
                            after = update.seq
                        else:
                            has_text = isinstance(update, TextDelta)
                        yield update
                        if update.type == "run.finished":
                            return
                return
            except (Unavailable, Busy) as error:
                await retries.pause(error)
            if has_text:
                has_text = False
                yield TextReset(run_id=run_id)

    async def history(self, run_id: str, after: int = 0) -> list[Event]:
        found = await self._pages(f"{_run(run_id)}/events", {"after": after}, None)
        return [event for event in map(decode_update, found) if isinstance(event, Event)]

    async def runs(self, *, limit: int = 50, **filters: str | None) -> Page[Run]:
        """Filters: `thread`, `status`, `kind`, `user`, `search` and `after`."""
        found = await self._pages("/v1/runs", filters, limit)
        return Page((decode(Run, run) for run in found), found.next)

    async def inbox(self, *, limit: int | None = None, **filters: str | None) -> Page[Item]:
        """Filters: `kind` and `after`."""
        found = await self._pages("/v1/inbox", filters, limit)
        return Page((decode(Item, item) for item in found), found.next)

    async def item(self, item_id: str) -> Item:
        return decode(Item, await self._patiently("GET", _item(item_id), {}))

    async def resolve(self, item_id: str, action: str, *, key: str | None = None, **decision: Any) -> Run:
        """Takes `text`, `arguments` and `owner`."""
        return await self._write(_item(item_id), key, action=action, **decision)

    async def cancel(self, run_id: str, *, key: str | None = None) -> Run:
        return await self._write(f"{_run(run_id)}/cancel", key)

    async def send(self, run_id: str, text: str, *, key: str | None = None) -> Run:
        return await self._write(f"{_run(run_id)}/messages", key, text=text)

    async def feedback(
        self, run_id: str, good: bool, text: str | None = None, *, key: str | None = None
    ) -> Run:
        return await self._write(f"{_run(run_id)}/feedback", key, good=good, text=text)

    async def classify(
        self,
        file: File,
        *,
        labels: File | Sequence[str] | None = None,
        examples: File | None = None,
        out: File | None = None,
        report: File | None = None,
        **options: str | float | None,
    ) -> Job:
        """Each call is a new job. Takes `model`, `column`, `sheet`, `agreement` and `max_cost` too."""
        order = await asyncio.to_thread(read_order, file, labels, examples)
        saves = await asyncio.to_thread(downloads, out, report, file, labels, examples)
        given = {name: str(value) for name, value in options.items() if value is not None}
        form = aiohttp.FormData(given, quote_fields=False)
        for name, upload in order.uploads.items():
            form.add_field(name, io.BytesIO(upload.data), filename=upload.name)
        async with self._open("POST", "/v1/jobs", "application/json", data=form, timeout=_UNHURRIED) as reply:
            job = decode(Job, await reply.read())
        while job.status in ("queued", "running"):
            job = decode(Job, await self._patiently("GET", f"/v1/jobs/{job.id}", {"wait": POLL_SECONDS}))
        for route, save in saves.items() if job.stage == "done" else ():
            async with self._open("GET", f"/v1/jobs/{job.id}/{route}", "*/*", timeout=_UNHURRIED) as reply:
                await asyncio.to_thread(save, await reply.read())
        return job

    async def fork(self, run_id: str, at: int, *, key: str | None = None) -> Run:
        return await self._write(f"{_run(run_id)}/fork", key, at=at)

    async def token(self, user: str, **options: Any) -> str:
        """For a browser. Takes `context` and `expires_in`."""
        return str((await self._patiently("POST", "/v1/tokens", {"user": user, **options}))["token"])

    async def erase(self, user: str) -> int:
        return int((await self._once("POST", "/v1/erase", {"user": user}))["erased"])

    async def _write(self, path: str, key: str | None, /, **fields: Any) -> Run:
        """With a key, a write whose reply was lost can be sent again, and takes effect once."""
        return decode(
            Run, await self._patiently("POST", path, fields | {"key": key or secrets.token_hex(16)})
        )

    async def _pages(self, path: str, query: dict[str, Any], limit: int | None) -> Page[Any]:
        found: list[Any] = []
        while True:
            size = _LARGEST_PAGE if limit is None else min(_LARGEST_PAGE, limit - len(found))
            page = await self._patiently("GET", path, query | {"limit": size})
            found += page["data"]
            if page["next"] is None or len(found) == limit:
                return Page(found, page["next"])
            query = query | {"after": page["next"]}

    async def _stream(self, run_id: str, after: int, through_waits: bool) -> AsyncGenerator[Update]:
        query = {"after": after, "through_waits": str(through_waits).lower()}
        async with self._open("GET", f"{_run(run_id)}/events", "text/event-stream", params=query) as reply:
            rest = b""
            # Not by lines, whose length aiohttp limits.
            async for chunk in reply.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: "):
                        yield decode_update(orjson.loads(line[6:]))

    async def _patiently(self, method: str, path: str, fields: dict[str, Any]) -> Any:
        """Only for a request that does no harm if it arrives twice."""
        retries = self._retries()
        while True:
            try:
                return await self._once(method, path, fields)
            except Unavailable as error:
                await retries.pause(error)
            except Busy as error:
                if method != "GET":
                    raise
                await retries.pause(error)

    async def _once(self, method: str, path: str, fields: dict[str, Any]) -> Any:
        fields = {name: value for name, value in fields.items() if value is not None}
        carried = {"params": fields} if method == "GET" else {"data": _json(fields)}
        async with self._open(method, path, "application/json", **carried) as reply:
            return orjson.loads(await reply.read())

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, accept: str, **carried: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers=self._headers, timeout=_TIMEOUT
        )
        headers = {"Accept": accept}
        try:
            async with self._session.request(method, self.url + path, headers=headers, **carried) as reply:
                self._reached = True
                if not reply.ok:
                    raise await _refusal(reply)
                if accept not in ("*/*", reply.content_type):
                    raise BadInput(f"{self.url} did not answer as a Headwaiter server does. Check the URL.")
                yield reply
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"{self.url} cannot be reached ({type(error).__name__}). Is it running?"
            ) from error

    def _retries(self) -> "_Retries":
        return _Retries(lambda: self._patience if self._reached else 0)


class _Retries:
    def __init__(self, patience: Callable[[], float]) -> None:
        """Patience is asked for each time, since this very request may be the first to reach the server."""
        self._patience, self._spent, self._next = patience, 0.0, 0.05

    async def pause(self, error: HeadwaiterError) -> None:
        """Raises the error when patience has run out."""
        pause = error.retry_after if isinstance(error, Busy) else self._next * random.uniform(0.5, 1)
        self._spent, self._next = self._spent + pause, min(2 * self._next, 2)
        if self._spent > self._patience():
            raise error
        await asyncio.sleep(pause)


async def _refusal(reply: aiohttp.ClientResponse) -> HeadwaiterError:
    problem = {"detail": f"The server answered {reply.status} {reply.reason}."}
    if reply.content_type == "application/problem+json":
        problem = orjson.loads(await reply.read())
    if reply.status == 429:
        return Busy(problem["detail"], float(problem.get("retry_after", 1)))
    return _ERRORS.get(reply.status, BadInput if reply.status < 500 else Unavailable)(problem["detail"])


def _json(fields: dict[str, Any]) -> aiohttp.BytesPayload:
    try:
        return aiohttp.BytesPayload(orjson.dumps(fields), content_type="application/json")
    except TypeError as error:
        raise BadInput(f"The request is not JSON: {error}.") from None


def _run(run_id: str) -> str:
    return f"/v1/runs/{quote(run_id, safe='')}"


def _item(item_id: str) -> str:
    return f"/v1/inbox/{quote(item_id, safe='')}"
