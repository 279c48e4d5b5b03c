"""Requests, and the chunks of Chat Completions streams."""

from headwaiter.models import Request, Shape, ToolOutput, User

ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": r"#W\d{7}"},
        "limit": {"type": "integer", "default": 5},
    },
    "required": ["id"],
}
TOOLS = (
    Shape("get", "Look up an order.", ORDER),
    Shape("ping", "Ping.", {"type": "object", "properties": {}}),
)
TEXT = Request("Be brief.", [User("Hello")])
CALL = Request("Be brief.", [User("Where is it?")], TOOLS)
OUTPUT = Request("Be brief.", [User("Which?")], output=Shape("order", "", ORDER))


def after(reply):
    """The request that follows a reply's calls."""
    results = [ToolOutput(call.id, "delivered") for call in reply.calls]
    return Request(CALL.system, [*CALL.turns, reply, *results], TOOLS)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def part(name=None, arguments=None, **fields):
    function = {
        key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None
    }
    return delta(tool_calls=[{**fields, "function": function}])


def end(reason="stop", **usage):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, **usage}
    return {"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage}


def text(*pieces):
    return [*(delta(content=piece) for piece in pieces), end()]


def error(message, status=400, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers
