"""API keys, and the short-lived tokens that they make. Only a secret's hash is stored."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import orjson

from headwaiter.errors import NotFound
from headwaiter.storage.database import Sql
from headwaiter.storage.ids import new_id
from headwaiter.storage.runs import Scope, storable

SECRET = re.compile(r"hwt?_[0-9a-f]{48}")


class Role(StrEnum):
    """Each may do what those before it may."""

    TOKEN = "token"
    CLIENT = "client"
    REVIEWER = "reviewer"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(Role)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Whoever holds a key or a token."""

    id: str
    """The same for all of one user's tokens."""
    name: str
    """How its decisions are signed."""
    tenant: str
    role: Role
    key_id: str | None = None
    """The stored key whose revocation ends it."""
    token_hash: str | None = None
    user: str | None = None
    context: dict[str, Any] = field(default_factory=dict)
    expires_at: float | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, self.user)

    def is_at_least(self, role: Role) -> bool:
        return _RANKS[self.role] >= _RANKS[role]


@dataclass(frozen=True, slots=True)
class Key:
    id: str
    tenant: str
    role: Role
    name: str | None
    created_at: datetime
    revoked_at: datetime | None


def hashed(secret: str) -> str:
    """The secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


async def create(sql: Sql, tenant: str, role: Role, name: str | None = None) -> tuple[str, str]:
    """The new key's id and its secret."""
    id, secret = new_id("key"), f"hw_{secrets.token_hex(24)}"
    fields = {"tenant": tenant, "role": role.value, "name": name, "created_at": time.time()}
    await sql("insert_api_key", id=id, hash=hashed(secret), **fields)
    return id, secret


async def create_first(sql: Sql) -> tuple[str, str] | None:
    """An admin key, if the database has never had a key."""
    await sql("lock_lane", lane="first key")
    return None if await sql("api_keys") else await create(sql, "default", Role.ADMIN, "admin")


async def listed(sql: Sql) -> list[Key]:
    return [
        Key(
            row["id"],
            row["tenant"],
            Role(row["role"]),
            row["name"],
            datetime.fromtimestamp(row["created_at"], UTC),
            row["revoked_at"] and datetime.fromtimestamp(row["revoked_at"], UTC),
        )
        for row in await sql("api_keys")
    ]


async def revoke(sql: Sql, key_id: str) -> None:
    if not await sql("revoke_api_key", id=storable(key_id), now=time.time()):
        raise NotFound("There is no key with that id. `headwaiter keys list` shows the ids.")


async def revoked(sql: Sql) -> set[str]:
    """The ids of revoked keys, and the hashes of erased tokens."""
    return {row["id"] for row in await sql("revoked")}


async def create_token(
    sql: Sql,
    tenant: str,
    role: Role,
    expires_at: float,
    *,
    key_id: str | None = None,
    user: str | None = None,
    context: dict[str, Any] | None = None,
) -> str:
    secret = f"hwt_{secrets.token_hex(24)}"
    await sql("drop_expired_tokens", now=time.time())
    await sql(
        "insert_token",
        hash=hashed(secret),
        key_id=key_id,
        tenant=tenant,
        role=role.value,
        user_id=user,
        context=orjson.dumps(context or {}),
        expires_at=expires_at,
    )
    return secret


async def identify(sql: Sql, secret: str) -> Caller | None:
    if not secret.startswith("hwt_"):
        for row in await sql("api_key", hash=hashed(secret)):
            id, role = row["id"], Role(row["role"])
            return Caller(id=id, name=row["name"] or id, tenant=row["tenant"], role=role, key_id=id)
        return None
    for row in await sql("token", hash=hashed(secret), now=time.time()):
        return Caller(
            id=f"token:{hashed(repr((row['tenant'], row['user_id'])))[:32]}",
            name=row["user_id"] or "console",
            tenant=row["tenant"],
            role=Role(row["role"]),
            key_id=row["key_id"],
            token_hash=hashed(secret),
            user=row["user_id"],
            context=orjson.loads(row["context"]),
            expires_at=row["expires_at"],
        )
    return None
