"""A stand-in for your CRM: a small HTTP service on loopback, which starts and stops with the team."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from aiohttp import ClientSession, web
from aiohttp.typedefs import Handler

# The customers are made up.
TABLES = """
CREATE TABLE IF NOT EXISTS customers (email PRIMARY KEY COLLATE NOCASE, name, company, plan);
CREATE TABLE IF NOT EXISTS tickets (id PRIMARY KEY, key UNIQUE, email, summary, priority);
CREATE TABLE IF NOT EXISTS outbox (ticket, recipient, text);
INSERT OR IGNORE INTO customers VALUES
  ('sam@example.com', 'Sam Sample', 'Example Works', 'business'),
  ('pat@example.org', 'Pat Placeholder', 'Specimen Studio', 'free');
"""


class Crm:
    def __init__(self, file: Path) -> None:
        self._file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file)) as sql:
            sql.executescript(TABLES)

    async def customers(self, request: web.Request) -> web.Response:
        found = await self._query("SELECT * FROM customers WHERE email = :email", **request.query)
        for customer in found:
            tickets = await self._query("SELECT id FROM tickets WHERE email = :email", **customer)
            customer["tickets"] = [ticket["id"] for ticket in tickets]
        return web.json_response(found)

    async def tickets(self, request: web.Request) -> web.Response:
        query = "SELECT id, email, summary, priority FROM tickets WHERE id = :id"
        found = await self._query(query, **request.query)
        for ticket in found:
            sent = await self._query("SELECT text FROM outbox WHERE ticket = :id", **ticket)
            ticket["replies"] = [mail["text"] for mail in sent]
        return web.json_response(found)

    async def add_ticket(self, request: web.Request) -> web.Response:
        [ticket] = await self._query(
            "INSERT INTO tickets "
            "VALUES ('T-' || (SELECT 1001 + count(*) FROM tickets), :key, :email, :summary, :priority) "
            "ON CONFLICT (key) DO UPDATE SET key = key RETURNING id, email, summary, priority",
            key=request.headers["Idempotency-Key"],
            **await request.json(),
        )
        return web.json_response(ticket)

    async def add_mail(self, request: web.Request) -> web.Response:
        """The mail stays in the outbox: this service delivers nothing."""
        mail = await request.json()
        await self._query("INSERT INTO outbox VALUES (:ticket, :to, :text)", **mail)
        return web.json_response({"to": mail["to"], "status": "sent"})

    async def _query(self, query: str, **values: Any) -> list[dict[str, Any]]:
        def run() -> list[dict[str, Any]]:
            with closing(sqlite3.connect(self._file)) as sql, sql:
                sql.row_factory = sqlite3.Row
                return [dict(row) for row in sql.execute(query, values)]

        return await asyncio.to_thread(run)


def _app(crm: Crm, authorization: str) -> web.Application:
    @web.middleware
    async def only_the_team(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Authorization") != authorization:
            raise web.HTTPUnauthorized
        return await handler(request)

    app = web.Application(middlewares=[only_the_team])
    app.router.add_get("/customers", crm.customers)
    app.router.add_get("/tickets", crm.tickets)
    app.router.add_post("/tickets", crm.add_ticket)
    app.router.add_post("/outbox", crm.add_mail)
    return app


@asynccontextmanager
async def open_crm() -> AsyncIterator[ClientSession]:
    """For a CRM of your own, keep only the session, with its address and your token."""
    crm = await asyncio.to_thread(Crm, Path(os.environ.get("HELPDESK_CRM") or ".headwaiter/crm.db"))
    authorization = f"Bearer {secrets.token_urlsafe()}"
    service = web.AppRunner(_app(crm, authorization), access_log=None)
    await service.setup()
    try:
        await web.TCPSite(service, "127.0.0.1", 0).start()
        url, headers = f"http://127.0.0.1:{service.addresses[0][1]}", {"Authorization": authorization}
        async with ClientSession(url, headers=headers, raise_for_status=True) as session:
            yield session
    finally:
        await service.cleanup()
