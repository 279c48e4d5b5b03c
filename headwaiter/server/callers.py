"""The operations about the caller itself: who it is, and tokens for its users."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from headwaiter.errors import BadInput
from headwaiter.runtime import requests
from headwaiter.server.fields import Context, Name
from headwaiter.server.operation import Call
from headwaiter.server.visibility import sees_all
from headwaiter.storage import keys
from headwaiter.storage.keys import Role

Seconds = Annotated[int, Field(ge=1, le=86_400, description="Seconds.")]


async def me(call: Call) -> object:
    """Who the caller is, and which team answers here."""
    caller, posts = call.caller, call.runtime.supervisor.posts
    specialists: list[dict[str, Any]] = [{"name": name} for name in posts]
    if sees_all(caller):
        for shown, post in zip(specialists, posts.values(), strict=True):
            shown["description"] = post.specialist.description
            shown["tools"] = [tool.name for tool in post.specialist.ready_tools]
    return {
        "name": caller.name,
        "role": caller.role,
        "tenant": caller.tenant,
        "user": caller.user,
        "expires_at": caller.expires_at and datetime.fromtimestamp(caller.expires_at, UTC),
        "team": call.runtime.team.name,
        "specialists": specialists,
        "language_model": any(post.mind.model for post in posts.values()),
    }


async def token(call: Call, user: Name, context: Context | None = None, expires_in: Seconds = 3600) -> object:
    """Make a short-lived token, with which a browser acts for one user alone."""
    caller, expires_at = call.caller, time.time() + expires_in
    requests.name("user", user)
    requests.json_object("context", context or {})
    secret = await call.runtime.database.write(
        lambda sql: keys.create_token(
            sql, caller.tenant, Role.TOKEN, expires_at, key_id=caller.key_id, user=user, context=context
        )
    )
    return {"token": secret, "expires_at": datetime.fromtimestamp(expires_at, UTC)}


async def auth(call: Call, key: str) -> object:
    """A connection's first frame, which `websocket.py` takes itself. This is a second one."""
    raise BadInput("This connection is already authenticated. Open another to use another key.")
