"""A request as a script sees it, whichever API it came by."""

import re
from functools import cached_property
from typing import Any

import orjson

from headwaiter.models.json_tools import CALLS, RESULT

SPECIALIST = re.compile(r'You are the specialist "(.+?)"')
SCHEMA_IN_PROMPT = re.compile(r'match the JSON Schema "([^"]+)":\n(.+)')
RESULT_IN_PROMPT = re.compile(RESULT.format(name=r"\S+"))


class Asked:
    def __init__(self, body: dict[str, Any]) -> None:
        self.body = body
        """The request's JSON, as it was sent."""
        self.messages: list[dict[str, Any]] = body.get("messages") or _as_messages(body.get("input", ()))
        """The conversation, in the form of Chat Completions."""

    def __repr__(self) -> str:
        return f"Asked(kind={self.kind!r}, specialist={self.specialist!r}, step={self.step})"

    @cached_property
    def kind(self) -> str:
        """The name of the structured output, or "specialist" if there are tools, or else "write_up"."""
        if self.tools:
            return "specialist"
        return str(self._output.get("name", "write_up"))

    @cached_property
    def specialist(self) -> str | None:
        found = SPECIALIST.match(self._first) if self.tools else None
        return found[1] if found else None

    @cached_property
    def tools(self) -> list[str]:
        if self.calls_as_json:
            choices = self._output["schema"]["properties"][CALLS]["items"]["anyOf"]
            return [choice["properties"]["name"]["const"] for choice in choices]
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def calls_as_json(self) -> bool:
        """Whether the model has `tools="json"`."""
        return self._output.get("name") == CALLS

    @cached_property
    def step(self) -> int:
        """How many turns the model has had in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @cached_property
    def text(self) -> str:
        return "\n\n".join(message["content"] for message in self.messages if message.get("content"))

    @cached_property
    def results(self) -> list[str]:
        """What the tools returned, oldest first."""
        results = []
        for message in self.messages:
            if message["role"] == "tool":
                results.append(message["content"])
            elif message["role"] == "user" and (start := RESULT_IN_PROMPT.match(message["content"])):
                results.append(message["content"][start.end() :])
        return results

    @property
    def _first(self) -> str:
        return (self.messages[0].get("content") or "") if self.messages else ""

    @cached_property
    def _output(self) -> dict[str, Any]:
        form: dict[str, Any] = self.body.get("response_format") or self.body.get("text", {}).get("format", {})
        if form.get("type") == "json_schema":
            return dict(form.get("json_schema", form))
        found = None if "tools" in self.body else SCHEMA_IN_PROMPT.search(self._first)
        return {"name": found[1], "schema": orjson.loads(found[2])} if found else {}


def _as_messages(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif "role" in item:
            messages.append({"role": item["role"], "content": item["content"]})
    return messages
