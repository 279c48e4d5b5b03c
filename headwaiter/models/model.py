"""A model as its user configures it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

import orjson

from headwaiter.errors import BadInput
from headwaiter.models.prices import Price, listing
from headwaiter.protocol.replies import Charge

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from headwaiter.models.transport import Pool, Transport

OPENAI_URL = "https://api.openai.com/v1"
DEFAULT_WINDOW = 32_768
CHOICES = {"api": (None, "chat", "responses"), "tools": ("native", "json")}
WHOLE_NUMBERS = ("max_output_tokens", "context_window", "concurrency")
NUMBERS = ("timeout", "requests_per_minute")
# Fields of a request that the budget or the reading of replies depends on.
RESERVED_FIELDS = {
    **dict.fromkeys(
        ("max_tokens", "max_completion_tokens", "max_output_tokens"), "Use Model(max_output_tokens=...)."
    ),
    **dict.fromkeys(
        ("model", "messages", "input", "tools", "response_format", "stream", "n"),
        "Headwaiter sets it: leave it out.",
    ),
}
DEARER_TIERS = ("priority", "fast")
SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|password|signature", re.IGNORECASE)
# Local servers are given keys such as "none" or "ollama", which must not be struck out of answers.
SHORTEST_SECRET = 8


@dataclass(eq=False, repr=False)
class Model:
    """A model behind an OpenAI-compatible API. It holds no connection, so any event loop may use it."""

    name: str
    _: KW_ONLY
    base_url: str | None = None
    api_key: str | None = None
    client: AsyncOpenAI | None = None
    api: Literal["chat", "responses"] | None = None
    tools: Literal["native", "json"] = "native"
    price: tuple[float, float] | None = None
    """Dollars a million tokens: input, output."""
    max_output_tokens: int = 8192
    timeout: float = 120
    """Seconds that the server may stay silent, before a reply or within one."""
    settings: Mapping[str, Any] | None = None
    fallback: str | Model | Sequence[str | Model] | None = None
    extra_body: Mapping[str, Any] | None = None
    headers: Mapping[str, str] | None = None
    context_window: int | None = None
    requests_per_minute: float | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise BadInput(f'A model needs a name, such as "gpt-5-mini", not {self.name!r}.')
        self._check_options()
        self._check_fields()
        given = self.fallback if isinstance(self.fallback, list | tuple) else [self.fallback]
        fallbacks = [link for each in given if each is not None for link in Model.of(each).chain]  # type: ignore[arg-type]
        self.chain: tuple[Model, ...] = tuple(dict.fromkeys([self, *fallbacks]))
        """This model, then its fallbacks in the order that they are tried."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @staticmethod
    def of(model: str | Model) -> Model:
        if isinstance(model, Model):
            return model
        if isinstance(model, str):
            return _named(model)
        raise BadInput(
            f"A model is a name or a Model, not a {type(model).__name__}. Try Model(NAME, client=...)."
        )

    @property
    def url(self) -> str:
        if self.client is not None:
            return str(self.client.base_url)
        return self.base_url or _environment_url()

    @property
    def key(self) -> str:
        if self.client is not None:
            return self.client.api_key or ""
        if self.api_key is not None:
            return self.api_key.strip()
        # The environment's key is for the environment's server. Another provider must not be handed it.
        return _environment_key() if _server(self.url) == _server(_environment_url()) else ""

    @property
    def window(self) -> int:
        return self.context_window or listing(self.name, self.url).window or DEFAULT_WINDOW

    @property
    def rates(self) -> Price | None:
        return Price.flat(*self.price) if self.price else listing(self.name, self.url).price

    @property
    def priced(self) -> bool:
        return self.rates is not None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        rates = self.rates
        return rates.of(Charge(input_tokens, output_tokens)) if rates else None

    @property
    def secrets(self) -> tuple[str, ...]:
        """The credentials of this model and its fallbacks, longest first."""
        found = {_environment_key(), *(secret for link in self.chain for secret in link._credentials())}
        return tuple(sorted((s for s in found if len(s) >= SHORTEST_SECRET), key=len, reverse=True))

    def check(self) -> None:
        """Raise BadInput if this model or a fallback cannot be called. Sends nothing."""
        for link in self.chain:
            if link.client is None:
                link._check_address()

    def warm(self) -> None:
        """Do the slow imports and look-ups now. Call it in a thread."""
        import_module("headwaiter.models.line")
        import_module("headwaiter.models.transport")
        for link in self.chain:
            if not (link.price and link.context_window):
                listing(link.name, link.url)

    def connect(self, pool: Pool) -> Transport:
        """The way to this model's server. Call it in a thread."""
        from headwaiter.models.transport import Direct, ThroughClient

        if self.client is not None:
            return ThroughClient(self.client, self.name, self.headers or {})
        self._check_address()
        return Direct(pool, self.url, self.key, self.headers or {})

    def _credentials(self) -> list[str]:
        url = urlsplit(self.url)
        query = [pair.partition("=")[::2] for pair in url.query.split("&")]
        named = [*(self.headers or {}).items(), *query]
        values = [value.rpartition(" ")[2] for name, value in named if SECRET_NAME.search(name)]
        return [self.key, url.password or "", *values]

    def _refusal(self, problem: str) -> BadInput:
        return BadInput(f'Model "{self.name}": {problem}')

    def _check_address(self) -> None:
        try:
            url = urlsplit(self.url)
            usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise self._refusal("base_url (or OPENAI_BASE_URL) must be like http://localhost:8000/v1.")
        if url.hostname == urlsplit(OPENAI_URL).hostname and not any(self._credentials()):
            raise self._refusal(
                "there is no API key for OpenAI. Set OPENAI_API_KEY (and no other OPENAI_BASE_URL), "
                "or pass api_key= or base_url=."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise self._refusal("the API key has a line break or another stray character. Copy it again.")

    def _check_options(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in choices:
                raise self._refusal(f"{option} must be {choices[-2]!r} or {choices[-1]!r}, not {value!r}.")
        for option in (*WHOLE_NUMBERS, *NUMBERS):
            value, whole = getattr(self, option), option in WHOLE_NUMBERS
            if value is None and getattr(Model, option) is None:
                continue
            if not (_is_amount(value) and value > 0 and (isinstance(value, int) or not whole)):
                raise self._refusal(f"{option} must be a {'whole ' * whole}number above 0, not {value!r}.")
        if self.price is not None and not (
            isinstance(self.price, tuple | list) and len(self.price) == 2 and all(map(_is_amount, self.price))
        ):
            raise self._refusal("price must be (input, output) in dollars a million tokens, like (0.25, 2).")
        if self.client is not None:
            from openai import AsyncOpenAI

            if not isinstance(self.client, AsyncOpenAI):
                raise self._refusal("client must be an AsyncOpenAI or an AsyncAzureOpenAI.")
            if self.base_url or self.api_key:
                raise self._refusal("a client has its own base_url and api_key. Set them there.")

    def _check_fields(self) -> None:
        try:
            fields = {**(self.settings or {}), **(self.extra_body or {})}
            orjson.dumps(fields)
        except TypeError as error:
            raise self._refusal(f"settings and extra_body must be dicts of JSON values: {error}.") from None
        for field, advice in RESERVED_FIELDS.items():
            if field in fields:
                raise self._refusal(f'"{field}" cannot be in settings or extra_body. {advice}')
        if fields.get("service_tier") in DEARER_TIERS and not self.price:
            raise self._refusal("that service_tier costs more than the listed price. Pass price= as well.")
        for name, value in (self.headers or {}).items():
            if not all(isinstance(s, str) and s.isascii() and s.isprintable() for s in (name, value)):
                raise self._refusal(f"header {name!r} must be one line of ASCII text.")


@cache
def _named(name: str) -> Model:
    """One Model a name, so that all who name it share its breaker and what was learned about it."""
    return Model(name)


def _environment_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


def _environment_key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _server(url: str) -> str:
    """The scheme, host and port. OpenAI's regional hosts take the same key as its main one."""
    origin = "/".join(url.lower().split("/")[:3])
    return re.sub(r"//\w+\.(?=api\.openai\.com$)", "//", origin)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf
