"""The two ways that a request's bytes reach a server: straight over aiohttp, or through the user's client."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Protocol
from urllib.parse import SplitResult, quote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from headwaiter.models import chat, ollama, responses
from headwaiter.models.failures import Cause, Failure, refused
from headwaiter.models.quirks import HANGS_UP

if TYPE_CHECKING:
    from openai import AsyncOpenAI

Feed = Callable[[bytes], None]
CONNECT_SECONDS = 10
LARGEST_ERROR = 2**16
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Transport(Protocol):
    async def send(self, path: str, body: bytes, feed: Feed) -> None:
        """POST the body, or GET if it is empty, and feed the reply's bytes as they come. Raises Failure."""


class Pool:
    """The connections that all models share."""

    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def session(self, keep_alive: bool) -> aiohttp.ClientSession:
        if keep_alive not in self._sessions:
            self._sessions[keep_alive] = aiohttp.ClientSession(
                # Admission and each model's own limits bound the load. A limit here would be a hidden queue.
                connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60, force_close=not keep_alive),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[keep_alive]

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()


class Direct:
    def __init__(self, pool: Pool, base_url: str, key: str, headers: Mapping[str, str]) -> None:
        base = urlsplit(base_url)
        root = base.path.rstrip("/").removesuffix(chat.PATH).removesuffix(responses.PATH)
        roots = {chat.PATH: root, responses.PATH: root, ollama.PATH: root.removesuffix("/v1")}
        self._urls = {path: base._replace(path=root + path).geturl() for path, root in roots.items()}
        self._pool = pool
        self._headers = {"Content-Type": "application/json", "User-Agent": "headwaiter"}
        if key and not base.username:
            self._headers["Authorization"] = f"Bearer {key}"
        self._headers |= {name.title(): value for name, value in headers.items()}
        self._proxy = _proxy_for(base)
        self._keep_alive = True

    async def send(self, path: str, body: bytes, feed: Feed) -> None:
        try:
            async with self._pool.session(self._keep_alive).request(
                "POST" if body else "GET",
                self._urls[path],
                data=body or None,
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                self._keep_alive = response.headers.get("Server") not in HANGS_UP
                if response.status >= 300:
                    raise refused(response.status, response.headers, await _error_body(response))
                while chunk := await response.content.readany():
                    feed(chunk)
        except (aiohttp.ClientError, OSError) as error:
            # This one's text has the URL, and with it any password for the proxy.
            detail = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise Failure(
                Cause.CONNECTION, detail or type(error).__name__, charged=not isinstance(error, NEVER_SENT)
            ) from None


async def _error_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < LARGEST_ERROR and (chunk := await response.content.readany()):
        body += chunk
    return body


def _proxy_for(url: SplitResult) -> str | None:
    """Read once: aiohttp's `trust_env` would do it in a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class ThroughClient:
    def __init__(self, client: AsyncOpenAI, model: str, headers: Mapping[str, str]) -> None:
        import openai

        self._client = client
        self._headers = dict(headers)
        self._paths = {ollama.PATH: str(client.base_url).removesuffix("/").removesuffix("/v1") + ollama.PATH}
        # The client may have been given either library to send with.
        libraries = [sys.modules[name] for name in ("httpx2", "httpx") if name in sys.modules]
        lost = [http.RequestError for http in libraries]
        self._broken: tuple[type[Exception], ...] = (openai.APIConnectionError, OSError, *lost)
        # Azure's client would take the deployment from the body, which it cannot read once that is bytes.
        if isinstance(client, openai.AsyncAzureOpenAI) and "/deployments" not in client.base_url.path:
            self._paths[chat.PATH] = f"/deployments/{quote(model, safe='')}{chat.PATH}"

    async def send(self, path: str, body: bytes, feed: Feed) -> None:
        import openai

        request = partial(self._client.post, content=body) if body else self._client.get
        try:
            stream = await request(
                self._paths.get(path, path),
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
                options={
                    # A retry of the client's own would be a call that no budget had reserved.
                    "max_retries": 0,
                    # A redirect would take the prompt, and any key in a header of its own, to another host.
                    "follow_redirects": False,
                    "headers": self._headers,
                    "security": {"bearer_auth": True},
                },
            )
            if stream.response.headers.get("Server") in HANGS_UP:
                self._headers["Connection"] = "close"
            try:
                async for chunk in stream.response.aiter_bytes():
                    feed(chunk)
            finally:
                await stream.response.aclose()
        except openai.APIStatusError as error:
            raise refused(error.status_code, error.response.headers, error.response.content) from None
        except self._broken as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            never_sent = type(cause).__name__ in ("ConnectError", "ConnectTimeout", "PoolTimeout")
            raise Failure(Cause.CONNECTION, str(cause or "") or repr(error), charged=not never_sent) from None
        except openai.OpenAIError as error:
            raise Failure(Cause.AUTH, str(error), charged=False) from None
