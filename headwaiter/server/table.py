"""Everything that the server does for a caller with a key, and the least role that may ask for it."""

import asyncio

from headwaiter.errors import NotFound
from headwaiter.schemas import SCHEMAS
from headwaiter.server import callers, chat, events, health, inbox, jobs, runs
from headwaiter.server.fields import Name
from headwaiter.server.openapi import document, requests_schema
from headwaiter.server.operation import Call, Operation
from headwaiter.storage.keys import Role

TOKEN, CLIENT, REVIEWER, ADMIN = Role.TOKEN, Role.CLIENT, Role.REVIEWER, Role.ADMIN


async def schema(call: Call, name: Name) -> object:
    """A published JSON Schema."""
    published = SCHEMAS | {"requests": await asyncio.to_thread(requests_schema, OPERATIONS)}
    if found := published.get(name.removesuffix(".json")):
        return found
    raise NotFound(f"There is no such schema. Use one of: {', '.join(published)}.")


async def openapi(call: Call) -> object:
    """This document."""
    return await asyncio.to_thread(document, OPERATIONS)


OPERATIONS = [
    # Runs
    Operation(TOKEN, "POST /v1/runs", runs.start, "run", op="start", status=202),
    Operation(TOKEN, "GET /v1/runs", runs.runs, "[run]", op="runs"),
    Operation(TOKEN, "GET /v1/runs/{run_id}", runs.get, "run", op="get"),
    Operation(TOKEN, "POST /v1/runs/{run_id}/cancel", runs.cancel, "run", op="cancel"),
    Operation(TOKEN, "POST /v1/runs/{run_id}/messages", runs.send, "run", op="send"),
    Operation(TOKEN, "POST /v1/runs/{run_id}/feedback", runs.feedback, "run", op="feedback"),
    Operation(REVIEWER, "GET /v1/runs/{run_id}/case", runs.case),
    Operation(ADMIN, "POST /v1/runs/{run_id}/fork", runs.fork, "run", op="fork", status=202),
    Operation(ADMIN, "POST /v1/erase", runs.erase, op="erase"),
    # Their events
    Operation(TOKEN, "GET /v1/runs/{run_id}/events", events.events, "[event]"),
    Operation(TOKEN, None, events.subscribe, op="subscribe"),
    Operation(TOKEN, None, events.unsubscribe, op="unsubscribe"),
    # The inbox
    Operation(TOKEN, "GET /v1/inbox", inbox.inbox, "[inbox-item]", op="inbox"),
    Operation(REVIEWER, "GET /v1/inbox/count", inbox.count),
    Operation(TOKEN, "GET /v1/inbox/{item_id}", inbox.item, "inbox-item", op="item"),
    Operation(TOKEN, "POST /v1/inbox/{item_id}", inbox.resolve, "run", op="resolve"),
    Operation(REVIEWER, None, inbox.watch_inbox, op="watch_inbox"),
    # Callers
    Operation(TOKEN, None, callers.auth, op="auth"),
    Operation(TOKEN, "GET /v1/me", callers.me, op="me"),
    Operation(CLIENT, "POST /v1/tokens", callers.token, op="token"),
    # Chat Completions
    Operation(TOKEN, "POST /v1/chat/completions", chat.chat),
    Operation(TOKEN, "GET /v1/models", chat.models),
    # Jobs
    Operation(CLIENT, "POST /v1/jobs", jobs.start_job, status=202, upload=jobs.UPLOAD),
    Operation(CLIENT, "GET /v1/jobs", jobs.jobs),
    Operation(CLIENT, "GET /v1/jobs/{job_id}", jobs.get_job),
    Operation(CLIENT, "GET /v1/jobs/{job_id}/rows", jobs.job_rows),
    Operation(CLIENT, "POST /v1/jobs/{job_id}/rows", jobs.correct_rows),
    Operation(CLIENT, "GET /v1/jobs/{job_id}/report", jobs.job_report, "text/html"),
    Operation(CLIENT, "GET /v1/jobs/{job_id}/summary", jobs.job_summary),
    Operation(CLIENT, "GET /v1/jobs/{job_id}/labels", jobs.job_labels, "application/yaml"),
    Operation(CLIENT, "GET /v1/jobs/{job_id}/output", jobs.job_output, "*/*"),
    # How things are going
    Operation(REVIEWER, "GET /v1/health", health.health),
    Operation(REVIEWER, "GET /v1/calibration", health.calibration),
    Operation(REVIEWER, "GET /v1/tracing", health.tracing),
    Operation(REVIEWER, "GET /v1/audit", health.audit_log),
    Operation(REVIEWER, "GET /v1/audit.csv", health.audit_file, "text/csv"),
    Operation(ADMIN, "GET /metrics", health.metrics, "text/plain"),
    # This table, for programs
    Operation(TOKEN, "GET /v1/schemas/{name}", schema),
    Operation(TOKEN, "GET /openapi.json", openapi),
]
