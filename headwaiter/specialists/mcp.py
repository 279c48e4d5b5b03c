"""`McpServer`: another program's tools, under a policy that only the team's author sets."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from headwaiter.errors import BadInput, missing_extra
from headwaiter.protocol.redaction import secrets_in
from headwaiter.schemas import Validator
from headwaiter.specialists.context import ToolContext
from headwaiter.specialists.signature import Arguments, read_object
from headwaiter.specialists.specialist import MOST_TOOLS
from headwaiter.specialists.tools import Options, Tool

if TYPE_CHECKING:
    import mcp.types

    from headwaiter.specialists.mcp_link import Link

_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#\s]+)")
#: A site's address alone. A path or a query may be a secret, as a webhook's is.
_SITE = re.compile(r"https?://[^/?#@]+/?")
#: The variables and headers that only say where something is, or how to behave.
_HARMLESS = re.compile(
    r"(\w*_)?(PATH|DIR|DIRECTORY|FOLDER|FILE|HOME|HOST|PORT|REGION|ENV|LEVEL|VERSION|USER|USERNAME|EMAIL)"
    r"|PYTHONPATH|PWD|SHELL|TERM|TMPDIR|TZ|LANG|LC_\w+|ACCEPT\w*|CONTENT_TYPE|USER_AGENT"
)
#: What follows a scheme, as in `Bearer X`, or a name, as in a cookie or a query.
_CREDENTIAL = re.compile(r"""(?:^\w+ +|\b(?:Bearer|Basic) +|=)([^\s"';&,]+)""")
_LAUNCHER = re.compile(r"(python[\d.]*|py|node|deno|bun|java|npx|bunx|uvx|uv|pipx)(\.exe|\.cmd)?")
_LAUNCHER_WORDS = {"run", "-m", "-u", "-y", "--yes"}
_SCRIPT = re.compile(r"[^=?]+\.(py|[cm]?js|ts|jar)")
_PACKAGE = re.compile(r"@?\w[\w./@-]*")
#: A schema with one of these may accept names that its `properties` do not list.
_OPEN_ENDED = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref"}


@dataclass(kw_only=True, eq=False, repr=False)
class McpServer:
    """The tools of a program that speaks MCP over stdio (`command`) or streamable HTTP (`url`)."""

    command: Sequence[str | os.PathLike[str]] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """The command inherits only the likes of PATH and HOME. Any secret that it needs goes here."""
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] | None = None
    read_only: Sequence[str] = ()
    """Every other tool is a write, whatever the server's annotations say."""
    options: Mapping[str, Options] = field(default_factory=dict)
    """The options of `@tool`, by the server's name for each tool."""
    trust_errors: bool = False
    """Whether an error from one of its writes means that nothing was written."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BadInput(f"McpServer {problem}")

    def __repr__(self) -> str:
        """Only its program or its host, since arguments, paths and queries often hold secrets."""
        place = _URL.match(self.url or "")
        return f'MCP server "{place[1] + place[2] if place else _program(list(map(str, self.command)))}"'

    @property
    def secrets(self) -> list[str]:
        """All that it is given, unless plainly harmless. It may repeat any of it in a result or an error."""
        given = {**self.env, **self.headers, "URL": self.url or ""}
        named = {name.upper().replace("-", "_"): value for name, value in given.items()}
        values = [v for name, v in named.items() if not (_HARMLESS.fullmatch(name) or _SITE.fullmatch(v))]
        inside = [part for value in values for part in _CREDENTIAL.findall(value)]
        # Arguments are mostly packages and paths, so they are told by their option's name.
        words = [word for argument in self.command for word in str(argument).split("=", 1)]
        options = [{option.replace("-", "_"): value} for option, value in pairwise(words)]
        return [*values, *inside, *(secret for some in (named, *options) for secret in secrets_in(some))]

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[Tool]]:
        await asyncio.to_thread(_import_sdk)
        from headwaiter.specialists.mcp_link import Link

        async with aclosing(Link(self)) as link:
            chosen = self._choose({listed.name: listed for listed in await link.tools()})
            yield await asyncio.to_thread(lambda: [self._tool(link, listed) for listed in chosen])

    def _choose(self, offered: dict[str, "mcp.types.Tool"]) -> list["mcp.types.Tool"]:
        names = ", ".join(list(offered)[:100]) or "none"
        if missing := {*(self.only or ()), *self.read_only, *self.options} - offered.keys():
            raise BadInput(f'{self} has no tool "{min(missing)}". It has: {names}.')
        if self.only is None and len(offered) > MOST_TOOLS:
            raise BadInput(
                f"{self} offers {len(offered)} tools; a specialist's limit is {MOST_TOOLS}. "
                f"Pick some with only=[...], from: {names}."
            )
        return [offered[name] for name in dict.fromkeys(self.only or offered)]

    def _tool(self, link: "Link", listed: "mcp.types.Tool") -> Tool:
        # The context is passed by name, so it takes one that no server's parameter will have.
        async def call(headwaiter_ctx_: ToolContext, **arguments: Any) -> Any:
            return await link.call(tool, listed.name, arguments, headwaiter_ctx_.idempotency_key)

        try:
            signature = Declared(listed.input_schema)
        except ValueError as error:
            raise BadInput(
                f'{self} gives "{listed.name}" a schema that cannot be used '
                f"({str(error).splitlines()[0]}). Leave it out with only=[...]."
            ) from None
        given: dict[str, Any] = {
            # MCP allows names, such as "files.read", that models' APIs do not.
            "name": re.sub(r"[^A-Za-z0-9_-]", "_", listed.name)[:64],
            "description": listed.description or listed.title or "",
            "read_only": listed.name in self.read_only,
            **self.options.get(listed.name, {}),
        }
        tool = Tool(function=call, signature=signature, **given)
        return tool

    def _problem(self) -> str | None:
        if bool(self.command) == bool(self.url):
            return 'needs either command=["program", "argument"] or url="https://...".'
        for name, given in {
            "command": self.command,
            "only": self.only or (),
            "read_only": self.read_only,
        }.items():
            if not isinstance(given, list | tuple):
                return f"needs a list of strings as {name}=."
        if self.url and not _URL.match(self.url):
            return "needs a url that starts with http:// or https://."
        if self.env if self.url else self.headers:
            return "takes env= with a command, and headers= with a url."
        for name, value in {**self.env, **self.headers}.items():
            if not isinstance(value, str):
                return f'needs a string as the value of "{name}". Is its environment variable set?'
        if self.only is not None and not 0 < len(self.only) <= MOST_TOOLS:
            return f"has {len(self.only)} tools in only=. Name from 1 to {MOST_TOOLS} for each specialist."
        known = Options.__annotations__
        for name, options in self.options.items():
            if not isinstance(options, Mapping):
                return f'needs a dictionary of options for each tool: options={{"{name}": {{...}}}}.'
            if unknown := options.keys() - known.keys():
                return f'has no option "{min(unknown)}" for "{name}". A tool has: {", ".join(known)}.'
        return None


class Declared:
    """The signature that a JSON Schema spells out. Making one blocks."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema: dict[str, Any] = {"properties": {}, **schema}
        # As for any tool, a misspelt argument is refused: the server might ignore it and do something else.
        if "properties" in schema and not _OPEN_ENDED & schema.keys():
            self.schema["additionalProperties"] = False
        self._valid = Validator(self.schema)
        self._defaults = {
            name: about["default"]
            for name, about in self.schema["properties"].items()
            if isinstance(about, dict) and "default" in about
        }

    def parse(self, text: str) -> Arguments:
        values = read_object(text, self._valid)
        # Rules and reviewers see the defaults too. A schema may name one that it would itself refuse.
        for name, default in self._defaults.items():
            if name not in values and not self._valid.problem(values | {name: default}):
                values[name] = default
        return Arguments(values, dict(values))


def _program(command: list[str]) -> str:
    """A launcher such as `python` or `npx` says little, so it is named with its module, package or script."""
    program = os.path.basename(command[0])
    if not _LAUNCHER.fullmatch(program):
        return program
    arguments = [word for word in command[1:] if word not in _LAUNCHER_WORDS]
    # A word after an option may be that option's secret value, so only a script's name is taken from there.
    names = [*filter(_PACKAGE.fullmatch, arguments[:1]), *filter(_SCRIPT.fullmatch, arguments)]
    if not names:
        return program
    return f"{program} {os.path.basename(names[0]) if _SCRIPT.fullmatch(names[0]) else names[0]}"


def _import_sdk() -> None:
    if not find_spec("mcp"):
        raise missing_extra("McpServer", "mcp")
    import_module("headwaiter.specialists.mcp_link")
