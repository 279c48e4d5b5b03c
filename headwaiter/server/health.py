"""The operations that show how things are going: metrics, health, thresholds, traces and the audit log."""

import asyncio
import csv
import io
import os
from collections.abc import Iterable
from dataclasses import astuple, fields
from typing import Annotated

from aiohttp import web
from pydantic import Field

from headwaiter.protocol.codec import to_json
from headwaiter.runtime import audit
from headwaiter.runtime.health import MOST_DAYS, days_ago, measure
from headwaiter.server.fields import Cursor, Limit
from headwaiter.server.operation import Call, page
from headwaiter.server.streams import stream
from headwaiter.supervisor.learning.calibration import Calibration
from headwaiter.supervisor.learning.thresholds import AUDIT_SHARE, EARLY_AUDIT_SHARE

Days = Annotated[float, Field(gt=0, le=MOST_DAYS)]

TRACE_URL = "HEADWAITER_TRACE_URL"
OPERATOR = "default"
"""The tenant of the first key and of HEADWAITER_API_KEY, and so of whoever runs the server."""


async def metrics(call: Call) -> web.Response:
    """This process's metrics, for Prometheus: your tenant's or, for the tenant `default`, everyone's."""
    tenant = call.caller.tenant
    body = await call.runtime.telemetry.scrape(None if tenant == OPERATOR else tenant)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def health(call: Call, days: Days = 7) -> object:
    """The health figures of each version of the team, with their thresholds and a series over time."""
    return await measure(call.runtime.database, call.scope, days)


async def calibration(call: Call) -> object:
    """Each specialist's confidence threshold, and its error against the share of answers escalated."""
    thresholds = call.runtime.supervisor.thresholds
    fitted = await thresholds.fit(call.runtime.database, call.caller.tenant)
    return {
        "version": thresholds.version,
        "max_error": thresholds.limits.max_error,
        "min_confidence": thresholds.limits.min_confidence,
        "audit_share": AUDIT_SHARE,
        "specialists": [
            {"owner": owner, **to_json(found), "summary": _summary(found)} for owner, found in fitted.items()
        ],
    }


def _summary(found: Calibration) -> str:
    if not found.learned:
        return (
            f"It keeps {found.threshold:g} for now, and needs at least {found.needs:,} more verdicts "
            f"on confident answers. Until then {EARLY_AUDIT_SHARE:.0%} of those are audited."
        )
    if found.threshold > 1:
        return f"{found.verdicts:,} verdicts show no threshold to be safe, so every answer goes to a person."
    return f"Answers under {found.threshold:g} go to a person, as learned from {found.verdicts:,} verdicts."


async def tracing(call: Call) -> object:
    """Where a run's trace is shown: `url`, with the run's `trace_id` in place of `{trace_id}`, or null."""
    url = os.environ.get(TRACE_URL, "").strip()
    if not url.startswith(("http://", "https://")):
        return {"url": None}
    return {"url": url if "{trace_id}" in url else url.rstrip("/") + "/trace/{trace_id}"}


async def audit_log(
    call: Call, days: Days = MOST_DAYS, after: Cursor | None = None, limit: Limit = 50
) -> object:
    """List writes and decisions, the newest run's first. A run's entries stay on one page."""
    found = await audit.page(call.runtime.database, call.scope, days_ago(days), after, limit)
    return page(found, found.next)


async def audit_file(call: Call, days: Days = MOST_DAYS) -> web.StreamResponse:
    """All the writes and decisions, as a spreadsheet."""
    headers = {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": 'attachment; filename="audit.csv"',
    }
    # Excel needs the byte order mark to read UTF-8.
    columns = "\ufeff" + ",".join(field.name for field in fields(audit.Entry)) + "\r\n"
    async with stream(call, headers) as response:
        await response.write(columns.encode())
        async for entries in audit.by_run(call.runtime.database, call.scope, days_ago(days)):
            await response.write(await asyncio.to_thread(_as_csv, entries))
    return response


def _as_csv(entries: Iterable[audit.Entry]) -> bytes:
    from headwaiter.batch.files.cells import as_text, defuse

    file = io.StringIO()
    for entry in entries:
        at, *rest = astuple(entry)
        csv.writer(file).writerow([at.isoformat(), *(defuse(as_text(cell)) for cell in rest)])
    return file.getvalue().encode()
