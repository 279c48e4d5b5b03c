"""The operations on batch jobs. A job's id is its run's, which serves its events and its cancellation."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from pydantic import WithJsonSchema

from headwaiter.batch.destinations import FORMATS
from headwaiter.batch.order import Correction, Job, Order, Upload
from headwaiter.errors import BadInput
from headwaiter.server.fields import Cursor, Index, Key, Limit, Name, Wait, one_of
from headwaiter.server.http import BODY_SECONDS
from headwaiter.server.operation import Call, page
from headwaiter.server.problems import Malformed, TooLarge
from headwaiter.server.streams import stream
from headwaiter.server.visibility import sees_all

if TYPE_CHECKING:
    from headwaiter.batch.results import Results

# The readers' own limit is checked again once the file is in hand.
LARGEST_FILE = 200 * 2**20
LONGEST_FIELD = 1_000
FILES = {
    "file": "The table to label: CSV, TSV, XLSX, JSON, JSON Lines or plain lines.",
    "labels": "One name a line, or YAML with descriptions and examples.",
    "examples": "A table of texts and labels, or a job's output with corrections.",
}
OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"type": "string", "description": 'By default the team\'s. "none" asks for no model.'},
    "column": {"type": "string"},
    "sheet": {"type": "string"},
    "agreement": {"type": "number", "minimum": 0.5, "maximum": 1, "default": 0.98},
    "max_cost": {"type": "number", "exclusiveMinimum": 0, "description": "By default twice the estimate."},
}
UPLOAD = {
    "type": "object",
    "properties": OPTIONS
    | {name: {"type": "string", "format": "binary", "description": about} for name, about in FILES.items()},
    "required": ["file"],
    "additionalProperties": False,
}
_CORRECTION = {
    "type": "object",
    "properties": {
        "row": {"type": "integer", "minimum": 0, "maximum": 2**31 - 1},
        "label": {"type": "string", "minLength": 1, "maxLength": 256},
        "severity": {"enum": ["low", "medium", "high", "critical", None]},
    },
    "required": ["row", "label"],
    "additionalProperties": False,
}
Corrections = list[Annotated[dict[str, Any], WithJsonSchema(_CORRECTION)]]
# The report carries its own styles, and needs nothing else.
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"


async def start_job(call: Call, key: Key | None = None, wait: Wait = 0) -> object:
    """Start a job that labels a table."""
    jobs = call.runtime.jobs
    intake = await jobs.take_in(await _read_order(call.request), call.caller.tenant)
    return await _shown(call, await jobs.start(intake, key), wait)


async def _read_order(request: web.Request) -> Order:
    if request.content_type != "multipart/form-data":
        raise BadInput("Send multipart/form-data, with the table in a field called file.")
    fields: dict[str, Any] = {}
    try:
        async with asyncio.timeout(BODY_SECONDS) as silence:
            async for part in await request.multipart():
                name = (part.name or "").replace("-", "_") if isinstance(part, BodyPartReader) else ""
                if not isinstance(part, BodyPartReader) or name in fields or name not in FILES | OPTIONS:
                    raise BadInput(f"A job takes these fields, once each: {', '.join(FILES | OPTIONS)}.")
                fields[name] = _value(name, part.filename, await _read_part(name, part, silence))
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    except BadInput:
        raise
    except (ValueError, HttpProcessingError, web.RequestPayloadError):
        raise Malformed("The multipart body is broken. Let an HTTP library build it.") from None
    if not fields.get("file"):
        raise BadInput("There is no table to label. Send it in a field called file.")
    return Order(**{name: value for name, value in fields.items() if value is not None})


async def _read_part(name: str, part: BodyPartReader, silence: asyncio.Timeout) -> bytes:
    chunks, size, limit = [], 0, LARGEST_FILE if name in FILES else LONGEST_FIELD
    while not part.at_eof():
        chunks.append(await part.read_chunk(2**16))
        silence.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
        if (size := size + len(chunks[-1])) > limit:
            raise TooLarge(f"The field {name} may have {limit:,} bytes. Send less.")
    return b"".join(chunks)


def _value(name: str, filename: str | None, data: bytes) -> Upload | str | float | None:
    """A browser's form sends the fields that were left blank, too."""
    if name in FILES:
        shown = "".join(filter(str.isprintable, (filename or "").rpartition("/")[2]))[-200:]
        return Upload(shown or name, data) if data or filename else None
    if not (text := data.decode(errors="replace").strip()):
        return None
    if OPTIONS[name]["type"] == "string":
        return text
    try:
        return float(text)
    except ValueError:
        raise BadInput(f"The field {name} must be a number, such as 0.98.") from None


async def get_job(call: Call, job_id: Name, wait: Wait = 0) -> object:
    """Read a job."""
    return await _shown(call, await call.runtime.jobs.get(job_id, scope=call.scope), wait)


async def _shown(call: Call, job: Job, wait: float = 0) -> Job:
    job = await call.waited(wait, lambda: call.runtime.jobs.wait(job.id, wait), job)
    return job if sees_all(call.caller) else replace(job, inbox=[])


async def jobs(call: Call, after: Cursor | None = None, limit: Limit = 50) -> object:
    """List jobs, newest first."""
    found = await call.runtime.jobs.list(after=after, limit=limit, scope=call.scope)
    return page([await _shown(call, job) for job in found], found.next)


async def _results(call: Call, job_id: str) -> "Results":
    return await call.runtime.jobs.results(job_id, scope=call.scope)


async def job_rows(
    call: Call,
    job_id: Name,
    needs_review: bool | None = None,
    label: Name | None = None,
    after: Index = 0,
    limit: Limit = 100,
) -> object:
    """List a finished job's rows, in order."""
    results = await _results(call, job_id)
    found = await results.rows(needs_review=needs_review, label=label, after=after, limit=limit)
    return page(found, found.next)


async def correct_rows(call: Call, job_id: Name, rows: Corrections) -> object:
    """Give rows a person's label. It teaches later jobs, and none overrules it."""
    results = await _results(call, job_id)
    fixes = [Correction(int(fix["row"]), fix["label"], fix.get("severity")) for fix in rows]
    return page(await results.correct(fixes), None)


async def job_report(call: Call, job_id: Name) -> object:
    """A finished job's report, as one self-contained page."""
    report = await (await _results(call, job_id)).report()
    return web.Response(
        text=report, content_type="text/html", headers={"Content-Security-Policy": REPORT_POLICY}
    )


async def job_summary(call: Call, job_id: Name) -> object:
    """The figures of a finished job's report."""
    summary = await (await _results(call, job_id)).summary()
    return summary.model_dump(mode="json")


async def job_labels(call: Call, job_id: Name) -> object:
    """A finished job's labels, given or proposed, as a label file for the next one."""
    text = await (await _results(call, job_id)).label_file()
    return web.Response(text=text, content_type="application/yaml")


async def job_output(call: Call, job_id: Name, format: Annotated[str, one_of(FORMATS)] = "csv") -> object:
    """A finished job's labelled table, as a download."""
    results = await _results(call, job_id)
    name = quote(f"{Path(results.settings.name).stem}.labelled.{format}", safe="")
    headers = {"Content-Type": FORMATS[format], "Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    folder = await asyncio.to_thread(tempfile.TemporaryDirectory)
    try:
        await results.write(path := Path(folder.name, f"output.{format}"))
        async with stream(call, headers) as response:
            with await asyncio.to_thread(path.open, "rb") as file:
                while chunk := await asyncio.to_thread(file.read, 2**18):
                    await response.write(chunk)
    finally:
        await asyncio.to_thread(folder.cleanup)
    return response
