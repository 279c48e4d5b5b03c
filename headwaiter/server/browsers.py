"""What browsers need: static files, and rules on which origins may call."""

import mimetypes
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from headwaiter.errors import BadInput, Forbidden
from headwaiter.server.http import Respond

HERE = Path(__file__).parent
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
POLICIES = {"/console/report.html": POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")}
"""A job's report carries its own styles, and the frame that shows it inherits its page's policy."""
DEFAULT_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
"""On every response that does not set its own."""


def static_routes() -> list[web.RouteDef]:
    """Reads the files once, so that no request ever names a path on disk."""
    files = {"/": HERE / "console" / "index.html", "/headwaiter.js": HERE / "headwaiter.js"}
    files |= {f"/{f.relative_to(HERE).as_posix()}": f for f in HERE.glob("console/**/*") if f.is_file()}
    # Python's own table: the system's may call JavaScript plain text.
    types = mimetypes.MimeTypes()
    return [
        web.get(path, _fixed(file.read_bytes(), types.guess_type(file.name)[0], POLICIES.get(path, POLICY)))
        for path, file in files.items()
    ]


def _fixed(body: bytes, media_type: str | None, policy: str) -> Respond:
    async def respond(request: web.Request) -> web.StreamResponse:
        return web.Response(
            body=body, content_type=media_type, charset="utf-8", headers={"Content-Security-Policy": policy}
        )

    return respond


class Origins:
    """A page may call only if the server itself served it, or its origin is named."""

    def __init__(self, named: Iterable[str]) -> None:
        self._named = {origin.lower().removesuffix("/") for origin in named}
        for origin in self._named:
            parts = urlsplit(origin)
            if not parts.netloc or origin != f"{parts.scheme}://{parts.netloc}" or "*" in origin:
                raise BadInput(f'"{origin}" is not an origin. Write it as in https://shop.example.com.')

    @web.middleware
    async def check(self, request: web.Request, handler: Respond) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        if origin is None:
            return await handler(request)
        if origin not in self._named and origin.partition("://")[2] != request.host:
            raise Forbidden("Pages from this origin may not call the server. Name it with `serve --origin`.")
        if request.method != "OPTIONS":
            return await handler(request)
        allowed = {
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Allow-Headers": "*, Authorization",
            "Access-Control-Max-Age": "7200",
        }
        return web.Response(status=204, headers=allowed)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        for name, value in DEFAULT_HEADERS.items():
            response.headers.setdefault(name, value)
        if (origin := request.headers.get("Origin")) in self._named:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Retry-After, Content-Disposition"
