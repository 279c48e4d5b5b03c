"""The shop's records: a JSON file that is only read, under a SQLite file of each tenant's changes."""

import asyncio
import json
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]


@dataclass
class Change:
    """What would happen, in words for the customer, and the records as they would then be."""

    words: str
    customer: Record
    order: Record | None = None


class Store:
    """Its methods block, which suits plain tools: each runs in a thread."""

    def __init__(self, data: Path, changes: Path) -> None:
        self.data: dict[str, dict[str, Record]] = json.loads(data.read_bytes())
        self._changes = changes
        changes.parent.mkdir(parents=True, exist_ok=True)
        with self._connect() as sql:
            sql.executescript(
                "CREATE TABLE IF NOT EXISTS records (tenant, kind, id, body, PRIMARY KEY (tenant, kind, id));"
                "CREATE TABLE IF NOT EXISTS applied (key PRIMARY KEY, words)"
            )

    def get(self, tenant: str, kind: str, id: str) -> Record | None:
        """A copy of one of the "users", "orders" or "products"."""
        return self.changed(tenant, kind, id).get(id) or deepcopy(self.data[kind].get(id))

    def changed(self, tenant: str, kind: str, id: str | None = None) -> dict[str, Record]:
        query = "SELECT id, body FROM records WHERE tenant = ? AND kind = ? AND id = coalesce(?, id)"
        with self._connect() as sql:
            return {found: json.loads(body) for found, body in sql.execute(query, (tenant, kind, id))}

    def apply(self, tenant: str, key: str, prepare: Callable[[], Change]) -> str:
        """Make a change once, however often it is asked for under the same key."""
        with self._connect() as sql, sql:
            sql.execute("BEGIN IMMEDIATE")
            if earlier := sql.execute("SELECT words FROM applied WHERE key = ?", (key,)).fetchone():
                return str(earlier[0])
            change = prepare()
            rows = [(tenant, "users", change.customer["user_id"], json.dumps(change.customer))]
            if change.order:
                rows.append((tenant, "orders", change.order["order_id"], json.dumps(change.order)))
            sql.executemany("REPLACE INTO records VALUES (?, ?, ?, ?)", rows)
            sql.execute("INSERT INTO applied VALUES (?, ?)", (key, change.words))
            return change.words

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self._changes, timeout=20))


@asynccontextmanager
async def open_store() -> AsyncIterator[Store]:
    data = Path(os.environ.get("SHOP_DATA") or Path(__file__).with_name("sample.json"))
    changes = Path(os.environ.get("SHOP_CHANGES") or f".headwaiter/shop-{data.stem}.db")
    yield await asyncio.to_thread(Store, data, changes)
