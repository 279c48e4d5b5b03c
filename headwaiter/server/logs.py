"""One JSON object a line, with run and trace ids, and with no secrets or message content."""

import logging
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from queue import SimpleQueue

import orjson
from aiohttp.http import HttpProcessingError

from headwaiter.protocol.events import Event, InboxOpened, RunFinished, RunStarted
from headwaiter.protocol.redaction import Redactor, secrets_in
from headwaiter.protocol.state import State
from headwaiter.runtime.feeds import Feed
from headwaiter.runtime.runtime import Runtime
from headwaiter.storage.keys import SECRET

log = logging.getLogger("headwaiter")

MOST_UNWRITTEN = 50_000
LAST_LINES_SECONDS = 2
_FACTS = ("run_id", "trace_id", "tenant", "item_id", "kind", "status", "ms", "traceback")


class JsonLines(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._redact = Redactor(secrets_in(os.environ))
        self._held: dict[str, Feed] = {}

    def follow(self, runtime: Runtime) -> None:
        """Log how its runs go, and learn their trace ids and its models' secrets."""
        self._redact, self._held = runtime.supervisor.office.redact, runtime.feeds.live
        runtime.feeds.observers.append(_log_milestones)

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._clean(record.getMessage()),
        } | {name: getattr(record, name) for name in _FACTS if hasattr(record, name)}
        if feed := self._held.get(getattr(record, "run_id", "")):
            line["trace_id"] = feed.journal.state.started.trace_id
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's text, which may hold a user's words.
            line["error"] = type(error).__name__
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        if "traceback" in line:
            line["traceback"] = self._clean(str(line["traceback"]))
        return orjson.dumps(line, default=str).decode()

    def _clean(self, text: str) -> str:
        return SECRET.sub("[secret]", self._redact(text)).encode(errors="replace").decode()


def _log_milestones(state: State, events: list[Event]) -> None:
    for event in events:
        if isinstance(event, RunStarted | RunFinished | InboxOpened):
            facts = {"run_id": state.id, "trace_id": state.started.trace_id, "tenant": state.started.tenant}
            if isinstance(event, RunFinished):
                facts["status"] = event.status
            elif isinstance(event, InboxOpened):
                facts |= {"item_id": event.item.id, "kind": event.item.kind}
            log.info(event.type, extra=facts)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs an error for each request that is not valid HTTP, which anyone can send."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


class _Outlet(logging.Handler):
    """A thread writes to standard error, so a reader that stalls holds up neither a run nor the exit."""

    def __init__(self) -> None:
        super().__init__()
        self._lines = SimpleQueue[bytes]()
        self._writer = threading.Thread(target=self._write, name="headwaiter-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() < MOST_UNWRITTEN:
            self._lines.put(f"{self.format(record)}\n".encode())

    def finish(self) -> None:
        self._lines.put(b"")
        self._writer.join(LAST_LINES_SECONDS)

    def _write(self) -> None:
        while line := self._lines.get():
            with suppress(OSError):
                os.write(2, line)


@contextmanager
def json_logs(level: str) -> Iterator[JsonLines]:
    lines, outlet = JsonLines(), _Outlet()
    outlet.setFormatter(lines)
    logging.basicConfig(handlers=[outlet], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    log.handlers.clear()
    log.propagate = True
    log.setLevel(level.upper())
    try:
        yield lines
    finally:
        outlet.finish()
