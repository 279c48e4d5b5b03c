"""An operation is written once. HTTP, the WebSocket and the OpenAPI document all read it."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import web

from headwaiter.errors import BadInput, Busy, Forbidden, Unavailable
from headwaiter.runtime.runtime import Runtime
from headwaiter.schemas import Validator
from headwaiter.server.fields import schema_of
from headwaiter.server.gate import Gate
from headwaiter.server.problems import check_limits
from headwaiter.server.subscriptions import Subscriptions
from headwaiter.storage.keys import Caller, Role
from headwaiter.storage.runs import Scope

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Call:
    runtime: Runtime
    gate: Gate
    caller: Caller
    request: web.Request
    subscriptions: Subscriptions | None = None
    """Only on a WebSocket."""

    @property
    def scope(self) -> Scope:
        """What the caller may see of this server's team."""
        return replace(self.caller.scope, team=self.runtime.team.name)

    async def waited(self, seconds: float, wait: Callable[[], Awaitable[T]], otherwise: T) -> T:
        """A wait that is cut short is no error: the caller must still learn that its work was accepted."""
        if seconds:
            with suppress(Unavailable, Busy):
                async with self.gate.stay(self.caller):
                    return await wait()
        return otherwise


@dataclass(frozen=True, eq=False)
class Operation:
    role: Role
    """The least that may call it."""
    route: str | None
    """Such as "GET /v1/runs/{run_id}"."""
    perform: Callable[..., Awaitable[Any]]
    """`perform(call, **fields)` returns JSON, or its own response. Its docstring is published."""
    returns: str | None = None
    """A published schema's name, "[name]" for a page of them, or a media type."""
    _: KW_ONLY
    op: str | None = None
    """Its name on a WebSocket, if it is offered there."""
    status: int = 200
    upload: dict[str, Any] | None = None
    """The schema of a multipart body, which `perform` reads from `call.request` and limits itself."""

    async def __call__(self, call: Call, fields: dict[str, Any]) -> Any:
        if not call.caller.is_at_least(self.role):
            raise Forbidden(f"This needs a key whose role is {self.role}; yours is {call.caller.role}.")
        return await self.perform(call, **self._checked(fields))

    @cached_property
    def takes(self) -> dict[str, Any]:
        """A JSON Schema for all its fields, whether they come in the path, the query or the body."""
        return schema_of(self.perform)

    def type_of(self, field: str) -> Any:
        return self.takes["properties"].get(field, {}).get("type")

    def _checked(self, fields: dict[str, Any]) -> dict[str, Any]:
        check_limits(fields)
        fields = {name: value for name, value in fields.items() if value is not None}
        if problem := self._validator.problem(fields):
            raise BadInput(f"The request is not valid: {problem}.")
        # To JSON Schema, 2.0 is an integer.
        return {
            name: int(value) if self.type_of(name) == "integer" else value
            for name, value in fields.items()
            if name in self.takes["properties"]
        }

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.takes)


def page(data: Iterable[Any], next: str | None) -> dict[str, Any]:
    return {"data": list(data), "next": next}
