"""A reply as it arrives: its bytes are cut into JSON objects for the draft, for as long as they should be."""

import asyncio
from collections.abc import Awaitable, Callable

import orjson

from headwaiter.models.draft import Draft
from headwaiter.models.failures import Cause, Failure, reported

LARGEST_REPLY = 128 * 2**20
# Once the reply is whole, how long to wait for its usage and for the connection to come free.
LINGER = 2.0
# From valid JSON in a shape that no API has. Checking each field would cost more than reading it.
_MISSHAPEN = (AttributeError, LookupError, TypeError)


async def receive(
    send: Callable[[Callable[[bytes], None]], Awaitable[None]], draft: Draft, patience: float
) -> None:
    """Read what `send` brings, until it ends, is silent for `patience` seconds, or runs past its cap."""
    events, watch = _Events(draft), _Watch(draft, patience)

    def feed(chunk: bytes) -> None:
        if events.feed(chunk):
            watch.heard = watch.now()
            if draft.past_cap and not draft.complete:
                raise Failure(Cause.CUT_OFF, "the server ignores the output cap")

    try:
        async with watch.timeout:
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
    finally:
        watch.next_look.cancel()


class _Watch:
    """Times out on silence. It looks in now and then, which costs less than moving a timer at every chunk."""

    def __init__(self, draft: Draft, patience: float) -> None:
        self._draft, self._patience, self._loop = draft, patience, asyncio.get_running_loop()
        self.now = self._loop.time
        self.heard = self.now()
        self.timeout = asyncio.Timeout(None)
        self.next_look = self._loop.call_later(min(patience, LINGER), self._look)

    def _look(self) -> None:
        left = self.heard + (LINGER if self._draft.complete else self._patience) - self.now()
        if left > 0:
            self.next_look = self._loop.call_later(min(left, LINGER), self._look)
        else:
            self.timeout.reschedule(0)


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
            if line[:5] == b"data:":
                heard = True
                self._read(self._data + line[5:].strip())
            elif self._data and not line.strip():
                raise _unreadable(self._data)
            elif line and line[:6] == b"error:":
                raise reported(line[6:].decode(errors="replace").strip())
        return heard

    def close(self) -> None:
        if not self._plain:
            if self._rest or self._data:
                self.feed(b"\n\n")
            return
        body = b"".join(self._rest)
        try:
            whole = orjson.loads(body)
        except orjson.JSONDecodeError:
            raise _unreadable(body) from None
        if not isinstance(whole, dict) or not (whole.get("choices") or "output" in whole):
            raise reported(whole)
        try:
            self._draft.read(whole)
        except _MISSHAPEN as error:
            raise _unreadable(body) from error
        self._draft.complete = True

    def _read(self, data: bytes) -> None:
        if data == b"[DONE]":
            self._draft.complete = True
            return
        try:
            event = orjson.loads(data)
            self._data = b""
            if isinstance(event, dict):
                self._draft.read(event)
        except orjson.JSONDecodeError:
            self._data = data  # An event's JSON may go on over several lines.
        except _MISSHAPEN as error:
            raise _unreadable(data) from error


def _unreadable(data: bytes) -> Failure:
    # Not quoted: it may hold reasoning, or a part of the answer that no guard has seen.
    what = "a web page" if data.startswith(b"<") else f"{len(data)} bytes that are not in the API's format"
    return Failure(Cause.BAD_REPLY, f"it sent {what}")
