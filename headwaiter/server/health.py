"""The operations that show how things are going: metrics, health figures, traces and the audit log."""

import asyncio
import csv
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, fields
from typing import Any

from aiohttp import web

from headwaiter.runtime import audit
from headwaiter.runtime.health import MOST_DAYS, days_ago, measure
from headwaiter.server.operation import REQUESTS, Call, Operation, page
from headwaiter.storage.keys import Role

TRACE_URL = "HEADWAITER_TRACE_URL"
OPERATOR = "default"
"""The tenant of the first key and of HEADWAITER_API_KEY, and so of whoever runs the server."""


async def metrics(call: Call) -> web.Response:
    """This process's metrics, for Prometheus: your tenant's or, for the tenant `default`, everyone's."""
    tenant = call.caller.tenant
    body = await call.runtime.telemetry.scrape(None if tenant == OPERATOR else tenant)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def health(call: Call, days: float = 7) -> object:
    """The health figures of each version of the team, with their thresholds and a series over time."""
    return await measure(call.runtime.database, call.scope, days)


async def tracing(call: Call) -> object:
    """Where a run's trace is shown: `url`, with the run's `trace_id` in place of `{trace_id}`, or null."""
    url = os.environ.get(TRACE_URL, "").strip()
    if not url.startswith(("http://", "https://")):
        return {"url": None}
    return {"url": url if "{trace_id}" in url else url.rstrip("/") + "/trace/{trace_id}"}


async def audit_log(call: Call, days: float = MOST_DAYS, after: str | None = None, limit: int = 50) -> object:
    """List writes and decisions, the newest run's first. A run's entries stay on one page."""
    found = await audit.page(call.runtime.database, call.scope, days_ago(days), after, limit)
    return page(found, found.next)


async def audit_file(call: Call, days: float = MOST_DAYS) -> web.StreamResponse:
    """All the writes and decisions, as a spreadsheet."""
    since = days_ago(days)
    response = web.StreamResponse(headers={"Content-Disposition": 'attachment; filename="audit.csv"'})
    response.content_type, response.charset = "text/csv", "utf-8"
    # Excel needs the byte order mark to read UTF-8.
    header = "\ufeff" + ",".join(field.name for field in fields(audit.Entry)) + "\r\n"
    with suppress(ConnectionResetError):
        await response.prepare(call.request)
        await response.write(header.encode())
        try:
            async for entries in audit.by_run(call.runtime.database, call.scope, since):
                await response.write(await asyncio.to_thread(_as_csv, entries))
        except BaseException:
            # A file that stops short must not look whole.
            if call.request.transport:
                call.request.transport.abort()
            raise
    return response


def _as_csv(entries: Iterable[audit.Entry]) -> bytes:
    from headwaiter.batch.files.cells import as_text, defuse

    file = io.StringIO()
    for entry in entries:
        at, *rest = astuple(entry)
        csv.writer(file).writerow([at.isoformat(), *(defuse(as_text(cell)) for cell in rest)])
    return file.getvalue().encode()


_DAYS = {"days": {"type": "number", "exclusiveMinimum": 0, "maximum": MOST_DAYS}}
_PAGING = {name: REQUESTS["inbox"]["properties"][name] for name in ("after", "limit")}


def _taking(properties: dict[str, Any]) -> dict[str, Any]:
    return {**REQUESTS["nothing"], "properties": properties}


OPERATIONS = [
    Operation(metrics, "GET /metrics", REQUESTS["nothing"], Role.ADMIN, returns="text/plain"),
    Operation(health, "GET /v1/health", _taking(_DAYS), Role.REVIEWER),
    Operation(tracing, "GET /v1/tracing", REQUESTS["nothing"], Role.REVIEWER),
    Operation(audit_log, "GET /v1/audit", _taking(_DAYS | _PAGING), Role.REVIEWER),
    Operation(audit_file, "GET /v1/audit.csv", _taking(_DAYS), Role.REVIEWER, returns="text/csv"),
]
