"""Headwaiter gives a goal to a team of specialists, and brings in a person when it should."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headwaiter.batch.order import Correction as Correction
    from headwaiter.batch.order import Job as Job
    from headwaiter.client import Client as Client
    from headwaiter.errors import HeadwaiterError as HeadwaiterError
    from headwaiter.models import Model as Model
    from headwaiter.protocol.inbox import Item as Item
    from headwaiter.protocol.limits import Limits as Limits
    from headwaiter.protocol.messages import Result as Result
    from headwaiter.protocol.views import Run as Run
    from headwaiter.runtime.notify import Webhook as Webhook
    from headwaiter.runtime.runtime import Runtime as Runtime
    from headwaiter.specialists.context import Escalate as Escalate
    from headwaiter.specialists.context import ToolContext as ToolContext
    from headwaiter.specialists.context import ToolError as ToolError
    from headwaiter.specialists.knowledge import knowledge as knowledge
    from headwaiter.specialists.mcp import McpServer as McpServer
    from headwaiter.specialists.specialist import Specialist as Specialist
    from headwaiter.specialists.tools import tool as tool
    from headwaiter.supervisor.options import Reviewer as Reviewer
    from headwaiter.supervisor.options import Rule as Rule
    from headwaiter.supervisor.options import Step as Step
    from headwaiter.team import Team as Team

# Each name is imported on first use, so that a command or a client loads only what it needs.
_HOMES = {
    "Client": "client",
    "Correction": "batch.order",
    "Escalate": "specialists.context",
    "HeadwaiterError": "errors",
    "Item": "protocol.inbox",
    "Job": "batch.order",
    "Limits": "protocol.limits",
    "McpServer": "specialists.mcp",
    "Model": "models",
    "Result": "protocol.messages",
    "Reviewer": "supervisor.options",
    "Rule": "supervisor.options",
    "Run": "protocol.views",
    "Runtime": "runtime.runtime",
    "Specialist": "specialists.specialist",
    "Step": "supervisor.options",
    "Team": "team",
    "ToolContext": "specialists.context",
    "ToolError": "specialists.context",
    "Webhook": "runtime.notify",
    "knowledge": "specialists.knowledge",
    "tool": "specialists.tools",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'headwaiter' has no attribute {name!r}")
    return getattr(import_module(f"headwaiter.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
