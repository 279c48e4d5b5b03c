"""A reply as it arrives: its bytes are cut into JSON objects for the draft, for as long as they should be."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from headwaiter.models.draft import Draft
from headwaiter.models.failures import Cause, Failure, reported

LARGEST_REPLY = 128 * 2**20
# Once the reply is whole, how long to wait for its usage and for the connection to come free.
LINGER = 2.0


async def receive(
    send: Callable[[Callable[[bytes], None]], Awaitable[None]], draft: Draft, patience: float
) -> None:
    """Read what `send` brings, until it ends, is silent for `patience` seconds, or runs past its cap."""
    events, now = _Events(draft), asyncio.get_running_loop().time
    # The timer is set a little late, so that it is moved now and then rather than at every chunk.
    slack = min(1, patience / 10)
    due = now() + patience + slack

    def feed(chunk: bytes) -> None:
        nonlocal due
        if not events.feed(chunk) or timer.expired():
            return
        if draft.complete:
            timer.reschedule(now() + LINGER)
        elif draft.past_cap:
            raise Failure(Cause.CUT_OFF, "the server ignores the output cap")
        elif now() + patience > due:
            timer.reschedule(due := now() + patience + slack)

    try:
        async with asyncio.timeout_at(due) as timer:
            await send(feed)
        events.close()
    except TimeoutError:
        if not draft.complete:
            raise Failure(Cause.TIMEOUT, f"nothing came for {patience:g} s") from None
    except Failure as failure:
        if failure.cause is Cause.CUT_OFF:
            draft.complete = draft.cut_off = True
        # A connection that drops after the reply's end has lost nothing.
        elif not (failure.cause is Cause.CONNECTION and draft.complete):
            raise


class _Events:
    """Server-sent events, or one plain body."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._size = 0
        self._plain: bool | None = None
        self._rest: list[bytes] = []
        self._data = b""

    def feed(self, chunk: bytes) -> bool:
        """Read more bytes. False if they were only the comments that keep a connection open."""
        self._size += len(chunk)
        if self._size > LARGEST_REPLY:
            raise Failure(Cause.BAD_REPLY, f"the reply is over {LARGEST_REPLY // 2**20} MB")
        if self._plain is None:
            if not (chunk := chunk.lstrip(b"\xef\xbb\xbf \r\n")):
                return False
            # By the first byte, because servers and proxies mislabel the content type.
            self._plain = chunk[0] in b"{[<"
        self._rest.append(chunk)
        if self._plain or b"\n" not in chunk:
            return not chunk.startswith(b":")
        *lines, rest = b"".join(self._rest).split(b"\n")
        self._rest = [rest] if rest else []
        heard = False
        for line in lines:
            if line.startswith(b"data:"):
                heard = True
                self._read_data(line[5:])
            elif line.startswith(b"error:"):
                raise reported(line[6:].decode(errors="replace").strip())
            elif self._data and not line.strip():
                raise _unreadable(self._data)
        return heard

    def close(self) -> None:
        if not self._plain:
            self.feed(b"\n\n")
            return
        body = b"".join(self._rest)
        try:
            whole = orjson.loads(body)
        except orjson.JSONDecodeError:
            raise _unreadable(body) from None
        if not isinstance(whole, dict) or not (whole.get("choices") or "output" in whole):
            raise reported(whole)
        self._deliver(whole, body)
        self._draft.complete = True

    def _read_data(self, data: bytes) -> None:
        # An event's JSON may go on over several lines.
        data = self._data + data
        try:
            event = orjson.loads(data)
        except orjson.JSONDecodeError:
            if data.strip() == b"[DONE]":
                self._draft.complete = True
            else:
                self._data = data.strip()
            return
        self._data = b""
        if isinstance(event, dict):
            self._deliver(event, data)

    def _deliver(self, event: dict[str, Any], data: bytes) -> None:
        try:
            self._draft.read(event)
        except (AttributeError, LookupError, TypeError) as error:
            # Valid JSON in a shape that no API has. Checking each field would cost more than reading it.
            raise _unreadable(data) from error


def _unreadable(data: bytes) -> Failure:
    # Not quoted: it may hold reasoning, or a part of the answer that no guard has seen.
    what = "a web page" if data.startswith(b"<") else f"{len(data)} bytes that are not in the API's format"
    return Failure(Cause.BAD_REPLY, f"it sent {what}")
